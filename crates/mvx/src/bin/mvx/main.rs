//! The command line: a thin layer over the library.

// Rust's own `main` would ignore SIGPIPE and reopen closed streams, and the program would inherit both.
#![no_main]

mod arguments;
mod doctor;
mod preloaded;
mod profiles;
mod syscalls;

use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::LazyLock;

use clap::CommandFactory;
use mvx::{Error, ErrorKind};
use mvx_core::Stderr;

use arguments::{Action, Arguments};

const FAILED: i32 = 125;

static STDERR: LazyLock<Stderr> = LazyLock::new(Stderr::open);

#[allow(unsafe_code)]
#[unsafe(no_mangle)]
extern "C" fn main() -> i32 {
    let words: Vec<_> = std::env::args_os().collect();
    let outcome = match preloaded::command(&words) {
        Some(command) => command.and_then(|mut command| Err(command.exec())),
        None => run(Arguments::without_variables(words).unwrap_or_else(|error| show_usage(&error)).action),
    };
    let outcome = outcome.inspect_err(|error| (say(&error.to_string()), STDERR.flush()).0);
    std::process::exit(outcome.map_or_else(|error| error.exit_code().into(), |()| 0))
}

fn show_usage(error: &clap::Error) -> ! {
    let _ = error.print();
    std::process::exit(if error.use_stderr() { FAILED } else { 0 })
}

fn say(text: &str) {
    STDERR.say(text);
}

fn written(path: impl AsRef<Path>, outcome: io::Result<()>) -> Result<(), Error> {
    let path = path.as_ref().display();
    outcome.map_err(|error| Error::new(ErrorKind::System, format_args!("cannot write to {path}: {error}")))
}

/// Colours reach only a terminal that wants them.
fn print(text: impl AsRef<[u8]>) -> Result<(), Error> {
    let mut stdout = anstream::stdout();
    written("standard output", stdout.write_all(text.as_ref()).and_then(|()| stdout.flush()))
}

/// In one step: the loader would skip half a shim with a warning, and run the program unprotected.
fn write_shim(path: &Path) -> io::Result<()> {
    if path.metadata().is_ok_and(|existing| !existing.is_file()) {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut file = tempfile::NamedTempFile::new_in(std::path::absolute(path)?.with_file_name(""))?;
    file.write_all(mvx_core::SHIM)?;
    file.as_file().set_permissions(PermissionsExt::from_mode(0o644))?;
    Ok(file.persist(path).map(drop)?)
}

fn run(action: Action) -> Result<(), Error> {
    match action {
        Action::Exec(exec) => Err(exec.command()?.exec()),
        Action::Trial { write_config, exec } => Err(exec.command()?.trial(write_config.as_deref()).exec()),
        Action::Trace { output, exec } => Err(exec.command()?.trace(output).exec()),
        // The monitor would hide the kernel's features from either.
        Action::Follow(_) | Action::Doctor { .. } if mvx::is_protected() => Err(Error::new(
            ErrorKind::Unmonitorable,
            "this process is under mvx already; run the command outside, and without the shim in LD_PRELOAD",
        )),
        Action::Follow(follow) => follow.run(say),
        Action::Keygen { file } => {
            mvx_link::Key::create(&file).map(drop).map_err(|error| Error::new(ErrorKind::Options, error))
        }
        Action::Doctor { program, json } => {
            let examination = doctor::Examination::of(program.as_deref())?;
            print(if json { examination.json() } else { examination.text() })?;
            std::process::exit(if examination.has_errors() { FAILED } else { 0 })
        }
        Action::Profiles { program } => print(profiles::text(program.as_deref())?),
        Action::Diversity { first, second, json } => {
            let comparison =
                mvx_diversity::compare(&first, &second).map_err(|error| Error::new(ErrorKind::Options, error))?;
            print(if json { format!("{:#}\n", serde_json::json!(comparison)) } else { format!("{comparison}\n") })
        }
        Action::Syscalls { json: true, .. } => print(syscalls::json()),
        Action::Syscalls { markdown, .. } => print(if markdown { syscalls::markdown() } else { syscalls::table() }),
        Action::Shim { file } => written(&file, write_shim(&file)),
        Action::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "mvx", &mut script);
            print(script)
        }
        Action::Man { directory } => {
            let made = std::fs::create_dir_all(&directory);
            written(&directory, made.and_then(|()| clap_mangen::generate_to(Arguments::command(), &directory)))
        }
    }
}
