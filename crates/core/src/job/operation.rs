//! The options that an operator sets: what a divergence leads to, logs, and exceptions to the call table.

use std::path::PathBuf;

use mvx_abi::Class;
use mvx_abi::control::Settings;
use mvx_abi::table::{Spec, TABLE};
use serde::{Deserialize, Serialize};

use super::{Layout, Options, Policy, Threads, Transport};
use crate::{Error, ErrorKind};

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
}

/// How each entry of the log is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LogFormat {
    /// A line of text.
    #[default]
    Text,
    /// A line with one JSON object.
    Json,
}

/// The least weighty entries that the log keeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LogLevel {
    /// Divergences and failures.
    Error,
    /// Also warnings, and lost protection.
    Warn,
    /// Also starts, restarts and ends.
    #[default]
    Info,
    /// Also each process, and each change of leader.
    Debug,
}

/// The log of what mvx itself does. Without a file there is none.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Logging {
    pub file: Option<PathBuf>,
    pub format: LogFormat,
    pub level: LogLevel,
}

impl Logging {
    /// What to change, if these settings have no effect.
    pub fn advice(&self) -> Option<&'static str> {
        let is_set = (self.format, self.level) != Default::default();
        (is_set && self.file.is_none())
            .then_some("there is no log for --log-format or --log-level; add --log-file, which may be /dev/stderr")
    }
}

/// A class that a call can be moved to. It decides under which policies the call waits for agreement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CallClass {
    /// Waits under `strict`.
    Input,
    /// Waits under `strict` and `safe`.
    Output,
    /// Always waits.
    Critical,
}

impl CallClass {
    fn of(spec: &Spec) -> Option<Self> {
        match spec.class {
            Class::Input => Some(Self::Input),
            Class::Output => Some(Self::Output),
            Class::Critical => Some(Self::Critical),
            Class::Local | Class::Refused => None,
        }
    }

    fn in_table(self) -> Class {
        match self {
            Self::Input => Class::Input,
            Self::Output => Class::Output,
            Self::Critical => Class::Critical,
        }
    }
}

/// Moves every checked form of a call to another class.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Override {
    /// As `mvx syscalls` lists it.
    pub call: String,
    pub class: CallClass,
}

impl Override {
    /// The classes of the call's checked lines.
    fn usual_classes(&self) -> impl Iterator<Item = CallClass> {
        TABLE.iter().filter(|spec| spec.name == self.call).filter_map(CallClass::of)
    }

    pub fn check(&self) -> Result<(), Error> {
        let problem = if !TABLE.iter().any(|spec| spec.name == self.call) {
            "there is no such call; `mvx syscalls` lists them"
        } else if self.usual_classes().next().is_none() {
            "it is local or refused, and only a checked call can change its class"
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::Options, format_args!("cannot override `{}`: {problem}", self.call)))
    }
}

impl Options {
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
        let mut settings = Settings { may_lead: self.may_hand_over().into(), ..self.rules.settings() };
        for (line, spec) in TABLE.iter().enumerate() {
            self.class_of(spec).into_iter().for_each(|class| settings.set_class(line, class.in_table()));
        }
        settings
    }

    /// Each option in force that checks less than the defaults do.
    pub fn relaxations(&self) -> Vec<String> {
        let rules = self.rules;
        let fixed = [
            (self.variants() == 1, "variants = 1: no follower checks the leader"),
            (rules.policy == Policy::Fast, "policy = fast: output leaves before it is compared"),
            (rules.layout == Layout::SameData, "layout = same-data: a leaked or forged data pointer goes unnoticed"),
            (rules.threads == Threads::Parallel, "threads = parallel: only the order of pthread locks is replayed"),
            (self.on_divergence == OnDivergence::Log, "on-divergence = log: a leader that diverges goes on"),
            (
                self.may_hand_over(),
                "hand-over: local followers may lead, so they have the leader's gate and no sandbox",
            ),
            (self.share_pages, "share-pages: the time of a write shows whether another process holds the same page"),
        ];
        let fixed = fixed.into_iter().filter(|(holds, _)| *holds).map(|(_, text)| text.to_owned());
        let statics = self
            .static_paths
            .iter()
            .map(|path| format!("static = {}: other hosts read their own copy where its hash matches", path.display()));
        let lowered = self.overrides.iter().enumerate().filter_map(|(position, this)| {
            let is_last = self.overrides[position + 1..].iter().all(|later| later.call != this.call);
            let usual = this.usual_classes().max().filter(|usual| is_last && *usual > this.class)?;
            Some(format!(
                "{} is checked as {}, not as {}",
                this.call,
                this.class.in_table().name(),
                usual.in_table().name()
            ))
        });
        fixed.chain(statics).chain(lowered).collect()
    }
}
