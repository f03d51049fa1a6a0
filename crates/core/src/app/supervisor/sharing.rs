//! Page sharing. The kernel's same-page merging does the work, for processes that have asked for it.

use crate::model::Error;
use crate::os::children::allow_merging;

/// While this lives, the processes that the core starts may have their pages merged, and so may their children.
/// Dropping it takes the core's own pages, which hold keys, out of merging again.
pub struct Merging;

impl Merging {
    pub fn begin() -> Result<Self, Error> {
        allow_merging(true).map(|()| Self).map_err(|error| {
            let problem = format_args!("--share-pages needs Linux 6.7 or later, built with CONFIG_KSM: {error}");
            Error::options(problem)
        })
    }
}

impl Drop for Merging {
    fn drop(&mut self) {
        let _ = allow_merging(false);
    }
}

/// What to do, if the system merges nothing. mvx changes no setting of the system's.
pub fn advice() -> Option<&'static str> {
    (!mvx_host::kernel::is_merging_pages()).then_some(
        "--share-pages has no effect while page merging is off; as root, turn it on with `echo 1 >/sys/kernel/mm/ksm/run`",
    )
}
