//! The builder for a monitored run.

mod options;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};

use futures_lite::future::block_on;
use mvx_core::model::{Job, Options};

use crate::connection::Launch;
use crate::streams::{Defaults, INHERITED, Streams};
use crate::{Child, Error, Output, background};

/// A program to run as checked variants, in the manner of [`std::process::Command`].
///
/// ```
/// use std::io::Write;
/// use std::process::Stdio;
///
/// let mut child = mvx::Command::new("sort").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
/// child.stdin.take().unwrap().write_all(b"b\na\n")?;
/// assert_eq!(child.wait_with_output()?.stdout, b"a\nb\n");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Command {
    program: OsString,
    arguments: Vec<OsString>,
    inherits_environment: bool,
    /// In order; `None` removes the variable.
    variables: Vec<(OsString, Option<OsString>)>,
    directory: Option<PathBuf>,
    streams: Streams,
    user: Option<u32>,
    group: Option<u32>,
    kills_on_drop: bool,
    options: Options,
    /// What is doubtful in the settings that were read.
    warnings: Vec<String>,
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
            directory: None,
            streams,
            user: None,
            group: None,
            kills_on_drop: false,
            options,
            warnings: Vec::new(),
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

    /// Sets `argv[0]`, which is otherwise the program as given.
    pub fn arg0(&mut self, name: impl AsRef<OsStr>) -> &mut Self {
        self.arguments[0] = name.as_ref().to_owned();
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

    /// Sets the program's working directory.
    pub fn current_dir(&mut self, directory: impl AsRef<Path>) -> &mut Self {
        self.directory = Some(directory.as_ref().into());
        self
    }

    /// Sets the standard input. For all three streams, a pipe, socket or terminal that is handed over serves only
    /// the next run, so that its other end sees it close.
    pub fn stdin(&mut self, stream: impl Into<Stdio>) -> &mut Self {
        self.streams.set(0, stream.into());
        self
    }

    /// Sets the standard output.
    pub fn stdout(&mut self, stream: impl Into<Stdio>) -> &mut Self {
        self.streams.set(1, stream.into());
        self
    }

    /// Sets the standard error.
    pub fn stderr(&mut self, stream: impl Into<Stdio>) -> &mut Self {
        self.streams.set(2, stream.into());
        self
    }

    /// Sets the user of the variants and of their core.
    pub fn uid(&mut self, user: u32) -> &mut Self {
        self.user = Some(user);
        self
    }

    /// Sets the group of the variants and of their core.
    pub fn gid(&mut self, group: u32) -> &mut Self {
        self.group = Some(group);
        self
    }

    /// Sets whether dropping the [`Child`], or a future that holds it, kills the variants. It does not by default.
    pub fn kill_on_drop(&mut self, kills: bool) -> &mut Self {
        self.kills_on_drop = kills;
        self
    }

    /// The program as given to [`new`](Self::new).
    pub fn get_program(&self) -> &OsStr {
        &self.program
    }

    /// The arguments, without `argv[0]`.
    pub fn get_args(&self) -> impl ExactSizeIterator<Item = &OsStr> {
        self.arguments[1..].iter().map(OsString::as_os_str)
    }

    /// The changes to the environment, in order. `None` removes a variable.
    pub fn get_envs(&self) -> impl ExactSizeIterator<Item = (&OsStr, Option<&OsStr>)> {
        self.variables.iter().map(|(name, value)| (name.as_os_str(), value.as_deref()))
    }

    /// The working directory, if one was set.
    pub fn get_current_dir(&self) -> Option<&Path> {
        self.directory.as_deref()
    }

    /// Starts the variants, which inherit the standard streams unless these are set.
    pub fn spawn(&mut self) -> Result<Child, Error> {
        Child::start(self.launch(INHERITED), self.kills_on_drop)
    }

    /// Runs the program to its end. If a divergence ends it, the status is an exit with 123.
    pub fn status(&mut self) -> Result<ExitStatus, Error> {
        self.spawn()?.wait()
    }

    /// Runs the program to its end with no input, and collects its output.
    pub fn output(&mut self) -> Result<Output, Error> {
        block_on(self.output_async())
    }

    /// As [`spawn`](Self::spawn), which may take as long as reaching a follower does. For any executor.
    pub fn spawn_async(&mut self) -> impl Future<Output = Result<Child, Error>> + Send + use<> {
        self.start_async(INHERITED)
    }

    /// As [`status`](Self::status), for any executor.
    pub fn status_async(&mut self) -> impl Future<Output = Result<ExitStatus, Error>> + Send + use<> {
        let child = self.spawn_async();
        async { child.await?.wait_async().await }
    }

    /// As [`output`](Self::output), for any executor.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), mvx::Error> {
    /// let [first, second] = ["1", "2"].map(|text| mvx::Command::new("echo").arg(text).output_async());
    /// let (first, second) = tokio::try_join!(first, second)?;
    /// assert_eq!([first.stdout, second.stdout].concat(), b"1\n2\n");
    /// # Ok(())
    /// # }
    /// ```
    pub fn output_async(&mut self) -> impl Future<Output = Result<Output, Error>> + Send + use<> {
        let child = self.start_async([Stdio::null, Stdio::piped, Stdio::piped]);
        async { child.await?.wait_with_output_async().await }
    }

    /// Runs the program in this process's place, as `mvx exec` does: passes signals on, stops when it stops, prints
    /// warnings and any divergence, and ends as it ended. Returns only if mvx itself fails.
    ///
    /// For a process with one thread.
    pub fn exec(&mut self) -> Error {
        let Err(error) = crate::proxy::StandIn::start(self.launch(INHERITED)).and_then(crate::proxy::StandIn::serve);
        error
    }

    fn start_async(&mut self, defaults: Defaults) -> impl Future<Output = Result<Child, Error>> + Send + use<> {
        let (launch, kills_on_drop) = (self.launch(defaults), self.kills_on_drop);
        async move { background::run(move || Child::start(launch, kills_on_drop)).await? }
    }

    pub(crate) fn launch(&mut self, defaults: Defaults) -> Launch {
        let (program, arguments, directory) = (self.program.clone(), self.arguments.clone(), self.directory.clone());
        let environment = self.environment().into_iter().map(|entry| entry.join(OsStr::from_bytes(b"="))).collect();
        Launch {
            job: Job { program, arguments, environment, directory, options: self.options.clone(), proxy: None },
            streams: (self.streams.clone(), defaults),
            warnings: self.warnings.iter().cloned().chain(self.options.logging.advice().map(Into::into)).collect(),
            user: self.user,
            group: self.group,
        }
    }

    /// Names and values, in the order in which the program would have inherited them.
    fn environment(&self) -> Vec<[OsString; 2]> {
        let inherited = std::env::vars_os().filter(|_| self.inherits_environment);
        let mut variables: Vec<[OsString; 2]> = inherited.map(Into::into).collect();
        for (name, value) in &self.variables {
            variables.retain(|[other, _]| other != name);
            variables.extend(value.clone().map(|value| [name.clone(), value]));
        }
        variables
    }

    /// The file that would be run, with every link resolved.
    fn find_program(&self) -> Option<PathBuf> {
        let search = self.environment().into_iter().find_map(|[name, value]| (name == "PATH").then_some(value));
        let directory = std::path::absolute(self.directory.as_deref().unwrap_or(Path::new("."))).ok()?;
        which::which_in(&self.program, search.or(Some("/bin:/usr/bin".into())), directory).ok()?.canonicalize().ok()
    }
}
