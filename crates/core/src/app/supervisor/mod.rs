//! The supervisor: the core of the leader's host, which runs a job from its start to its report.

mod caller;
mod cluster;
mod core_file;
mod exec;
mod handover;
mod job;
mod launch;
mod logging;
mod metrics;
mod observe;
mod recovery;
mod report_file;
mod reporter;
mod run;
mod sharing;

pub use job::serve;
