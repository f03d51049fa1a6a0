//! The findings about a program.

use std::fs::File;
use std::io;
use std::path::Path;

use mvx_abi::Arch;
use rustix::fs::Access;

use crate::Level::{Error, Warning};
use crate::exec::{INTERPRETER_DEPTH, Privilege, Script};
use crate::image::{self, Image};
use crate::{Finding, quirks};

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
    Finding::ok("linking", state).unless(
        image.loader.as_deref().is_some_and(image::is_glibc_loader),
        Error,
        "only glibc's loader loads the shim: mvx refuses the program, and with LD_PRELOAD it runs unprotected",
        "use a build that is dynamically linked against glibc",
    )
}

fn privileges(file: &File) -> Finding {
    let (state, level) = match Privilege::of(file) {
        Ok(None) => return Finding::ok("privileges", "the caller's"),
        Ok(Some(Privilege::User)) => ("setuid", Error),
        Ok(Some(Privilege::Group)) => ("setgid", Error),
        Ok(Some(Privilege::Capabilities)) => ("file capabilities, which matter unless root runs it", Warning),
        Err(_) => ("unknown", Error),
    };
    Finding::ok("privileges", state).lacking(
        level,
        "the loader does not load the shim: mvx refuses the program, and with LD_PRELOAD it runs unprotected",
        "run a plain copy, and give the privileges to mvx itself, as with User= or AmbientCapabilities= in a unit",
    )
}
