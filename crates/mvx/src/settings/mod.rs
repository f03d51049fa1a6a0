//! The options as text. Each is declared once, here, and so is a flag, an `MVX_*` variable and a key of the file.

pub(crate) mod file;
pub mod values;
pub(crate) mod variables;

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::BoolishValueParser;
use clap::{Arg, ArgAction, Args, FromArgMatches};
use mvx_core::model::{Options, Override, ProgramOptions};

use crate::{Layout, LogFormat, LogLevel, OnDivergence, Policy, Threads, Transport};
use values::{LAYOUTS, LOG_FORMATS, LOG_LEVELS, POLICIES, RESPONSES, THREADS, TRANSPORTS, one_of};

const VARIANTS: &str = "Variants";
const CHECKING: &str = "Checking";
const DIVERGENCE: &str = "On a divergence";
const OPERATION: &str = "Reports, logs and metrics";

// What one source says. `None` leaves an option as it is.
#[derive(Args, Clone, Default)]
pub struct Settings {
    /// A TOML file with these options under the same names; flags win
    #[arg(long, value_name = "FILE", env = "MVX_CONFIG")]
    pub(crate) config: Option<PathBuf>,

    /// Copies of PROGRAM on this host, leader included [default: 2; 1 with --variant or --follower]
    #[arg(short = 'n', long, value_name = "N", env = "MVX_VARIANTS", help_heading = VARIANTS)]
    variants: Option<usize>,
    /// Add a follower that runs another build of PROGRAM, with the same arguments
    #[arg(long, value_name = "PATH", env = "MVX_VARIANT", help_heading = VARIANTS)]
    variant: Option<Vec<PathBuf>>,
    /// The root of a --variant of another architecture, which then runs under qemu-user
    #[arg(long, value_name = "DIR", env = "MVX_SYSROOT", help_heading = VARIANTS)]
    sysroot: Option<Vec<PathBuf>>,
    /// Add a follower on a host that runs `mvx follow`
    #[arg(long, value_name = "HOST:PORT", env = "MVX_FOLLOWER", value_delimiter = ',', help_heading = VARIANTS)]
    follower: Option<Vec<String>>,
    /// The secret that both hosts hold, made by `mvx keygen`
    #[arg(long, value_name = "FILE", env = "MVX_KEY", help_heading = VARIANTS)]
    key: Option<PathBuf>,
    /// How records reach followers [default: shm; tcp with --follower]
    #[arg(long, env = "MVX_TRANSPORT", ignore_case = true, value_parser = one_of(TRANSPORTS), help_heading = VARIANTS)]
    transport: Option<Transport>,
    /// A directory or file that followers' hosts may have too; data that matches their copy is not sent
    #[arg(long = "static", value_name = "PATH", env = "MVX_STATIC", help_heading = VARIANTS)]
    static_paths: Option<Vec<PathBuf>>,
    /// How the variants' data addresses relate [default: shifted, unless the program has a profile]
    #[arg(long, env = "MVX_LAYOUT", ignore_case = true, value_parser = one_of(LAYOUTS), help_heading = VARIANTS)]
    layout: Option<Layout>,
    /// Merge equal pages of local variants
    #[arg(long, value_name = "BOOL", env = "MVX_SHARE_PAGES", help_heading = VARIANTS, hide_possible_values = true)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_parser = BoolishValueParser::new())]
    share_pages: Option<bool>,

    /// Which calls wait for agreement: all; output and critical ones; critical ones [default: safe]
    #[arg(long, env = "MVX_POLICY", ignore_case = true, value_parser = one_of(POLICIES), help_heading = CHECKING)]
    policy: Option<Policy>,
    /// Move a call to the class input, output or critical
    #[arg(long, value_name = "CALL=CLASS", env = "MVX_CLASS", value_delimiter = ',', help_heading = CHECKING)]
    #[arg(value_parser = values::class)]
    class: Vec<Override>,
    /// Where a printed address is masked, and is no divergence: logs, none, stdout, or also the files that fit a pattern
    /// [default: logs; none under strict]
    #[arg(long, value_name = "WHERE", env = "MVX_MASK_ADDRESSES", help_heading = CHECKING)]
    mask_addresses: Option<Vec<String>>,

    /// Files for which a write's call, offset and length are compared, but not its bytes
    #[arg(long, value_name = "PATTERN", env = "MVX_UNCHECKED_WRITES", help_heading = CHECKING)]
    unchecked_writes: Option<Vec<String>>,

    /// Apply none of the profiles that `mvx profiles` lists [default: false; true under strict]
    #[arg(long, value_name = "BOOL", env = "MVX_NO_PROFILES", help_heading = CHECKING, hide_possible_values = true)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_parser = BoolishValueParser::new())]
    no_profiles: Option<bool>,

    /// How long one variant may stay away from a call that another has reached [default: 10s]
    #[arg(long, value_name = "DURATION", env = "MVX_TIMEOUT", value_parser = values::duration, help_heading = CHECKING)]
    timeout: Option<Duration>,
    /// One thread of a process at a time; or in parallel, with lock order replayed [default: serial]
    #[arg(long, env = "MVX_THREADS", ignore_case = true, value_parser = one_of(THREADS), help_heading = CHECKING)]
    threads: Option<Threads>,
    /// A program, or a directory of programs, that PROGRAM may exec [default: any]
    #[arg(long, value_name = "PATH", env = "MVX_EXEC_ALLOW", help_heading = CHECKING)]
    exec_allow: Option<Vec<PathBuf>>,

    /// Stop all; stop all and start again; drop the minority; or let the leader go on alone [default: abort]
    #[arg(long, value_name = "ACTION", env = "MVX_ON_DIVERGENCE", help_heading = DIVERGENCE)]
    #[arg(ignore_case = true, value_parser = one_of(RESPONSES))]
    on_divergence: Option<OnDivergence>,
    /// How many restarts may follow each other without a run that lasts [default: 5]
    #[arg(long, value_name = "N", env = "MVX_RESTART_LIMIT", help_heading = DIVERGENCE)]
    restart_limit: Option<u32>,
    /// Keep a core file of each process that is stopped
    #[arg(long, value_name = "DIR", env = "MVX_CORE_FILES", help_heading = DIVERGENCE)]
    core_files: Option<PathBuf>,
    /// Hand the leader's role to a random local variant at about this interval
    #[arg(long, value_name = "DURATION", env = "MVX_ROTATE_LEADER", help_heading = DIVERGENCE)]
    #[arg(value_parser = values::duration)]
    rotate_leader: Option<Duration>,

    /// Write a JSON report when the run ends, and at each divergence
    #[arg(long, value_name = "FILE", env = "MVX_REPORT", help_heading = OPERATION)]
    report: Option<PathBuf>,
    /// Serve Prometheus metrics at /metrics
    #[arg(long, value_name = "HOST:PORT", env = "MVX_METRICS", help_heading = OPERATION)]
    metrics: Option<String>,
    /// Log what mvx itself does to this file, which may be /dev/stderr
    #[arg(long, value_name = "FILE", env = "MVX_LOG_FILE", help_heading = OPERATION)]
    log_file: Option<PathBuf>,
    /// The form of the log's entries [default: text]
    #[arg(long, value_name = "FORMAT", env = "MVX_LOG_FORMAT", help_heading = OPERATION)]
    #[arg(ignore_case = true, value_parser = one_of(LOG_FORMATS))]
    log_format: Option<LogFormat>,
    /// The least severe entries that the log keeps [default: info]
    #[arg(long, value_name = "LEVEL", env = "MVX_LOG_LEVEL", help_heading = OPERATION)]
    #[arg(ignore_case = true, value_parser = one_of(LOG_LEVELS))]
    log_level: Option<LogLevel>,
}

impl Settings {
    /// A list takes the place of an earlier one, but classes add up.
    pub(crate) fn apply(self, options: &mut Options) {
        fn set<T>(option: &mut T, value: Option<impl Into<T>>) {
            value.into_iter().for_each(|value| *option = value.into());
        }
        options.set_for_all_programs(self.program_options());
        set(&mut options.copies, self.variants);
        set(&mut options.builds, self.variant);
        set(&mut options.sysroots, self.sysroot);
        set(&mut options.followers, self.follower);
        set(&mut options.key, self.key);
        set(&mut options.transport, self.transport);
        set(&mut options.static_paths, self.static_paths);
        set(&mut options.no_profiles, self.no_profiles);
        set(&mut options.share_pages, self.share_pages);
        set(&mut options.rules.policy, self.policy);
        options.overrides.extend(self.class);
        set(&mut options.timeout, self.timeout);
        set(&mut options.rules.threads, self.threads);
        set(&mut options.exec_allow, self.exec_allow);
        set(&mut options.on_divergence, self.on_divergence);
        set(&mut options.restart_limit, self.restart_limit);
        set(&mut options.core_files, self.core_files);
        set(&mut options.rotate_leader, self.rotate_leader);
        set(&mut options.report, self.report);
        set(&mut options.metrics, self.metrics);
        set(&mut options.logging.file, self.log_file);
        set(&mut options.logging.format, self.log_format);
        set(&mut options.logging.level, self.log_level);
    }

    fn program_options(&self) -> ProgramOptions {
        let Self { layout, mask_addresses, unchecked_writes, .. } = self.clone();
        ProgramOptions { layout, mask_addresses, unchecked_writes }
    }

    /// Sets one option as its flag would. With no values, a list becomes empty.
    fn take(&mut self, option: &Arg, values: Vec<OsString>) -> Result<(), String> {
        let values: Vec<_> = values.into_iter().map(|value| values::tidy(option, value)).collect();
        let flag = format!("--{}", option.get_long().unwrap_or_default());
        let mut words: Vec<OsString> =
            values.iter().map(|value| [flag.as_ref(), &**value].join(OsStr::new("="))).collect();
        words.extend(values.is_empty().then(|| flag.into()));
        let alone = |option: Arg| if is_list(&option) { option.num_args(0..) } else { option }.env(None);
        let matches = declarations().no_binary_name(true).mut_args(alone).try_get_matches_from(words);
        matches.and_then(|matches| self.update_from_arg_matches(&matches)).map_err(|error| {
            values::problem(option, &values.first().map(|value| value.to_string_lossy()).unwrap_or_default(), &error)
        })
    }

    /// What the core would refuse in any case, found while the line of the file is still known.
    fn check(&self) -> Result<(), String> {
        let mut options = Options::default();
        self.clone().apply(&mut options);
        options.check_ranges().map_err(|error| error.to_string())?;
        options.followers.iter().chain(&options.metrics).try_for_each(|address| values::check_address(address))
    }
}

fn declarations() -> clap::Command {
    Settings::augment_args(clap::Command::new("mvx"))
}

fn is_list(option: &Arg) -> bool {
    matches!(option.get_action(), ArgAction::Append)
}
