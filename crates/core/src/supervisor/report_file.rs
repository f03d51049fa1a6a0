//! Where the report goes.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::outlet::Outlet;
use crate::report::Report;
use crate::{Error, ErrorKind};

pub struct ReportFile {
    path: PathBuf,
    /// Opened before the run, so that a bad path stops it, and `/dev/stdout` is still the caller's.
    file: Outlet,
}

fn unwritable(path: &Path, error: &io::Error) -> Error {
    Error::new(ErrorKind::Options, format_args!("cannot write the report {}: {error}", path.display()))
}

impl ReportFile {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let file = Outlet::open(path, File::options().append(true));
        file.and_then(|file| Ok(Self { path: std::path::absolute(path)?, file }))
            .map_err(|error| unwritable(path, &error))
    }

    pub fn write(&self, report: &Report) -> Result<(), Error> {
        let write = || {
            let text = serde_json::to_string_pretty(report)? + "\n";
            let is_stream =
                ["/dev/std", "/dev/fd/", "/proc/"].iter().any(|start| self.path.to_string_lossy().starts_with(start));
            if !is_stream && self.file.0.metadata()?.is_file() {
                // A folder that cannot be written leaves only the file itself.
                if self.replace(&text).is_ok() {
                    return Ok(());
                }
                self.file.0.set_len(0)?;
            }
            (&self.file).write_all(text.as_bytes())
        };
        write().map_err(|error| unwritable(&self.path, &error))
    }

    /// A daemon's report is written twice, and a reader must never find half of one.
    fn replace(&self, text: &str) -> io::Result<()> {
        let path = self.path.canonicalize()?;
        let mut new = tempfile::NamedTempFile::new_in(path.parent().ok_or(io::ErrorKind::InvalidInput)?)?;
        new.write_all(text.as_bytes())?;
        Ok(new.persist(path).map(drop)?)
    }
}
