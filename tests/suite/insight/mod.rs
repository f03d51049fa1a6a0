//! Reports, traces and the diversity of builds.

mod diversity;
mod reports;
mod streams;
mod trace;

use crate::Suite;
use anyhow::Result;

pub fn register(suite: &mut Suite) -> Result<()> {
    diversity::register(suite);
    reports::register(suite);
    streams::register(suite);
    trace::register(suite);
    Ok(())
}
