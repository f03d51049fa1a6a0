//! The root of another architecture, whose programs run on this host under qemu-user.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use mvx_abi::Arch;
use mvx_host::image::Image;

use super::{Inspected, Program, Refusal, descriptor_path};
use crate::{Error, ErrorKind};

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
        let invalid = |problem: String| {
            Error::new(ErrorKind::Options, format_args!("cannot use the sysroot {}: {problem}", given.display()))
        };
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

    /// This root's own build of the program that is `name` on any host.
    pub fn program(self: &Rc<Self>, name: &Path) -> Result<Program, String> {
        let (root, shown) = (self.root.display(), name.display());
        let file = self.find(name).map_err(|_| format!("{shown} is missing: the sysroot {root} has no such file"))?;
        match super::inspect(&descriptor_path(&file), std::slice::from_ref(self)) {
            Ok(Inspected::Program(program)) if program.arch == self.arch => Ok(program),
            Ok(_) => Err(format!("{shown} in the sysroot {root} is no program for {}", self.arch.name())),
            Err(refusal) => Err(Refusal::into_error(refusal, &super::path_of(&file)).to_string()),
        }
    }
}
