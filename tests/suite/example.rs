//! Keeps `examples/leaky-server` true to its word.

use crate::Suite;
use crate::harness::{MVX, Mode, Place, Sandbox, repository};
use crate::service::free_port;
use anyhow::{Context, Result, ensure};

pub fn register(suite: &mut Suite) {
    suite.add("example", "leaky_server", leaky_server);
}

fn leaky_server(sandbox: &Sandbox, place: Place) -> Result<()> {
    let launch = sandbox.bare("env").args([format!("MVX={MVX}"), format!("PORT={}", free_port()?)]);
    let options = match place.mode() {
        Mode::Monitored(options) => options,
        Mode::Bare => Vec::new(),
    };
    let text = launch.arg(repository("examples/leaky-server/demo")).args(options).output()?;
    let (bare, monitored) = text.split_once("== under mvx").with_context(|| format!("the demo printed:\n{text}"))?;
    ensure!(bare.contains("echoed: hello") && bare.contains("leaked address: 0x"), "bare:\n{bare}");
    let caught = ["echoed: hello", "nothing leaked", "exit status: 123"].iter().all(|line| monitored.contains(line));
    ensure!(caught, "monitored:\n{monitored}");
    Ok(())
}
