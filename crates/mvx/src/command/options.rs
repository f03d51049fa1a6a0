//! A method for each option of `mvx exec`.

use std::path::Path;
use std::time::Duration;

use mvx_core::model::{Override, ProgramOptions};

use crate::settings::{self, Settings};
use crate::{CallClass, Command, Error, Layout, LogFormat, LogLevel, OnDivergence, Policy, Threads, Transport};

impl Command {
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

    /// Adds a program, or a directory of programs, that the run may exec, and forbids all that are not added.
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

    /// Adds a directory or file that the followers' hosts may have too. Data that matches their copy is not sent.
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

    /// Sets how the variants' data addresses relate, in every program and whatever its profile.
    pub fn layout(&mut self, layout: Layout) -> &mut Self {
        self.options.set_for_all_programs(ProgramOptions { layout: Some(layout), ..Default::default() });
        self
    }

    /// Adds a place where a printed address is masked, and is no divergence: `logs`, `stdout`, or a pattern for files.
    /// `none` masks nothing.
    pub fn mask_addresses(&mut self, place: impl Into<String>) -> &mut Self {
        let places = self.options.program.mask_addresses.take().into_iter().flatten().chain([place.into()]);
        self.options
            .set_for_all_programs(ProgramOptions { mask_addresses: Some(places.collect()), ..Default::default() });
        self
    }

    /// Adds a pattern for files for which a write's call, offset and length are compared, but not its bytes.
    pub fn unchecked_writes(&mut self, pattern: impl Into<String>) -> &mut Self {
        let all = self.options.program.unchecked_writes.take().into_iter().flatten().chain([pattern.into()]);
        self.options
            .set_for_all_programs(ProgramOptions { unchecked_writes: Some(all.collect()), ..Default::default() });
        self
    }

    /// Sets whether the built-in profiles are left out, which they otherwise are only under [`Policy::Strict`].
    pub fn no_profiles(&mut self, is_on: bool) -> &mut Self {
        self.options.no_profiles = Some(is_on);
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

    /// Sets what happens when the variants diverge.
    pub fn on_divergence(&mut self, response: OnDivergence) -> &mut Self {
        self.options.on_divergence = response;
        self
    }

    /// Sets how many restarts may follow each other without a run that lasts: 5.
    pub fn restart_limit(&mut self, restarts: u32) -> &mut Self {
        self.options.restart_limit = restarts;
        self
    }

    /// Keeps in `directory` a core file of each process that is stopped at a divergence.
    pub fn core_files(&mut self, directory: impl AsRef<Path>) -> &mut Self {
        self.options.core_files = Some(directory.as_ref().into());
        self
    }

    /// Hands the leader's role to a random local variant at about this interval.
    pub fn rotate_leader(&mut self, interval: Duration) -> &mut Self {
        self.options.rotate_leader = Some(interval);
        self
    }

    /// Sets whether the kernel may merge equal pages of local variants.
    pub fn share_pages(&mut self, is_on: bool) -> &mut Self {
        self.options.share_pages = is_on;
        self
    }

    /// Moves a call, named as in `mvx syscalls`, to another class.
    pub fn class(&mut self, call: impl Into<String>, class: CallClass) -> &mut Self {
        self.options.overrides.push(Override { call: call.into(), class });
        self
    }

    /// Serves Prometheus metrics at `http://HOST:PORT/metrics`.
    pub fn metrics(&mut self, address: impl Into<String>) -> &mut Self {
        self.options.metrics = Some(address.into());
        self
    }

    /// Logs what mvx itself does to `file`.
    pub fn log_file(&mut self, file: impl AsRef<Path>) -> &mut Self {
        self.options.logging.file = Some(file.as_ref().into());
        self
    }

    /// Sets the form of the log's entries.
    pub fn log_format(&mut self, format: LogFormat) -> &mut Self {
        self.options.logging.format = format;
        self
    }

    /// Sets the least weighty entries that the log keeps.
    pub fn log_level(&mut self, level: LogLevel) -> &mut Self {
        self.options.logging.level = level;
        self
    }

    /// Writes a line for each of the leader's calls to `file`, which may be `/dev/stderr`.
    pub fn trace(&mut self, file: impl AsRef<Path>) -> &mut Self {
        self.options.trace = Some(file.as_ref().into());
        self
    }

    /// As `mvx trial`: protects nothing, and lists every difference in the report. `config` gets the profiles that
    /// would cure them. Call it after all other options.
    pub fn trial(&mut self, config: Option<&Path>) -> &mut Self {
        self.options.make_trial(mvx_core::model::Trial { config: config.map(Into::into) });
        self
    }

    /// Sets the options that a configuration file has for this program. Later calls win over it.
    pub fn config(&mut self, file: impl AsRef<Path>) -> Result<&mut Self, Error> {
        let file = settings::file::read(file.as_ref(), &self.program, self.find_program().as_deref())?;
        file.layers.into_iter().for_each(|layer| layer.apply(&mut self.options));
        self.options.sections.extend(file.profiles);
        Ok(self)
    }

    /// Sets the options in this process's `MVX_*` variables, over those of the file that `MVX_CONFIG` names.
    pub fn config_from_env(&mut self) -> Result<&mut Self, Error> {
        self.flags(Settings::default())
    }

    /// As `config_from_env`, under the flags of a command line.
    #[doc(hidden)]
    pub fn flags(&mut self, flags: Settings) -> Result<&mut Self, Error> {
        let variables = settings::variables::read()?;
        self.warnings = settings::variables::misspelt();
        if let Some(file) = flags.config.as_ref().or(variables.config.as_ref()) {
            self.config(file)?;
        }
        variables.apply(&mut self.options);
        flags.apply(&mut self.options);
        Ok(self)
    }
}
