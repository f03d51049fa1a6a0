//! Asks an architecture's C compiler what its headers say. Nothing is run, so any host will do.

use std::collections::BTreeSet;
use std::io::Write;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::spec::{Headers, Target};

/// One set of headers, as one architecture sees them.
pub struct Unit {
    target: &'static Target,
    headers: &'static Headers,
}

impl Unit {
    pub fn new(target: &'static Target, headers: &'static Headers) -> Self {
        Self { target, headers }
    }

    /// The names of all macros that take no arguments.
    pub fn macros(&self) -> Result<BTreeSet<String>> {
        let listing = self.compile(&["-E", "-dM"], "")?;
        let names = listing.lines().filter_map(|line| line.split_whitespace().nth(1));
        Ok(names.filter(|name| !name.contains('(')).map(str::to_owned).collect())
    }

    /// The values of constant C expressions.
    pub fn evaluate(&self, expressions: &[String]) -> Result<Vec<i64>> {
        // In halves, since a 32-bit compiler prints no wider operand.
        let statements = expressions.iter().map(|expression| {
            format!(r#"asm("\n@@ %0 %1" :: "n"((int)((long long)({expression}) >> 32)), "n"((int)(long long)({expression})));"#)
        });
        let body = format!("void values(void) {{\n{}\n}}\n", statements.collect::<Vec<_>>().join("\n"));
        let assembly = self.compile(&["-S", "-w", "-O1"], &body)?.replace(['$', '#'], "");
        let values = assembly.lines().filter_map(|line| line.strip_prefix("@@ ")?.split_once(' '));
        let values =
            values.map(|(high, low)| Ok(high.parse::<i64>()? << 32 | low.trim().parse::<i64>()? & 0xffff_ffff));
        let values = values.collect::<Result<Vec<_>>>()?;
        ensure!(values.len() == expressions.len(), "the compiler for {} dropped a value", self.target.triplet);
        Ok(values)
    }

    fn compile(&self, options: &[&str], body: &str) -> Result<String> {
        let triplet = self.target.triplet;
        let mut source = tempfile::Builder::new().suffix(".c").tempfile()?;
        writeln!(source, "#define _GNU_SOURCE")?;
        for header in self.headers.includes.split_whitespace() {
            writeln!(source, "#include <{header}>")?;
        }
        write!(source, "{}\n{body}", self.headers.additions)?;
        let output = Command::new(format!("{triplet}-gcc"))
            // Debian's cross headers do not change within a release, unlike the host's own.
            .args(["-isystem", &format!("/usr/{triplet}/include"), "-o", "-"])
            .args(options)
            .arg(source.path())
            .output()
            .with_context(|| format!("cannot run {triplet}-gcc; tests/run installs it"))?;
        ensure!(output.status.success(), "{triplet}-gcc failed:\n{}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    }
}
