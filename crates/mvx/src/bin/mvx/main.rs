//! The command line: a thin layer over the library.

// Rust's own `main` would ignore SIGPIPE and reopen closed streams, and the program would inherit both.
#![no_main]

mod arguments;
mod config;
mod doctor;
mod syscalls;

use std::io::Write;

use clap::Parser;
use mvx::{Error, ErrorKind};

use arguments::{Action, Arguments};

const FAILED: i32 = 125;

#[allow(unsafe_code)]
#[unsafe(no_mangle)]
extern "C" fn main() -> i32 {
    let arguments = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(error) => {
            let _ = error.print();
            std::process::exit(if error.use_stderr() { FAILED } else { 0 });
        }
    };
    let outcome = run(arguments.action).inspect_err(|error| say(&error.to_string()));
    std::process::exit(outcome.map_or_else(|error| error.exit_code().into(), |()| 0))
}

fn say(text: &str) {
    let _ = writeln!(std::io::stderr(), "mvx: {text}");
}

fn run(action: Action) -> Result<(), Error> {
    match action {
        Action::Exec(exec) => Err(exec.command()?.exec()),
        Action::Follow(follow) => follow.daemon().run(say),
        Action::Keygen { file } => {
            mvx_link::Key::create(&file).map(drop).map_err(|error| Error::new(ErrorKind::Options, error))
        }
        Action::Doctor { program, json } => {
            let examination = doctor::Examination::of(program.as_deref())?;
            let _ = anstream::stdout().write_all(if json { examination.json() } else { examination.text() }.as_bytes());
            std::process::exit(if examination.has_errors() { FAILED } else { 0 })
        }
        Action::Syscalls { json, markdown } => {
            let text = if json { syscalls::json() } else { syscalls::table(markdown) };
            let written = std::io::stdout().write_all(text.as_bytes());
            written.map_err(|error| Error::new(ErrorKind::System, format_args!("cannot write the table: {error}")))
        }
    }
}
