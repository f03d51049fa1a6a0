//! The options, and how they become a `Command`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand};
use mvx::{Command, Error, Layout, Policy, Threads, Transport};

use crate::config::Config;

/// Runs variants of a program side by side, and stops them when their system calls diverge
#[derive(Parser)]
#[command(name = "mvx", version)]
pub struct Arguments {
    #[command(subcommand)]
    pub action: Action,
}

#[derive(Subcommand)]
pub enum Action {
    /// Run a program as checked variants
    #[command(after_help = "Exit status: the program's own; 123 after a divergence; 125 if mvx itself fails; \
        126 if PROGRAM cannot be executed; 127 if it is not found.")]
    Exec(Box<Exec>),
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
    /// List every system call with its class
    Syscalls {
        /// As a JSON array
        #[arg(long)]
        json: bool,
        /// As the reference page
        #[arg(long, conflicts_with = "json")]
        markdown: bool,
    },
}

#[derive(Args)]
pub struct Exec {
    /// Copies of PROGRAM on this host, leader included [default: 2; 1 with --variant or --follower]
    #[arg(short = 'n', long, value_name = "N", env = "MVX_VARIANTS")]
    variants: Option<usize>,
    /// Add a follower that runs another build of PROGRAM, with the same arguments
    #[arg(long, value_name = "PATH", env = "MVX_VARIANT")]
    variant: Vec<PathBuf>,
    /// The root of a --variant of another architecture, which then runs under qemu-user
    #[arg(long, value_name = "DIR", env = "MVX_SYSROOT")]
    sysroot: Vec<PathBuf>,
    /// Add a follower on a host that runs `mvx follow`
    #[arg(long, value_name = "HOST:PORT", env = "MVX_FOLLOWER", value_delimiter = ',')]
    follower: Vec<String>,
    /// The secret that both hosts hold, made by `mvx keygen`
    #[arg(long, value_name = "FILE", env = "MVX_KEY")]
    key: Option<PathBuf>,
    /// How records reach followers [default: shm; tcp with --follower]
    #[arg(long, env = "MVX_TRANSPORT", ignore_case = true, value_parser = one_of(TRANSPORTS))]
    transport: Option<Transport>,
    /// Which calls wait for agreement: all; output and critical ones; critical ones [default: safe]
    #[arg(long, env = "MVX_POLICY", ignore_case = true, value_parser = one_of(POLICIES))]
    policy: Option<Policy>,
    /// How long one variant may stay away from a call that another has reached [default: 10s]
    #[arg(long, value_name = "DURATION", env = "MVX_TIMEOUT", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
    /// One thread of a process at a time; or in parallel, with lock order replayed [default: serial]
    #[arg(long, env = "MVX_THREADS", ignore_case = true, value_parser = one_of(THREADS))]
    threads: Option<Threads>,
    /// How the variants' data addresses relate [default: shifted]
    #[arg(long, env = "MVX_LAYOUT", ignore_case = true, value_parser = one_of(LAYOUTS))]
    layout: Option<Layout>,
    /// Write a JSON report when the run ends
    #[arg(long, value_name = "FILE", env = "MVX_REPORT")]
    report: Option<PathBuf>,
    /// A folder or file that followers' hosts may have too; data that matches their copy is not sent
    #[arg(long = "static", value_name = "PATH", env = "MVX_STATIC")]
    static_paths: Vec<PathBuf>,
    /// A program, or a folder of programs, that PROGRAM may exec [default: any]
    #[arg(long, value_name = "PATH", env = "MVX_EXEC_ALLOW")]
    exec_allow: Vec<PathBuf>,
    /// A TOML file with these options under the same names; flags win
    #[arg(long, value_name = "FILE", env = "MVX_CONFIG")]
    config: Option<PathBuf>,
    /// The program, found on PATH, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

#[derive(Args)]
pub struct Follow {
    /// The address to listen on
    #[arg(long, value_name = "HOST:PORT")]
    listen: String,
    /// The secret that both hosts hold, made by `mvx keygen`
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// A program, or a folder of programs, that leaders may ask for
    #[arg(long, value_name = "PATH", required = true, num_args = 1..)]
    allow: Vec<PathBuf>,
    /// How records arrive
    #[arg(long, default_value = "tcp", ignore_case = true, value_parser = one_of(&TRANSPORTS[1..]))]
    transport: Transport,
}

pub type Choices<T> = &'static [(&'static str, T)];

pub const TRANSPORTS: Choices<Transport> =
    &[("shm", Transport::Shm), ("tcp", Transport::Tcp), ("quic", Transport::Quic), ("rdma", Transport::Rdma)];
pub const POLICIES: Choices<Policy> = &[("strict", Policy::Strict), ("safe", Policy::Safe), ("fast", Policy::Fast)];
pub const THREADS: Choices<Threads> = &[("serial", Threads::Serial), ("parallel", Threads::Parallel)];
pub const LAYOUTS: Choices<Layout> =
    &[("shifted", Layout::Shifted), ("independent", Layout::Independent), ("same-data", Layout::SameData)];

pub fn choose<T: Copy>(choices: Choices<T>, word: &str) -> Option<T> {
    choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(word)).map(|(_, value)| *value)
}

fn one_of<T: Copy + Send + Sync + 'static>(choices: Choices<T>) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(choices.iter().map(|(name, _)| *name))
        .try_map(move |word| choose(choices, &word).ok_or("no such value"))
}

/// A list on the command line takes the place of the file's.
fn either<T>(flags: Vec<T>, file: Vec<T>) -> Vec<T> {
    if flags.is_empty() { file } else { flags }
}

impl Exec {
    pub fn command(self) -> Result<Command, Error> {
        let file = self.config.as_deref().map(Config::read).transpose()?.unwrap_or_default();
        let mut words = self.command.into_iter();
        let mut command = Command::new(words.next().unwrap_or_default());
        command.args(words);
        self.variants.or(file.variants).map(|copies| command.variants(copies));
        either(self.variant, file.variant).iter().for_each(|build| _ = command.variant(build));
        either(self.follower, file.follower).iter().for_each(|address| _ = command.follower(address));
        either(self.static_paths, file.r#static).iter().for_each(|path| _ = command.static_path(path));
        either(self.sysroot, file.sysroot).iter().for_each(|root| _ = command.sysroot(root));
        if let Some(allowed) = Some(self.exec_allow).filter(|flags| !flags.is_empty()).or(file.exec_allow) {
            command.restrict_exec();
            allowed.iter().for_each(|path| _ = command.exec_allow(path));
        }
        self.key.or(file.key).map(|file| command.key(file));
        self.transport.or(file.transport).map(|transport| command.transport(transport));
        self.policy.or(file.policy).map(|policy| command.policy(policy));
        self.timeout.or(file.timeout).map(|timeout| command.timeout(timeout));
        self.threads.or(file.threads).map(|threads| command.threads(threads));
        self.layout.or(file.layout).map(|layout| command.layout(layout));
        self.report.or(file.report).map(|file| command.report(file));
        Ok(command)
    }
}

impl Follow {
    pub fn daemon(self) -> mvx_core::Daemon {
        mvx_core::Daemon { address: self.listen, transport: self.transport, key: self.key, allowed: self.allow }
    }
}
