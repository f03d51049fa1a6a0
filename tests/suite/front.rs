//! The ways in: library, preload, configuration and services.

use crate::Suite;
use anyhow::Result;

pub fn register(_: &mut Suite) -> Result<()> {
    Ok(())
}
