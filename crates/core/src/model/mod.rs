//! The plain data that every layer shares: ids, options, messages to and from the caller, the report and errors.

mod classes;
mod error;
mod escape;
mod ids;
mod job;
mod logging;
mod options;
mod profile;
pub mod report;
mod rules;
mod usage;

pub use classes::{CallClass, Override};
pub(crate) use error::Doing;
pub use error::{Error, ErrorKind};
pub use escape::printable;
pub(crate) use ids::{FIRST_LOG, LogId, Roster, VariantId, variant_name};
pub use job::{Event, Finish, FromCore, Job, Proxy, RelayedSignal, ToCore};
pub use logging::{LogFormat, LogLevel, Logging};
pub use options::{OnDivergence, Options, Transport, Trial};
pub(crate) use profile::fits_any;
pub use profile::{Profile, ProgramOptions, ProgramRules, Start};
pub use rules::{Layout, Policy, Rules, Threads};
pub use usage::Usage;
