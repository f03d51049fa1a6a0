//! The builder for a monitored run.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use mvx_core::job::{Job, Options, Proxy};

use crate::{Child, Error, Layout, Output, Policy, Threads, Transport};

/// A program to run as checked variants, in the manner of [`std::process::Command`].
#[derive(Debug)]
pub struct Command {
    program: OsString,
    arguments: Vec<OsString>,
    inherits_environment: bool,
    /// In order; `None` removes the variable.
    variables: Vec<(OsString, Option<OsString>)>,
    folder: Option<PathBuf>,
    /// Each is used up by one run, since a `Stdio` cannot be copied.
    streams: [Option<Stdio>; 3],
    options: Options,
}

impl Command {
    /// `program` is looked for on the `PATH` that it will get, and may be a `#!` script.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        let program = program.as_ref().to_owned();
        let (variables, streams, options) = Default::default();
        Self {
            arguments: vec![program.clone()],
            program,
            inherits_environment: true,
            variables,
            folder: None,
            streams,
            options,
        }
    }

    /// Adds an argument.
    pub fn arg(&mut self, argument: impl AsRef<OsStr>) -> &mut Self {
        self.args([argument])
    }

    /// Adds arguments.
    pub fn args(&mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> &mut Self {
        self.arguments.extend(arguments.into_iter().map(|argument| argument.as_ref().to_owned()));
        self
    }

    /// Sets an environment variable.
    pub fn env(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> &mut Self {
        self.envs([(name, value)])
    }

    /// Sets environment variables.
    pub fn envs(&mut self, variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>) -> &mut Self {
        self.variables
            .extend(variables.into_iter().map(|(name, value)| (name.as_ref().into(), Some(value.as_ref().into()))));
        self
    }

    /// Removes an environment variable.
    pub fn env_remove(&mut self, name: impl AsRef<OsStr>) -> &mut Self {
        self.variables.push((name.as_ref().into(), None));
        self
    }

    /// Starts from an empty environment.
    pub fn env_clear(&mut self) -> &mut Self {
        (self.inherits_environment, self.variables) = (false, Vec::new());
        self
    }

    /// Sets the program's working folder.
    pub fn current_dir(&mut self, folder: impl AsRef<Path>) -> &mut Self {
        self.folder = Some(folder.as_ref().into());
        self
    }

    /// Sets the standard input of the next run.
    pub fn stdin(&mut self, stream: impl Into<Stdio>) -> &mut Self {
        self.streams[0] = Some(stream.into());
        self
    }

    /// Sets the standard output of the next run.
    pub fn stdout(&mut self, stream: impl Into<Stdio>) -> &mut Self {
        self.streams[1] = Some(stream.into());
        self
    }

    /// Sets the standard error of the next run.
    pub fn stderr(&mut self, stream: impl Into<Stdio>) -> &mut Self {
        self.streams[2] = Some(stream.into());
        self
    }

    /// Sets how many copies of the program run on this host, leader included: 2, or 1 beside other followers.
    pub fn variants(&mut self, copies: usize) -> &mut Self {
        self.options.copies = Some(copies);
        self
    }

    /// Adds a follower that runs another build of the program, with the same arguments.
    pub fn variant(&mut self, build: impl AsRef<Path>) -> &mut Self {
        self.options.builds.push(build.as_ref().into());
        self
    }

    /// Adds the root of a [`variant`](Self::variant) of another architecture, which then runs under qemu-user.
    pub fn sysroot(&mut self, root: impl AsRef<Path>) -> &mut Self {
        self.options.sysroots.push(root.as_ref().into());
        self
    }

    /// Lets the run exec only what [`exec_allow`](Self::exec_allow) names: nothing, if that is never called.
    pub fn restrict_exec(&mut self) -> &mut Self {
        self.options.exec_allow.get_or_insert_default();
        self
    }

    /// Adds a program, or a folder of programs, that the run may exec, and forbids all that are not added.
    pub fn exec_allow(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.options.exec_allow.get_or_insert_default().push(path.as_ref().into());
        self
    }

    /// Adds a follower on the host that runs `mvx follow` at `HOST:PORT`. Needs a [`key`](Self::key).
    pub fn follower(&mut self, address: impl Into<String>) -> &mut Self {
        self.options.followers.push(address.into());
        self
    }

    /// Sets the file with the secret that this host and its followers' hold.
    pub fn key(&mut self, file: impl AsRef<Path>) -> &mut Self {
        self.options.key = Some(file.as_ref().into());
        self
    }

    /// Adds a folder or file that the followers' hosts may have too. Data that matches their copy is not sent.
    pub fn static_path(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.options.static_paths.push(path.as_ref().into());
        self
    }

    /// Sets how records reach followers: shared memory, or TCP for a [`follower`](Self::follower).
    pub fn transport(&mut self, transport: Transport) -> &mut Self {
        self.options.transport = Some(transport);
        self
    }

    /// Sets which calls wait for agreement.
    pub fn policy(&mut self, policy: Policy) -> &mut Self {
        self.options.rules.policy = policy;
        self
    }

    /// Sets how the threads of a process run.
    pub fn threads(&mut self, threads: Threads) -> &mut Self {
        self.options.rules.threads = threads;
        self
    }

    /// Sets how the variants' data addresses relate.
    pub fn layout(&mut self, layout: Layout) -> &mut Self {
        self.options.rules.layout = layout;
        self
    }

    /// Sets how long one variant may stay away from a call that another has reached: 10 seconds.
    pub fn timeout(&mut self, timeout: Duration) -> &mut Self {
        self.options.timeout = timeout;
        self
    }

    /// Writes the [`Report`](crate::Report) to `file` as JSON when the run ends.
    pub fn report(&mut self, file: impl AsRef<Path>) -> &mut Self {
        self.options.report = Some(file.as_ref().into());
        self
    }

    /// Starts the variants, which inherit the standard streams unless these are set.
    pub fn spawn(&mut self) -> Result<Child, Error> {
        self.start(None, [Stdio::inherit, Stdio::inherit, Stdio::inherit])
    }

    /// Runs the program to its end. After a divergence the status is an exit with 123.
    pub fn status(&mut self) -> Result<ExitStatus, Error> {
        self.spawn()?.wait()
    }

    /// Runs the program to its end with no input, and collects its output.
    pub fn output(&mut self) -> Result<Output, Error> {
        self.start(None, [Stdio::null, Stdio::piped, Stdio::piped])?.wait_with_output()
    }

    /// Runs the program in this process's place, as `mvx exec` does: passes signals on, stops when it stops, prints
    /// warnings and any divergence, and ends as it ended. Returns only if mvx itself fails.
    ///
    /// For a process with one thread.
    pub fn exec(&mut self) -> Error {
        let Err(error) =
            crate::proxy::stand_in(|proxy| self.start(Some(proxy), [Stdio::inherit, Stdio::inherit, Stdio::inherit]));
        error
    }

    fn start(&mut self, proxy: Option<Proxy>, defaults: [fn() -> Stdio; 3]) -> Result<Child, Error> {
        let (program, arguments, folder) = (self.program.clone(), self.arguments.clone(), self.folder.clone());
        let job =
            Job { program, arguments, environment: self.environment(), folder, options: self.options.clone(), proxy };
        Child::start(job, std::array::from_fn(|index| self.streams[index].take().unwrap_or_else(defaults[index])))
    }

    /// In the order in which the program would have inherited it.
    fn environment(&self) -> Vec<OsString> {
        let mut variables: Vec<_> = std::env::vars_os().filter(|_| self.inherits_environment).collect();
        for (name, value) in &self.variables {
            variables.retain(|(other, _)| other != name);
            variables.extend(value.clone().map(|value| (name.clone(), value)));
        }
        variables.into_iter().map(|(name, value)| [name, value].join(OsStr::from_bytes(b"="))).collect()
    }
}
