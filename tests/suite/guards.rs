//! The guards around the monitor itself.

use crate::Suite;
use anyhow::Result;

pub fn register(_: &mut Suite) -> Result<()> {
    Ok(())
}
