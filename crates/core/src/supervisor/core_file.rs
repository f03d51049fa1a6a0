//! Core files of the processes that are stopped at a divergence. The core writes them itself, since the kernel's
//! go wherever the system's `core_pattern` says.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::Access;

use super::Run;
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
            let written = process.map_or(Err("its process is gone, or under another core".into()), |process| {
                let path = folder.join(format!("core.{}.{}", self.indices[*place], process.child.0));
                write(process.child.0, &path).map(|()| path)
            });
            match written {
                Ok(path) => paths.push(path.display().to_string()),
                Err(reason) => self.note(&format!("no core file of {}: {reason}", variant_name(self.indices[*place]))),
            }
        }
        paths
    }
}

/// Only its owner may read it, since it holds all of the program's data.
fn write(pid: u32, path: &Path) -> Result<(), String> {
    let file = File::options().write(true).create_new(true).mode(0o600).open(path);
    dump(pid, file.map_err(|error| error.to_string())?).inspect_err(|_| drop(std::fs::remove_file(path)))
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
fn dump(pid: u32, file: File) -> Result<(), String> {
    let process = elfcore::ProcessView::new(pid as i32);
    process.and_then(|process| elfcore::write_core_dump(file, &process)).map(drop).map_err(|error| format!("{error:?}"))
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
fn dump(_: u32, _: File) -> Result<(), String> {
    Err("mvx writes them only on x86-64 and AArch64".into())
}
