//! The subcommands and their arguments. The options of a run are the library's `Settings`.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueHint};
use mvx::settings::Settings;
use mvx::settings::values::{TRANSPORTS, one_of};
use mvx::{Command, Error, Transport};

/// Runs variants of a program side by side, and stops them when their system calls diverge
#[derive(Parser)]
#[command(name = "mvx", version, args_override_self = true, max_term_width = 120)]
pub struct Arguments {
    #[command(subcommand)]
    pub action: Action,
}

#[derive(Subcommand)]
pub enum Action {
    /// Run a program as checked variants
    #[command(after_help = "Each option is also read from MVX_<NAME>, such as MVX_ON_DIVERGENCE.\n\n\
        Exit status: the program's own; 123 after a divergence; 125 if mvx itself fails; \
        126 if PROGRAM cannot be executed; 127 if it is not found.")]
    Exec(Box<Exec>),
    /// Run a program to its end without protecting it, list every difference, and suggest a profile
    Trial {
        /// Write the profiles that cure the differences to this file, for --config
        #[arg(long, value_name = "FILE")]
        write_config: Option<PathBuf>,
        #[command(flatten)]
        exec: Box<Exec>,
    },
    /// As exec, and print each call
    Trace {
        /// Write the calls to this file
        #[arg(short, long, value_name = "FILE", default_value = "/dev/stderr")]
        output: PathBuf,
        #[command(flatten)]
        exec: Box<Exec>,
    },
    /// Run followers for leaders on other hosts
    Follow(Follow),
    /// Write a new secret for `exec --key` and `follow --key`
    Keygen {
        /// A file that does not exist yet
        file: PathBuf,
    },
    /// Say what this host and a program allow, and how to fix what they do not
    Doctor {
        /// A program to examine too, found on PATH
        program: Option<PathBuf>,
        /// As JSON
        #[arg(long)]
        json: bool,
    },
    /// Print the built-in profiles as configuration, with their reasons
    Profiles {
        /// Only those for this program, found on PATH, or of this name
        program: Option<PathBuf>,
    },
    /// Show how much two builds of a program differ
    Diversity {
        /// A build with symbols
        #[arg(value_name = "FILE")]
        first: PathBuf,
        /// Another build of the same program
        #[arg(value_name = "FILE")]
        second: PathBuf,
        /// As JSON
        #[arg(long)]
        json: bool,
    },
    /// List every system call with its class
    Syscalls {
        /// As a JSON array
        #[arg(long)]
        json: bool,
        /// As the reference page
        #[arg(long, conflicts_with = "json")]
        markdown: bool,
    },
    /// Write the library for LD_PRELOAD
    Shim {
        /// Best named libmvx_preload.so, beside mvx
        file: PathBuf,
    },
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the manual pages
    Man {
        /// Made if it does not exist
        #[arg(value_name = "DIR")]
        directory: PathBuf,
    },
}

#[derive(Args)]
pub struct Exec {
    /// The program, found on PATH, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM", value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Args)]
pub struct Follow {
    /// The address to listen on
    #[arg(long, value_name = "HOST:PORT")]
    listen: String,
    /// The secret that both hosts hold, made by `mvx keygen`
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// A program, or a directory of programs, that leaders may ask for
    #[arg(long, value_name = "PATH", required = true, num_args = 1..)]
    allow: Vec<PathBuf>,
    /// Run the programs of this root under qemu-user; --allow then takes paths inside it
    #[arg(long, value_name = "DIR")]
    sysroot: Option<PathBuf>,
    /// How records arrive
    #[arg(long, default_value = "tcp", ignore_case = true, value_parser = one_of(&TRANSPORTS[1..]))]
    transport: Transport,
}

impl Arguments {
    /// The library reads the variables, since its errors can name them.
    pub fn without_variables(words: Vec<OsString>) -> Result<Self, clap::Error> {
        let parser = Self::command().mut_subcommands(|action| action.mut_args(|option| option.env(None)));
        Self::from_arg_matches(&parser.try_get_matches_from(words)?)
    }
}

impl Exec {
    pub fn command(self) -> Result<Command, Error> {
        let mut words = self.command.into_iter();
        let mut command = Command::new(words.next().unwrap_or_default());
        command.args(words).flags(self.settings)?;
        Ok(command)
    }
}

impl Follow {
    pub fn run(self, log: fn(&str)) -> Result<(), Error> {
        let Self { listen: address, key, allow: allowed, sysroot, transport } = self;
        mvx_core::Daemon { address, transport, key, allowed }.run(sysroot.as_deref(), log)
    }
}
