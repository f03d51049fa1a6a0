//! Puts the calling program under the monitor.

use crate::connection::{failure, is_protected};
use crate::proxy::StandIn;
use crate::streams::INHERITED;
use crate::{Command, Error};

/// Starts this program again as checked variants, with the options in the `MVX_*` variables. In the variants it
/// returns at once; the calling process stands in for them, as `mvx exec` does, and returns only with an error.
///
/// Call it first in `main`, since all that comes before it runs once unchecked, and then again.
///
/// ```standalone_crate
/// mvx::protect()?;
/// assert!(mvx::is_protected());
/// # Ok::<(), mvx::Error>(())
/// ```
pub fn protect() -> Result<(), Error> {
    protect_with(|_| {})
}

/// As [`protect`], with the options that `configure` sets. The `MVX_*` variables win over them.
///
/// ```standalone_crate
/// mvx::protect_with(|command| {
///     command.variants(3).restrict_exec();
/// })?;
/// assert!(mvx::is_protected());
/// # Ok::<(), mvx::Error>(())
/// ```
pub fn protect_with(configure: impl FnOnce(&mut Command)) -> Result<(), Error> {
    if is_protected() {
        return Ok(());
    }
    let mut command = Command::new(std::env::current_exe().map_err(|error| failure("find this executable", error))?);
    let mut arguments = std::env::args_os();
    configure(command.arg0(arguments.next().unwrap_or_default()).args(arguments));
    StandIn::start(command.config_from_env()?.launch(INHERITED))?.serve_afresh().map(|never| match never {})
}
