//! Reports, traces and the diversity of builds.

use crate::Suite;
use anyhow::Result;

pub fn register(_: &mut Suite) -> Result<()> {
    Ok(())
}
