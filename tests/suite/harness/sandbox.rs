//! The temporary directory of one test: a place to work in, its programs, its report and its commands' output.

use super::job::read_text;
use super::{Launch, Mode, Snapshot, repository};
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::cell::Cell;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use tempfile::TempDir;

pub struct Sandbox {
    root: TempDir,
    commands: Cell<usize>,
}

impl Sandbox {
    pub fn new() -> Result<Self> {
        let root = tempfile::Builder::new().prefix("suite-").tempdir()?;
        // Servers drop their privileges and still have to reach their files.
        fs::set_permissions(&root, Permissions::from_mode(0o755))?;
        fs::create_dir(root.path().join("work"))?;
        Ok(Self { root, commands: Cell::new(0) })
    }

    /// The directory where commands start.
    pub fn work(&self) -> PathBuf {
        self.root.path().join("work")
    }

    /// A path outside the working directory, and so outside its snapshots.
    pub fn aside(&self, name: &str) -> String {
        self.root.path().join(name).display().to_string()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        fs::write(self.work().join(name), contents).with_context(|| format!("cannot write {name}"))
    }

    /// The text of a file in the working directory, which is empty if the file is missing.
    pub fn read(&self, name: &str) -> String {
        read_text(&self.work().join(name))
    }

    pub fn snapshot(&self) -> Result<Snapshot> {
        Snapshot::of(&self.work())
    }

    /// Empties the working directory, so that the next run starts afresh under the same path.
    pub fn reset(&self) -> Result<()> {
        fs::remove_dir_all(self.work())?;
        Ok(fs::create_dir(self.work())?)
    }

    pub fn bare(&self, program: &str) -> Launch {
        self.under(&Mode::Bare, program)
    }

    pub fn under(&self, mode: &Mode, program: &str) -> Launch {
        let number = self.commands.replace(self.commands.get() + 1);
        Launch::new(self.work(), self.root.path().join(number.to_string())).args(mode.prefix()).arg(program)
    }

    /// Builds a C file of the repository into a program called `name`, and returns its path.
    pub fn compile(&self, source: &str, name: &str, flags: &[impl AsRef<str>]) -> Result<String> {
        self.compile_with("cc", source, name, flags)
    }

    pub fn compile_with(&self, compiler: &str, source: &str, name: &str, flags: &[impl AsRef<str>]) -> Result<String> {
        let program = self.aside(name);
        self.bare(compiler)
            .args(["-D_GNU_SOURCE", "-O1", "-Wall", "-U_FORTIFY_SOURCE", "-pthread", "-fPIE", "-I"])
            .args([repository("tests/programs"), repository(source)])
            .args(["-o", &program])
            .args(flags.iter().map(AsRef::as_ref))
            .output()?;
        Ok(program)
    }

    /// Builds a program of `tests/fixtures`.
    pub fn fixture(&self, name: &str) -> Result<String> {
        self.compile(&format!("tests/fixtures/{name}.c"), name, &["-pie"])
    }

    /// Makes `mode` write the report that [`Self::report`] reads.
    pub fn reporting(&self, mode: Mode) -> Mode {
        mode.with(&["--report", &self.aside("report.json")])
    }

    pub fn report(&self) -> Result<Value> {
        let report: Value = serde_json::from_slice(&fs::read(self.aside("report.json")).context("no report")?)?;
        ensure!(report["format"] == 1, "unknown format of report: {report:#}");
        Ok(report)
    }

    /// Checks that the report tells of a run without divergences that ended in `outcome`.
    pub fn expect_agreement(&self, outcome: &str) -> Result<Value> {
        let report = self.report()?;
        let agreed = report["divergences"].as_array().is_some_and(Vec::is_empty);
        ensure!(agreed && report["outcome"] == outcome, "expected {outcome:?} and no divergence: {report:#}");
        Ok(report)
    }

    /// What each command wrote to stderr, to explain a failure.
    pub fn transcript(&self) -> String {
        let read = |number, extension| read_text(&self.root.path().join(format!("{number}.{extension}")));
        (0..self.commands.get())
            .map(|number| (read(number, "command"), read(number, "stderr")))
            .filter(|(_, stderr)| !stderr.is_empty())
            .map(|(command, stderr)| format!("--- stderr of {command}\n{stderr:.8000}"))
            .collect()
    }
}
