//! The findings about a program.

use std::fs::File;
use std::io;
use std::path::Path;

use mvx_abi::Arch;
use rustix::fs::Access;

use crate::Level::{Error, Note, Warning};
use crate::exec::{INTERPRETER_DEPTH, Privilege, Script};
use crate::image::{self, Image};
use crate::{Finding, kernel, quirks};

/// What stands between the program at `path`, or its interpreter, and full protection.
pub fn examine_program(path: &Path) -> Vec<Finding> {
    let (mut findings, mut path) = (Vec::new(), path.to_owned());
    for _ in 0..INTERPRETER_DEPTH {
        path = match open(&path) {
            Ok((_, Some(script))) => script.interpreter,
            Ok((file, None)) => return [findings, examine_file(&path, &file)].concat(),
            Err(error) => return [findings, vec![unusable(&path, error)]].concat(),
        };
        findings.push(Finding::ok("interpreter", path.display().to_string()));
    }
    [findings, vec![unusable(&path, "too many interpreters")]].concat()
}

fn open(path: &Path) -> io::Result<(File, Option<Script>)> {
    // Opening a pipe would wait.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    rustix::fs::access(path, Access::EXEC_OK)?;
    let file = File::open(path)?;
    Script::read(&file).map(|script| (file, script))
}

fn unusable(path: &Path, problem: impl std::fmt::Display) -> Finding {
    Finding::ok("file", format!("{}: {problem}", path.display())).lacking(
        Error,
        "mvx cannot run it",
        "name an ELF executable or a `#!` script that you may read and execute",
    )
}

fn examine_file(path: &Path, file: &File) -> Vec<Finding> {
    let Some(image) = Image::read(file) else { return vec![unusable(path, "not an ELF executable")] };
    let position = Finding::ok("PIE", if image.is_position_independent { "yes" } else { "no" }).unless(
        image.is_position_independent,
        Warning,
        "a non-PIE main image has the same address in every copy; `strict` refuses it unless the variants are \
         different builds",
        "build it with -fPIE -pie, or give --variant a build that is linked at another address",
    );
    let resolved = path.canonicalize().unwrap_or(path.into());
    let name = resolved.file_name().unwrap_or_default().to_string_lossy();
    let libraries = image::libraries(file);
    let quirks = quirks::find(libraries.iter().map(String::as_str).chain([&*name]));
    [architecture(&image), linking(&image), position, privileges(file)].into_iter().chain(quirks).collect()
}

fn architecture(image: &Image) -> Finding {
    let finding = Finding::ok("architecture", image.arch.map_or("unknown", Arch::name));
    match image.arch {
        Some(arch) => finding.unless(
            arch == Arch::NATIVE,
            Warning,
            "it is foreign here, so it runs under qemu-user, with no backstop",
            "give its root as --sysroot; for full protection, run `mvx follow` on a host of its architecture",
        ),
        None => finding.lacking(Error, "mvx has no shim for it", "use a build for x86-64, AArch64, ARMv7 or i386"),
    }
}

fn linking(image: &Image) -> Finding {
    let state = image.loader.as_ref().map_or("static".into(), |loader| format!("dynamic, by {}", loader.display()));
    let finding = Finding::ok("linking", state);
    match image.preload_obstacle() {
        None => finding,
        Some(_) if image.arch != Some(Arch::NATIVE) => finding.lacking(
            Error,
            "mvx can monitor such a program only on x86-64",
            "use a build that is dynamically linked against glibc",
        ),
        Some(_) => injected(finding),
    }
}

fn privileges(file: &File) -> Finding {
    let state = match Privilege::of(file) {
        Ok(None) => return Finding::ok("privileges", "the caller's"),
        Ok(Some(Privilege::User)) => "setuid",
        Ok(Some(Privilege::Group)) => "setgid",
        Ok(Some(Privilege::Capabilities)) => "file capabilities",
        Err(_) => "unknown",
    };
    let finding = Finding::ok("privileges", state);
    match rustix::process::geteuid().is_root() {
        true => injected(finding),
        false => finding.lacking(Error, "mvx refuses the program unless root starts mvx", "start mvx as root"),
    }
}

/// For a program that ignores `LD_PRELOAD`.
fn injected(finding: Finding) -> Finding {
    match kernel::injection_obstacle() {
        Some(obstacle) => {
            finding.lacking(Error, obstacle, "use a plain build that is dynamically linked against glibc")
        }
        None => finding.lacking(Note, "started with LD_PRELOAD it runs unprotected", "start it with `mvx exec`"),
    }
}
