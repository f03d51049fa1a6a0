//! Runs a script of `services/`, which starts a daemon as its package does, loads it, and prints one rate.

use crate::harness::{MVX, Mode, Place, Sandbox, repository, require_root};
use crate::plan::{Monitor, Setup};
use anyhow::{Context, Result, bail};
use std::time::Duration;

const DRIVER: &str = "tests/services/driver.bash";
/// The driver starts `mvx follow` here, since one from outside could not be reached in its network.
const FOLLOWER: &str = "127.0.0.1:7420";

#[derive(Clone, Copy)]
pub struct Scenario {
    pub name: &'static str,
    pub script: &'static str,
    /// Of the rate that the script prints.
    pub unit: &'static str,
}

impl Scenario {
    pub fn rate(self, sandbox: &Sandbox, setup: &Setup, seconds: u64) -> Result<f64> {
        require_root()?;
        let mut launch = sandbox.bare("env").arg(format!("LOAD_SECONDS={seconds}"));
        let mode = match setup.monitor {
            Monitor::None => Mode::Bare,
            Monitor::Mvx => Place::Shm.mode(),
            Monitor::Daemon { transport: "tcp", round_trip: Duration::ZERO } => {
                let key = sandbox.aside("key");
                sandbox.bare(MVX).args(["keygen", &key]).output()?;
                launch = launch.arg(format!("FOLLOWER_KEY={key}"));
                Place::Shm.mode().with(&["--follower", FOLLOWER, "--key", &key])
            }
            Monitor::Strace | Monitor::Daemon { .. } => bail!("the driver has no such setup"),
        };
        let scripts = [repository(DRIVER), repository(&format!("benches/overhead/services/{}", self.script))];
        let launch = launch.arg("bash").args(scripts).args(mode.with(setup.options).prefix());
        let text = launch.lasting(Duration::from_secs(seconds)).output()?;
        text.trim().parse().ok().filter(|rate| *rate > 0.0).with_context(|| format!("not a rate: {text:?}"))
    }
}
