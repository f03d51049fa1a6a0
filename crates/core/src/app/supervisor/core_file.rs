//! Core files of the processes that are stopped at a divergence. The core writes them itself, since the kernel's
//! go wherever the system's `core_pattern` says.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use rustix::fs::Access;

use super::cluster::Cluster;
use super::reporter::Reporter;
use crate::diagnosis::dump;
use crate::model::{Error, LogId, VariantId, variant_name};
use crate::os::output_file::{is_out_of_room, temporary_beside};
use crate::policy::Finding;
use crate::variants::VariantSet;

/// Makes the directory if it is missing, and makes its path absolute.
pub fn prepare_directory(directory: &mut PathBuf) -> Result<(), Error> {
    let prepare = || {
        DirBuilder::new().recursive(true).mode(0o700).create(&*directory)?;
        rustix::fs::access(&*directory, Access::WRITE_OK | Access::EXEC_OK)?;
        directory.canonicalize()
    };
    *directory = prepare().map_err(|error| {
        Error::options(format_args!("--core-files: cannot write in {}: {error}", directory.display()))
    })?;
    Ok(())
}

/// Writes a core file of each of `chosen`, if the options ask for them, and lists their paths in the divergence.
pub fn write_all(finding: &mut Finding, chosen: &[VariantId], cluster: &Cluster, reporter: &mut Reporter) {
    let Some(directory) = &cluster.options.core_files else { return };
    for variant in chosen {
        let failure = |reason| format!("no core file of {}: {reason}", variant_name(variant.0));
        match write(directory, &cluster.variants, finding.log, *variant) {
            Ok(path) => finding.divergence.response.core_files.push(path.display().to_string()),
            // The report, which holds the notes, is likely to be on the same disk.
            Err(reason) if is_out_of_room(&reason) => reporter.warn_at_once(&failure(reason)),
            Err(reason) => _ = reporter.note(&failure(reason)),
        }
    }
}

/// It gets its name only once it is whole. Only its owner may read it, since it holds all of the program's data.
fn write(directory: &Path, variants: &VariantSet, id: LogId, variant: VariantId) -> io::Result<PathBuf> {
    let pid = variants.logs.pid(id, variant).ok_or(io::Error::other("its process is gone, or under another core"))?;
    // An emulated variant's core file is the emulator's.
    let is_native = variants.locals.get(&variant).is_some_and(|local| local.first_program.sysroot.is_none());
    let context = variants.logs.get(&id).filter(|_| is_native).map(|log| log.status(variant).context.load(Relaxed));
    let path = directory.join(format!("core.{}.{pid}", variant.0));
    let file = temporary_beside(&path)?;
    dump::write(pid, context, file.as_file())?;
    file.persist_noclobber(&path)?;
    Ok(path)
}
