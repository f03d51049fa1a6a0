//! The options of a run, and which of them go together.

use std::path::PathBuf;
use std::time::Duration;

use mvx_abi::control::{self, MAX_VARIANTS};
use serde::{Deserialize, Serialize};

use super::{Logging, OnDivergence, Override};
use crate::{Error, ErrorKind};

/// Which calls wait until every follower has agreed to them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Policy {
    /// Every checked call.
    Strict,
    /// Output and critical calls.
    #[default]
    Safe,
    /// Critical calls. Output leaves at once, and is compared afterwards.
    Fast,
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

/// How the threads of one process run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Threads {
    /// One at a time, in the leader's order. Right for any program.
    #[default]
    Serial,
    /// At once, taking locks in the leader's order. Only for programs that share data under pthread locks alone.
    Parallel,
}

/// How the variants' data addresses relate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Layout {
    /// A follower's heap and mappings are the leader's plus a random multiple of 4 GiB.
    #[default]
    Shifted,
    /// The kernel chooses them for each variant.
    Independent,
    /// Heap, mappings and stacks have the same addresses, so a leaked data pointer goes unnoticed.
    SameData,
}

/// The part of the options that every shim obeys.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Rules {
    pub policy: Policy,
    pub threads: Threads,
    pub layout: Layout,
}

impl Rules {
    pub(crate) fn settings(self) -> control::Settings {
        let policy = match self.policy {
            Policy::Strict => control::Policy::Strict,
            Policy::Safe => control::Policy::Safe,
            Policy::Fast => control::Policy::Fast,
        };
        let layout = match self.layout {
            Layout::Shifted => control::Layout::Shifted,
            Layout::Independent => control::Layout::Independent,
            Layout::SameData => control::Layout::SameData,
        };
        let parallel_threads = (self.threads == Threads::Parallel).into();
        control::Settings { policy: policy as u32, layout: layout as u32, parallel_threads, ..Default::default() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Options {
    pub rules: Rules,
    /// Copies of the program, leader included.
    pub copies: Option<usize>,
    /// Other builds of the program, a follower each.
    pub builds: Vec<PathBuf>,
    /// Hosts that run `mvx follow`, a follower each.
    pub followers: Vec<String>,
    pub key: Option<PathBuf>,
    pub transport: Option<Transport>,
    pub timeout: Duration,
    pub report: Option<PathBuf>,
    /// Folders whose files a follower's host may have too.
    pub static_paths: Vec<PathBuf>,
    /// Roots for programs of other architectures, which run under qemu-user.
    pub sysroots: Vec<PathBuf>,
    /// The programs, and folders of programs, that the run may exec. `None` allows any.
    pub exec_allow: Option<Vec<PathBuf>>,
    pub on_divergence: OnDivergence,
    /// How many restarts may follow each other without a run that lasts.
    pub restart_limit: u32,
    /// The folder for a core file of each process that is stopped at a divergence.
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
}

impl Default for Options {
    fn default() -> Self {
        Self {
            rules: Rules::default(),
            copies: None,
            builds: Vec::new(),
            followers: Vec::new(),
            key: None,
            transport: None,
            timeout: Duration::from_secs(10),
            report: None,
            static_paths: Vec::new(),
            sysroots: Vec::new(),
            exec_allow: None,
            on_divergence: OnDivergence::default(),
            restart_limit: 5,
            core_files: None,
            rotate_leader: None,
            share_pages: false,
            metrics: None,
            logging: Logging::default(),
            trace: None,
            overrides: Vec::new(),
        }
    }
}

impl Options {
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
            return Ok(());
        };
        Err(Error::new(ErrorKind::Options, problem))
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
        Err(Error::new(ErrorKind::Options, problem))
    }
}
