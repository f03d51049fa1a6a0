//! What a run does after a divergence.

use crate::Suite;
use anyhow::Result;

pub fn register(_: &mut Suite) -> Result<()> {
    Ok(())
}
