//! The options of a run, and which of them go together.

use std::path::PathBuf;
use std::time::Duration;

use mvx_abi::control::{MAX_VARIANTS, Settings};
use mvx_abi::table::{Spec, TABLE};
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::{CallClass, Error, Logging, Override, Policy, Profile, ProgramOptions, Rules, Threads};

/// What mvx does when the variants diverge.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OnDivergence {
    /// Stop every variant.
    #[default]
    Abort,
    /// Stop every variant, and start new ones.
    Restart,
    /// Stop the minority, and let the majority go on. A tie aborts.
    Vote,
    /// Stop the followers, and let the leader go on unprotected.
    Log,
    /// Kill the process that diverged, in every variant, and go on checking the others.
    Contain,
}

/// The options of `mvx trial`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trial {
    /// The file that gets the suggested profiles.
    pub config: Option<PathBuf>,
}

/// How records reach followers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Transport {
    /// Followers read the leader's log directly.
    Shm,
    /// TLS 1.3 over TCP.
    Tcp,
    /// QUIC.
    Quic,
    /// RDMA verbs, with the cargo feature `rdma`.
    Rdma,
}

impl Transport {
    pub(crate) fn over_network(self) -> Option<mvx_link::Transport> {
        match self {
            Self::Shm => None,
            Self::Tcp => Some(mvx_link::Transport::Tcp),
            Self::Quic => Some(mvx_link::Transport::Quic),
            Self::Rdma => Some(mvx_link::Transport::Rdma),
        }
    }
}

#[derive(Clone, Debug, SmartDefault, Serialize, Deserialize)]
pub struct Options {
    pub rules: Rules,
    /// For every program of the run, unless one of `sections` says otherwise.
    pub program: ProgramOptions,
    /// The user's own profiles. Of two for one program, the later holds.
    pub sections: Vec<Profile>,
    /// `None` leaves it to the policy.
    pub no_profiles: Option<bool>,
    /// Copies of the program, leader included.
    pub copies: Option<usize>,
    /// Other builds of the program, a follower each.
    pub builds: Vec<PathBuf>,
    /// Hosts that run `mvx follow`, a follower each.
    pub followers: Vec<String>,
    pub key: Option<PathBuf>,
    pub transport: Option<Transport>,
    #[default(Duration::from_secs(10))]
    pub timeout: Duration,
    pub report: Option<PathBuf>,
    /// Directories whose files a follower's host may have too.
    pub static_paths: Vec<PathBuf>,
    /// Roots for programs of other architectures, which run under qemu-user.
    pub sysroots: Vec<PathBuf>,
    /// The programs, and directories of programs, that the run may exec. `None` allows any.
    pub exec_allow: Option<Vec<PathBuf>>,
    pub on_divergence: OnDivergence,
    /// How many restarts may follow each other without a run that lasts.
    #[default(5)]
    pub restart_limit: u32,
    /// The directory for a core file of each process that is stopped at a divergence.
    pub core_files: Option<PathBuf>,
    /// About how often the leader's role passes to a random local follower.
    pub rotate_leader: Option<Duration>,
    /// Lets the kernel merge equal pages of local variants.
    pub share_pages: bool,
    /// `HOST:PORT` at which Prometheus metrics are served.
    pub metrics: Option<String>,
    pub logging: Logging,
    /// The file that gets a line for each of the leader's calls.
    pub trace: Option<PathBuf>,
    /// Calls whose class is not the table's. Of two for one call, the later holds.
    pub overrides: Vec<Override>,
    pub trial: Option<Trial>,
}

impl Options {
    /// Sets what `options` set for every program, over any section from before.
    pub fn set_for_all_programs(&mut self, options: ProgramOptions) {
        self.sections.iter_mut().for_each(|section| section.options.yield_to(&options));
        self.program.replace_with(options);
    }

    /// Adds the control follower, which shows whether `same-data` would cure a difference.
    pub fn make_trial(&mut self, trial: Trial) {
        if self.variants() < MAX_VARIANTS {
            (self.rules.control, self.copies) = (self.copies() as u8, Some(self.copies() + 1));
        }
        (self.trial, self.on_divergence, self.rotate_leader) = (Some(trial), OnDivergence::Log, None);
    }

    /// Whether the leader's call of this name has no effect before every follower has agreed to it.
    pub(crate) fn withholds(&self, call: &str) -> bool {
        let class = self.overrides.iter().rfind(|it| it.call == call).map_or(CallClass::Output, |it| it.class);
        match self.rules.policy {
            Policy::Strict => true,
            Policy::Safe => class >= CallClass::Output,
            Policy::Fast => class == CallClass::Critical,
        }
    }

    pub(crate) fn copies(&self) -> usize {
        self.copies.unwrap_or(if self.builds.is_empty() && self.followers.is_empty() { 2 } else { 1 })
    }

    pub(crate) fn transport(&self) -> Transport {
        self.transport.unwrap_or(if self.followers.is_empty() { Transport::Shm } else { Transport::Tcp })
    }

    /// Leader included.
    pub(crate) fn variants(&self) -> usize {
        self.copies().saturating_add(self.builds.len() + self.followers.len())
    }

    /// Refuses a value that no other option could make right.
    pub fn check_ranges(&self) -> Result<(), Error> {
        let problem = if self.copies() == 0 {
            "--variants must be at least 1, the leader".into()
        } else if self.copies() > MAX_VARIANTS {
            format!("--variants may be at most {MAX_VARIANTS}")
        } else if self.timeout.is_zero() {
            "--timeout must be longer than zero".into()
        } else if self.rotate_leader.is_some_and(|mean| mean < Duration::from_millis(1)) {
            "--rotate-leader must be at least 1ms; try 50ms".into()
        } else {
            return self.program.check();
        };
        Err(Error::options(problem))
    }

    pub fn check(&self) -> Result<(), Error> {
        self.check_ranges()?;
        let problem = if self.variants() > MAX_VARIANTS {
            format!("--variants, --variant and --follower may add up to at most {MAX_VARIANTS}")
        } else if !self.followers.is_empty() && self.key.is_none() {
            "a follower on another host needs --key; make one with `mvx keygen`".into()
        } else if !self.followers.is_empty() && self.transport() == Transport::Shm {
            "shared memory does not reach another host; use --transport tcp, quic or rdma".into()
        } else if self.on_divergence == OnDivergence::Vote && self.variants() < 3 {
            format!("--on-divergence vote needs at least 3 variants, not {}; use --variants 3", self.variants())
        } else if let Some(obstacle) = self.rotate_leader.and(self.obstacle_to_hand_over()) {
            format!("--rotate-leader cannot work here: {obstacle}")
        } else {
            return self.overrides.iter().try_for_each(Override::check);
        };
        Err(Error::options(problem))
    }

    /// The class that the options give to a line of the table, if they name it.
    pub fn class_of(&self, spec: &Spec) -> Option<CallClass> {
        let last = self.overrides.iter().rfind(|other| other.call == spec.name)?;
        CallClass::of(spec).and(Some(last.class))
    }

    fn local_followers(&self) -> usize {
        let has_own_peers = self.followers.is_empty() && self.transport() != Transport::Shm;
        if has_own_peers { 0 } else { self.variants().saturating_sub(self.followers.len() + 1) }
    }

    /// Why no follower can become the leader, and what to change.
    pub(crate) fn obstacle_to_hand_over(&self) -> Option<&'static str> {
        let obstacles = [
            (self.local_followers() == 0, "no follower is local; use --variants 2 or more, over --transport shm"),
            (self.rules.threads == Threads::Parallel, "parallel threads cannot be paused; use --threads serial"),
            (!self.sysroots.is_empty(), "an emulated variant cannot lead; leave out --sysroot"),
            (self.trace.is_some(), "a trace follows only one leader; use `mvx exec`"),
            (cfg!(target_pointer_width = "32"), "that takes a 64-bit host"),
        ];
        obstacles.into_iter().find_map(|(holds, obstacle)| holds.then_some(obstacle))
    }

    /// Whether a follower may become the leader. The majority that outvotes one has at least two.
    pub(crate) fn may_hand_over(&self) -> bool {
        let may_outvote = self.on_divergence == OnDivergence::Vote && self.local_followers() >= 2;
        (may_outvote || self.rotate_leader.is_some()) && self.obstacle_to_hand_over().is_none()
    }

    /// For the shims on the leader's host.
    pub(crate) fn settings(&self) -> Settings {
        let (may_lead, votes) = (self.may_hand_over(), self.on_divergence == OnDivergence::Vote);
        let mut settings =
            Settings { may_lead: may_lead.into(), may_outvote: (may_lead && votes).into(), ..self.rules.settings() };
        for (line, spec) in TABLE.iter().enumerate() {
            self.class_of(spec).into_iter().for_each(|class| settings.set_class(line, class.in_table()));
        }
        settings
    }

    /// Each option in force that checks less than the defaults do.
    pub fn relaxations(&self) -> Vec<String> {
        let (rules, may_lead) = (self.rules, self.may_hand_over());
        let fixed = [
            (self.variants() == 1, "variants = 1: no follower checks the leader"),
            (rules.policy == Policy::Fast, "policy = fast: output leaves before it is compared"),
            (rules.threads == Threads::Parallel, "threads = parallel: only the order of pthread locks is replayed"),
            (self.on_divergence == OnDivergence::Log, "on-divergence = log: a leader that diverges goes on"),
            (may_lead, "hand-over: local followers may lead, so they have the leader's gate and no sandbox"),
            (self.share_pages, "share-pages: the time of a write shows whether another process holds the same page"),
        ];
        let fixed = fixed.into_iter().filter(|(holds, _)| *holds).map(|(_, text)| text.to_owned());
        let statics = self.static_paths.iter().map(|path| path.display());
        let statics =
            statics.map(|path| format!("static = {path}: other hosts read their own copy where its hash matches"));
        let lowered = self.overrides.iter().enumerate().filter_map(|(position, this)| {
            let is_last = self.overrides[position + 1..].iter().all(|later| later.call != this.call);
            let usual = this.usual_classes().max().filter(|usual| is_last && *usual > this.class)?;
            let (class, usual) = (this.class.in_table().name(), usual.in_table().name());
            Some(format!("{} is checked as {class}, not as {usual}", this.call))
        });
        fixed.chain(self.program.relaxations(rules.policy)).chain(statics).chain(lowered).collect()
    }
}
