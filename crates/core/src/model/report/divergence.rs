//! A divergence and the response to it, as the report holds them and as a person reads them.

use std::fmt::{self, Formatter};

pub use mvx_unwind::{Backtrace, Frame};
use serde::{Deserialize, Serialize};

use crate::model::{printable, variant_name};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum DivergenceKind {
    /// The variants made different calls.
    Call,
    /// They made the same call with different arguments.
    Argument,
    /// One faulted or died, and the others did not.
    Crash,
    /// One stayed away from a call that another had reached.
    Timeout,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Divergence {
    pub kind: DivergenceKind,
    /// What happened, in a sentence.
    pub summary: String,
    /// The leader's call, or else the only one that was made.
    pub syscall: Option<String>,
    pub argument: Option<String>,
    /// The first byte of the argument that differs.
    pub offset: Option<u64>,
    /// The process and thread, by their ids in the leader.
    pub pid: u32,
    pub tid: Option<u32>,
    pub variants: Vec<Witness>,
    /// The calls that led up to it, oldest first.
    pub history: Vec<String>,
    pub hint: Option<String>,
    /// What mvx did about it.
    #[serde(default)]
    pub response: Response,
    /// The program that the leader's process runs, and the name of the thread.
    #[serde(default)]
    pub program: Option<String>,
    #[serde(default)]
    pub thread: Option<String>,
    /// Those that the calls in dispute name.
    #[serde(default)]
    pub descriptors: Vec<Descriptor>,
    /// Where the leader's call sends its bytes, if it sends any.
    #[serde(default)]
    pub destination: Option<Destination>,
    /// The bytes in dispute, if the leader's call sends any.
    #[serde(default)]
    pub output: Option<Output>,
    /// The descriptor that leads there.
    #[serde(skip)]
    pub(crate) written: Option<i32>,
    /// Numbers in the leader's value, at the difference, that may be addresses.
    #[serde(skip)]
    pub(crate) suspects: Vec<u64>,
    /// What one of them has turned out to be.
    #[serde(skip)]
    pub(crate) address: Option<Address>,
    /// What the operator should do first.
    #[serde(default)]
    pub next_step: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Address {
    /// In the program or a library, of this name.
    Image(String),
    Data,
    /// It has the form of one, in memory that is no longer mapped.
    Likely,
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Image(name) => write!(f, "the leader's value is an address in {name}"),
            Self::Data => write!(f, "the leader's value is the address of its own data"),
            Self::Likely => write!(f, "this looks like an address"),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Output {
    pub bytes: Option<u64>,
    /// The peer's address, a path, or what else the descriptor is.
    pub target: Option<String>,
    /// False if the options let it leave before it is compared.
    pub was_withheld: bool,
}

/// Where a descriptor leads. The first that fits holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Destination {
    /// Any socket but a Unix one.
    Network,
    /// A pipe or socket pair that was made in the run, and of which no end has left it.
    Run,
    /// Standard error, a terminal, a file that is open to append, or the socket of syslog or the journal.
    Log,
    /// Any other regular file.
    File,
    Other,
}

impl Destination {
    pub(crate) fn of(target: mvx_abi::relaxation::Target) -> Option<Self> {
        [Self::Network, Self::Run, Self::Log, Self::File, Self::Other].get(usize::from(target.destination)).copied()
    }
}

/// A descriptor of the leader's.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Descriptor {
    pub number: i32,
    /// A path, both ends of a connection, or why that is unknown.
    pub target: String,
}

/// What one variant did.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Witness {
    pub index: usize,
    pub call: String,
    /// Of the argument that differs; of a buffer, a window around the difference.
    pub value: Option<String>,
    #[serde(default)]
    pub backtrace: Backtrace,
    /// Set if the leader had not waited at the call: how many more it had made when its backtrace was taken.
    #[serde(default)]
    pub calls_ahead: Option<u64>,
}

/// What mvx did about a divergence.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Response {
    pub action: Action,
    /// The indices of the variants that the run went on without.
    pub dropped: Vec<usize>,
    /// A divergence numbers the variants by their roles, with the leader as 0. This has each number's index among the
    /// report's variants, which differs after a hand-over.
    pub indices: Vec<usize>,
    /// Why the run was aborted, although the options asked for more.
    pub obstacle: Option<String>,
    /// The paths of the core files that were written.
    pub core_files: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Action {
    /// Every variant was stopped, and the run ended.
    #[default]
    Aborted,
    /// Every variant was stopped, and new ones were started.
    Restarted,
    /// The minority was stopped, and the majority went on.
    Outvoted,
    /// The followers were stopped, and the leader went on unprotected.
    Logged,
    /// The process was killed in every variant, and the others went on checked.
    Contained,
}

/// Lines to follow those of the divergence; none for a plain abort.
impl fmt::Display for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dropped = self.dropped.iter().map(|index| format!("variant {index}")).collect::<Vec<_>>().join(" and ");
        match self.action {
            Action::Aborted => self.obstacle.iter().try_for_each(|obstacle| write!(f, "\n  aborted: {obstacle}"))?,
            Action::Restarted => write!(f, "\n  every variant is started again")?,
            Action::Outvoted => write!(f, "\n  outvoted: the run goes on without {dropped}")?,
            Action::Contained => write!(f, "\n  contained: that process was killed, and the others go on protected")?,
            Action::Logged => write!(f, "\n  the leader goes on alone, and is UNPROTECTED from now on")?,
        }
        self.core_files.iter().try_for_each(|path| write!(f, "\n  core file: {}", printable(path)))
    }
}

fn label(witness: &Witness) -> String {
    format!("{:<12}", variant_name(witness.index).replace("the ", "") + ":")
}

/// Its texts were escaped when they were made.
impl fmt::Display for Divergence {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.write_headline(f)?;
        write!(f, ": variants diverged in process {}", self.pid)?;
        if let Some(tid) = self.tid.filter(|tid| *tid != self.pid) {
            write!(f, ", thread {tid}")?;
        }
        write!(f, "\n  {}", self.summary)?;
        if let Some(program) = &self.program {
            write!(f, "\n  {:<12} {program}", "program:")?;
            self.thread.iter().try_for_each(|thread| write!(f, ", thread \"{thread}\""))?;
        }
        for witness in &self.variants {
            write!(f, "\n  {} {}", label(witness), witness.call)?;
        }
        for descriptor in &self.descriptors {
            write!(f, "\n  {:<12} {}", format!("fd {}:", descriptor.number), descriptor.target)?;
        }
        self.write_values(f)?;
        if !self.history.is_empty() {
            write!(f, "\n  the calls before it:\n    {}", self.history.join("\n    "))?;
        }
        self.variants.iter().try_for_each(|witness| write_backtrace(witness, f))?;
        self.hint.iter().try_for_each(|hint| write!(f, "\n  hint: {hint}"))?;
        write!(f, "{}", self.response)?;
        self.next_step.iter().try_for_each(|step| write!(f, "\n  next step: {step}"))
    }
}

impl Divergence {
    pub(crate) fn new(kind: DivergenceKind, summary: String) -> Self {
        Self {
            kind,
            summary,
            syscall: None,
            argument: None,
            offset: None,
            pid: 0,
            tid: None,
            variants: Vec::new(),
            history: Vec::new(),
            hint: None,
            program: None,
            thread: None,
            descriptors: Vec::new(),
            destination: None,
            output: None,
            written: None,
            address: None,
            next_step: None,
            suspects: Vec::new(),
            response: Default::default(),
        }
    }

    /// The file to which the bytes in dispute go, if it has a path.
    pub(crate) fn file(&self) -> Option<&str> {
        let is_file = matches!(self.destination, Some(Destination::File | Destination::Log));
        let target = self.output.as_ref()?.target.as_deref()?;
        Some(target.trim_end_matches(" (deleted)"))
            .filter(|it| is_file && it.starts_with('/') && !it.starts_with("/dev/"))
    }

    /// Whether both values, around the difference, are printable.
    pub(crate) fn is_in_text(&self) -> bool {
        self.offset.is_some() && self.variants.iter().all(|it| it.value.as_ref().is_some_and(|it| !it.contains("\\x0")))
    }

    /// Says only of what has not happened that it was stopped.
    fn write_headline(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let response = &self.response;
        let leader_goes_on = match response.action {
            Action::Outvoted => response.indices.first().is_none_or(|leader| !response.dropped.contains(leader)),
            action => action == Action::Logged,
        };
        let name = self.program.as_deref().and_then(|path| path.rsplit('/').next()).unwrap_or("the program");
        let Some(Output { bytes, target, was_withheld }) = &self.output else {
            let at = self.syscall.as_ref().map_or(String::new(), |call| format!(" at {call}"));
            return write!(f, "stopped {}{name}{at}", if leader_goes_on { "a follower of " } else { "" });
        };
        let (what, their) = match bytes {
            Some(1) => ("1 byte".into(), "its"),
            Some(count) => (format!("{count} bytes"), "their"),
            None => ("bytes".into(), "their"),
        };
        let verb = if *was_withheld && !leader_goes_on { "stopped" } else { "did not stop" };
        write!(
            f,
            "{verb} {what} on {their} way to {}",
            target.as_deref().unwrap_or("a descriptor that has been closed")
        )
    }

    fn write_values(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Some(argument) = &self.argument else { return Ok(()) };
        write!(f, "\n  {argument}{}:", self.offset.map_or(String::new(), |offset| format!(", around byte {offset}")))?;
        let values: Vec<_> =
            self.variants.iter().filter_map(|witness| Some((witness, witness.value.as_ref()?))).collect();
        for (witness, value) in &values {
            write!(f, "\n    {} {value}", label(witness))?;
        }
        match values[..] {
            [(_, first), (_, second)] if first != second => {
                let common = first.chars().zip(second.chars()).take_while(|(a, b)| a == b).count();
                write!(f, "\n    {:<12} {}^", "", " ".repeat(common))
            }
            _ => Ok(()),
        }
    }
}

fn write_backtrace(witness: &Witness, f: &mut Formatter<'_>) -> fmt::Result {
    let (name, backtrace) = (variant_name(witness.index), &witness.backtrace);
    if backtrace.frames.is_empty() {
        return backtrace.cut_short.iter().try_for_each(|reason| write!(f, "\n  no backtrace of {name}: {reason}"));
    }
    write!(f, "\n  backtrace of {name}")?;
    match witness.calls_ahead {
        None => write!(f, ":")?,
        Some(0) => write!(f, ", which had gone on from that call:")?,
        Some(1) => write!(f, ", which had gone on by 1 call:")?,
        Some(calls) => write!(f, ", which had gone on by {calls} calls:")?,
    }
    for (number, frame) in backtrace.frames.iter().enumerate() {
        write!(f, "\n    #{number:<2} {frame}")?;
    }
    backtrace.cut_short.iter().try_for_each(|reason| write!(f, "\n    ends here: {reason}"))
}
