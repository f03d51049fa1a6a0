//! Runs each scenario of `tests/tools`, which puts one of the distribution's programs to work, bare and monitored.

use crate::Suite;
use crate::harness::{discover, repository};
use crate::programs::same_as_bare;
use anyhow::Result;

pub const DRIVER: &str = "tests/tools/driver.bash";

pub fn register(suite: &mut Suite) -> Result<()> {
    for name in discover("tests/tools", ".sh")? {
        let scripts = [repository(DRIVER), repository(&format!("tests/tools/{name}.sh"))];
        suite.add("tools", &name, move |sandbox, place| {
            same_as_bare(sandbox, &place.mode(), 0, |mode| sandbox.bare("bash").args(&scripts).args(mode.prefix()))
        });
    }
    Ok(())
}
