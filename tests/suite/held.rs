//! Held output, and its hazards.

use crate::Suite;
use anyhow::Result;

pub fn register(_: &mut Suite) -> Result<()> {
    Ok(())
}
