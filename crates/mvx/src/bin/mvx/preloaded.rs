//! `mvx preloaded -- PRELOAD PATH EXECUTABLE ARGV...`, which a shim execs when `LD_PRELOAD` has loaded it.
//!
//! PRELOAD is the rest of that variable, PATH what was given to `execve`, and EXECUTABLE the file that runs. An
//! installed shim may be older than this binary, so the form must stay as it is.

use std::ffi::OsString;
use std::path::Path;

use mvx::{Command, Error};

/// `None` for any other command line.
pub fn command(words: &[OsString]) -> Option<Result<Command, Error>> {
    let [_, name, dashes, preload, path, executable, arguments @ ..] = words else { return None };
    if name != "preloaded" || dashes != "--" {
        return None;
    }
    // The caller's own path keeps the program's name, and it must not be looked for on PATH.
    let given = if path.as_encoded_bytes().contains(&b'/') { path.into() } else { Path::new(".").join(path) };
    let is_executable = given.canonicalize().is_ok_and(|resolved| resolved == *executable);
    // The kernel has put a script's interpreters before its path, and will do so again.
    let script = arguments.iter().skip(1).position(|word| word == path).filter(|_| !is_executable && given.exists());
    let arguments = &arguments[script.map_or(0, |interpreters| interpreters + 1)..];

    let mut command = Command::new(if is_executable || script.is_some() { given.as_os_str() } else { executable });
    command.arg0(arguments.first().unwrap_or(path)).args(arguments.iter().skip(1));
    if !preload.is_empty() {
        command.env("LD_PRELOAD", preload);
    }
    Some(command.config_from_env().map(drop).map(|()| command))
}
