//! The foreign architectures: how to compile for each, and its root.

use crate::harness::{Sandbox, repository};
use anyhow::{Result, anyhow, ensure};
use std::process::Command;
use std::sync::OnceLock;

/// What is made once for all tests, or why it could not be.
pub struct Shared<T>(OnceLock<Result<T, String>>);

impl<T> Shared<T> {
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    pub fn get(&self, make: impl FnOnce() -> Result<T>) -> Result<&T> {
        self.0.get_or_init(|| make().map_err(|error| format!("{error:#}"))).as_ref().map_err(|error| anyhow!("{error}"))
    }
}

#[derive(Clone, Copy)]
pub struct Architecture {
    /// Debian's name.
    pub name: &'static str,
    /// The report's name.
    pub reported: &'static str,
    pub bits: u32,
    compiler: &'static str,
    flags: &'static [&'static str],
    root: &'static Shared<String>,
}

static ROOTS: [Shared<String>; 3] = [const { Shared::new() }; 3];

impl Architecture {
    pub const ARM64: Self = Self {
        name: "arm64",
        reported: "aarch64",
        bits: 64,
        compiler: "aarch64-linux-gnu-gcc",
        flags: &["-mbranch-protection=standard"],
        root: &ROOTS[0],
    };
    /// A 32-bit program chooses between two sets of calls. This architecture tests one, and the next the other.
    pub const ARMHF: Self = Self {
        name: "armhf",
        reported: "arm",
        bits: 32,
        compiler: "arm-linux-gnueabihf-gcc",
        flags: &["-D_FILE_OFFSET_BITS=64"],
        root: &ROOTS[1],
    };
    pub const I386: Self =
        Self { name: "i386", reported: "i386", bits: 32, compiler: "i686-linux-gnu-gcc", flags: &[], root: &ROOTS[2] };

    /// Tells a test program, in every variant, that layouts differ.
    pub fn definition(self) -> String {
        format!("-DNARROWEST={}", self.bits)
    }

    /// Like [`Sandbox::compile`]. The file's name ends in the architecture's.
    pub fn compile(self, sandbox: &Sandbox, source: &str, name: &str, flags: &[impl AsRef<str>]) -> Result<String> {
        let definition = self.definition();
        let flags: Vec<_> =
            flags.iter().map(AsRef::as_ref).chain(self.flags.iter().copied()).chain([&*definition]).collect();
        sandbox.compile_with(self.compiler, source, &format!("{name}-{}", self.name), &flags)
    }

    /// Debian's packages, with an up-to-date shim.
    pub fn root(self) -> Result<&'static str> {
        self.root.get(|| self.prepare_root(&[])).map(String::as_str)
    }

    /// The same with the command, for a guest.
    pub fn root_with_mvx(self) -> Result<&'static str> {
        static ROOT: Shared<String> = Shared::new();
        ROOT.get(|| self.prepare_root(&["--with-mvx"])).map(String::as_str)
    }

    /// Runs in the caller's environment, which says where cargo and the caches are.
    fn prepare_root(self, options: &[&str]) -> Result<String> {
        let root = repository("").canonicalize()?.join("target/roots").join(self.name);
        let output = Command::new(repository("tests/lab/sysroot")).args(options).arg(self.name).arg(&root).output()?;
        ensure!(output.status.success(), "no root for {}:\n{}", self.name, String::from_utf8_lossy(&output.stderr));
        Ok(root.display().to_string())
    }
}
