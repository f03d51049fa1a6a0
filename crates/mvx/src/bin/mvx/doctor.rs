//! `mvx doctor`: the findings about this host and a program, for people and for scripts.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use anstyle::{AnsiColor, Style};
use mvx::{Error, ErrorKind};
use mvx_core::model::printable;
use mvx_host::{Finding, Level};

pub struct Examination {
    host: Vec<Finding>,
    program: Option<(PathBuf, Vec<Finding>)>,
}

impl Examination {
    pub fn of(program: Option<&Path>) -> Result<Self, Error> {
        let program = program.map(find).transpose()?.map(|path| {
            let findings =
                mvx_host::examine_program(&path).into_iter().chain(super::profiles::findings(&path)).collect();
            (path, findings)
        });
        Ok(Self { host: mvx_host::examine_host(), program })
    }

    pub fn has_errors(&self) -> bool {
        let program = self.program.iter().flat_map(|(_, findings)| findings);
        self.host.iter().chain(program).any(|finding| finding.level == Level::Error)
    }

    pub fn json(&self) -> String {
        let program = self.program.as_ref().map(|(_, findings)| findings);
        format!("{:#}\n", serde_json::json!({ "host": self.host, "program": program }))
    }

    /// With colours, for a stream that strips them if it must.
    pub fn text(&self) -> String {
        let program = self.program.iter().map(|(path, findings)| section(&path.to_string_lossy(), findings));
        [section("This host", &self.host)].into_iter().chain(program).collect::<Vec<_>>().join("\n")
    }
}

fn find(name: &Path) -> Result<PathBuf, Error> {
    let found = match name.as_os_str().as_encoded_bytes().contains(&b'/') {
        true => name.exists().then(|| name.into()),
        false => which::which(name).ok(),
    };
    found.ok_or_else(|| Error::new(ErrorKind::NotFound, format_args!("cannot examine {}: not found", name.display())))
}

fn section(title: &str, findings: &[Finding]) -> String {
    let bold = Style::new().bold();
    let mut text = format!("{bold}{}{bold:#}\n", printable(title));
    for Finding { name, level, state, effect, fix } in findings {
        let (word, colour) = match level {
            Level::Ok => ("ok", AnsiColor::Green),
            Level::Note => ("note", AnsiColor::Cyan),
            Level::Warning => ("warning", AnsiColor::Yellow),
            Level::Error => ("error", AnsiColor::Red),
        };
        let style = colour.on_default().bold();
        let _ = writeln!(text, "  {style}{word:<7}{style:#}  {name:<22} {}", printable(state));
        for (label, line) in [("effect:", effect), ("fix:", fix)] {
            let _ = line.map(|line| writeln!(text, "{:13}{label:<8}{line}", ""));
        }
    }
    text
}
