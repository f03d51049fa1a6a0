//! Core files of the processes that are stopped at a divergence. The core writes them itself, since the kernel's
//! go wherever the system's `core_pattern` says.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use rustix::fs::Access;

use super::Run;
use crate::diagnosis::dump;
use crate::outlet::{is_out_of_room, temporary_beside};
use crate::report::variant_name;
use crate::site::LogId;
use crate::{Error, ErrorKind};

/// Makes the folder if it is missing, and fixes the meaning of its path.
pub fn prepare_folder(folder: &mut PathBuf) -> Result<(), Error> {
    let prepare = || {
        DirBuilder::new().recursive(true).mode(0o700).create(&*folder)?;
        rustix::fs::access(&*folder, Access::WRITE_OK | Access::EXEC_OK)?;
        folder.canonicalize()
    };
    *folder = prepare().map_err(|error| {
        Error::new(ErrorKind::Options, format_args!("--core-files: cannot write in {}: {error}", folder.display()))
    })?;
    Ok(())
}

impl Run<'_> {
    /// Writes one for the process of log `id` at each of `places`, and returns their paths.
    pub(super) fn write_core_files(&mut self, id: LogId, places: &[usize]) -> Vec<String> {
        let Some(folder) = &self.options.core_files else { return Vec::new() };
        let mut paths = Vec::new();
        for place in places {
            let process = self.site.logs.get(&self.site.process_of(id)).and_then(|log| log.members[*place].running());
            // An emulated variant's core file is the emulator's.
            let is_native =
                self.site.variants[*place].local.as_ref().is_some_and(|local| local.first_program.sysroot.is_none());
            let context = self.site.logs.get(&id).filter(|_| is_native && process.is_some());
            let context = context.map(|log| log.status(*place).context.load(Relaxed));
            let written =
                process.map_or(Err(io::Error::other("its process is gone, or under another core")), |process| {
                    let path = folder.join(format!("core.{}.{}", self.indices[*place], process.child.0));
                    write(process.child.0, context, &path).map(|()| path)
                });
            match written {
                Ok(path) => paths.push(path.display().to_string()),
                Err(reason) => {
                    let text = format!("no core file of {}: {reason}", variant_name(self.indices[*place]));
                    // The report, which holds the notes, is likely to be on the same disk.
                    if is_out_of_room(&reason) { self.books.warn_at_once(&text) } else { self.note(&text) }
                }
            }
        }
        paths
    }
}

/// It gets its name only once it is whole. Only its owner may read it, since it holds all of the program's data.
fn write(pid: u32, context: Option<u64>, path: &Path) -> io::Result<()> {
    let file = temporary_beside(path)?;
    dump::write(pid, context, file.as_file())?;
    Ok(file.persist_noclobber(path).map(drop)?)
}
