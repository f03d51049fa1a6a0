//! The root of another architecture, whose programs run on this host under qemu-user.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use mvx_abi::Arch;
use mvx_host::image::Image;

use crate::model::Error;

const SHIM: &str = "usr/lib/mvx/libmvx_preload.so";

pub struct Sysroot {
    /// With every link resolved.
    pub root: PathBuf,
    pub arch: Arch,
    pub shim: File,
    pub emulator: PathBuf,
}

impl Sysroot {
    pub fn open(given: &Path) -> Result<Rc<Self>, Error> {
        let invalid =
            |problem: String| Error::options(format_args!("cannot use the sysroot {}: {problem}", given.display()));
        let root = given.canonicalize().map_err(|error| invalid(error.to_string()))?;
        let shim = File::open(root.join(SHIM)).map_err(|error| {
            invalid(format!(
                "its shim {SHIM} is missing ({error}); `tests/lab/sysroot ARCH DIR` builds a root with one"
            ))
        })?;
        let arch = Image::read(&shim).and_then(|image| image.arch);
        let arch = arch.ok_or_else(|| invalid(format!("its shim {SHIM} is no library that mvx knows")))?;
        let emulator = mvx_host::emulator(arch).ok_or_else(|| {
            invalid(format!("the emulator qemu-{} is missing from PATH; install qemu-user", arch.name()))
        })?;
        Ok(Rc::new(Self { root, arch, shim, emulator }))
    }

    /// Absolute links stay inside the root.
    pub(super) fn find(&self, name: &Path) -> std::io::Result<File> {
        super::in_root::open(&self.root, name)
    }
}
