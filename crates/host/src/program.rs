//! The findings about a program.

use std::env::consts::ARCH;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use rustix::fs::Access;

use crate::Level::{Error, Warning};
use crate::image::Image;
use crate::{Finding, quirks};

/// The kernel follows this many `#!` lines, and reads this much of each.
const INTERPRETER_DEPTH: usize = 5;
const FIRST_LINE: usize = 256;

/// What stands between the program at `path`, or its interpreter, and full protection.
pub fn examine_program(path: &Path) -> Vec<Finding> {
    let (mut findings, mut path) = (Vec::new(), path.to_owned());
    for _ in 0..INTERPRETER_DEPTH {
        let (file, start) = match open(&path) {
            Ok(opened) => opened,
            Err(error) => return [findings, vec![unusable(&path, error)]].concat(),
        };
        let Some(line) = start.strip_prefix(b"#!") else {
            return [findings, examine_file(&path, &file)].concat();
        };
        let mut words =
            line.split(|byte| *byte == b'\n').take(1).flat_map(|line| line.split(|byte| b" \t".contains(byte)));
        path = OsStr::from_bytes(words.find(|word| !word.is_empty()).unwrap_or_default()).into();
        findings.push(Finding::ok("interpreter", path.display().to_string()));
    }
    [findings, vec![unusable(&path, "too many interpreters")]].concat()
}

fn open(path: &Path) -> io::Result<(File, Vec<u8>)> {
    // Opening a pipe would wait.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    rustix::fs::access(path, Access::EXEC_OK)?;
    let (file, mut start) = (File::open(path)?, [0; FIRST_LINE]);
    let length = file.read_at(&mut start, 0)?;
    Ok((file, start[..length].to_vec()))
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
    let quirks = quirks::find(image.libraries.iter().map(String::as_str).chain([&*name]));
    [architecture(&image), linking(&image), position, privileges(file)].into_iter().chain(quirks).collect()
}

fn architecture(image: &Image) -> Finding {
    let finding = Finding::ok("architecture", image.architecture.unwrap_or("unknown"));
    match image.architecture {
        Some(architecture) => finding.unless(
            architecture == ARCH,
            Warning,
            "it is foreign here, so it runs under qemu-user, with no backstop",
            "give its root as --sysroot; for full protection, run `mvx follow` on a host of its architecture",
        ),
        None => finding.lacking(Error, "mvx has no shim for it", "use a build for x86-64, AArch64, ARMv7 or i386"),
    }
}

fn linking(image: &Image) -> Finding {
    let state = image.loader.as_ref().map_or("static".into(), |loader| format!("dynamic, by {loader}"));
    Finding::ok("linking", state).unless(
        image.loader.as_ref().is_some_and(|loader| loader.contains("/ld-linux")),
        Error,
        "only glibc's loader loads the shim: mvx refuses the program, and with LD_PRELOAD it runs unprotected",
        "use a build that is dynamically linked against glibc",
    )
}

fn privileges(file: &File) -> Finding {
    const SETS_GROUP: u32 = libc::S_ISGID | libc::S_IXGRP;
    let mode = file.metadata().map_or(0, |metadata| metadata.mode());
    let (state, level) = if mode & libc::S_ISUID != 0 {
        ("setuid", Error)
    } else if mode & SETS_GROUP == SETS_GROUP {
        ("setgid", Error)
    } else if rustix::fs::fgetxattr(file, "security.capability", &mut [0u8; 0]).is_ok() {
        ("file capabilities, which matter unless root runs it", Warning)
    } else {
        return Finding::ok("privileges", "the caller's");
    };
    Finding::ok("privileges", state).lacking(
        level,
        "the loader does not load the shim: mvx refuses the program, and with LD_PRELOAD it runs unprotected",
        "run a plain copy, and give the privileges to mvx itself, as with User= or AmbientCapabilities= in a unit",
    )
}
