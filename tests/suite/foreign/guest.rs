//! `mvx follow` on Debian's arm64 kernel in QEMU. One guest serves every test, and ends with the suite.

use super::architecture::{Architecture, Shared};
use crate::harness::{MVX, Mode, repository};
use crate::service::free_port;
use anyhow::{Context, Result, bail, ensure};
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

pub struct Guest {
    address: String,
    /// What the guest has in the place of the directory for temporary files.
    files: PathBuf,
    /// Its input stays open as long as this process lives.
    _keeper: Child,
}

/// Runs a command until the input ends, and then removes a directory.
const KEEPER: &str = r#"directory=$1; shift; "$@" & exec 2>&-; read -r _; kill $!; wait; rm -rf "$directory""#;

impl Guest {
    pub fn get() -> Result<&'static Self> {
        static GUEST: Shared<Guest> = Shared::new();
        GUEST.get(Self::boot)
    }

    fn boot() -> Result<Self> {
        let root = Architecture::ARM64.root_with_mvx()?;
        let files = tempfile::Builder::new().prefix("guest-").tempdir()?.keep();
        ensure!(Command::new(MVX).arg("keygen").arg(files.join("key")).output()?.status.success(), "no key");
        let (port, temporary) = (free_port()?, std::env::temp_dir());
        let mut keeper = Command::new("bash")
            .args(["-c", KEEPER, "bash"])
            .args([&files, &repository("tests/lab/arm64-guest")])
            .args(["--forward", &format!("{port}:7420")])
            .args(["--share", &format!("{}:{}", files.display(), temporary.display())])
            .args([root, "mvx", "follow", "--listen", "10.0.2.15:7420", "--key"])
            .arg(temporary.join("key"))
            .args(["--allow", "/usr/bin", "/usr/sbin"])
            .arg(&temporary)
            .env("MVX_LAB_TIMEOUT", "3600")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()?;
        let mut lines = BufReader::new(keeper.stderr.take().context("no pipe")?).lines().map_while(Result::ok);
        let mut said = String::new();
        while !said.contains("listening on") {
            let Some(line) = lines.next() else { bail!("the guest ended before its daemon listened:\n{said}") };
            said += &(line + "\n");
        }
        // The leader hears all that matters, but the pipe must not fill up.
        std::thread::spawn(|| lines.count());
        Ok(Self { address: format!("127.0.0.1:{port}"), files, _keeper: keeper })
    }

    /// With a long timeout: starting a program can take the emulated machine seconds.
    pub fn mode(&self) -> Mode {
        let key = self.files.join("key").display().to_string();
        Mode::Monitored(Vec::new()).with(&["--follower", &self.address, "--key", &key, "--timeout", "50s"])
    }

    /// Makes a copy of `file` appear in the guest at `path`, which is in a sandbox.
    pub fn give(&self, file: &str, path: &str) -> Result<()> {
        let copy = self.files.join(Path::new(path).strip_prefix(std::env::temp_dir())?);
        fs::create_dir_all(copy.parent().context("no directory")?)?;
        fs::copy(file, copy)?;
        Ok(())
    }
}
