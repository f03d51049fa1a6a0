//! Makes one variant misbehave at a random request while several clients keep the server busy, again and again.
//!
//! `RECOVERY_SEED` chooses other faults and moments, and `RECOVERY_ROUNDS` how many runs each test makes.

use super::rig::{Builds, Client, Fault};
use crate::Suite;
use crate::harness::{Mode, Place, Sandbox};
use anyhow::{Context, Result, anyhow, ensure};
use std::hash::{DefaultHasher, Hash, Hasher};

const CLIENTS: usize = 4;
const REQUESTS: usize = 12;
const FAULTS: [Fault; 5] = [Fault::WrongAnswer, Fault::Crash, Fault::StealInput, Fault::Exit, Fault::LeaveMark];
const STYLES: &[&str] = &["events", "threads", "processes"];

#[derive(Clone, Copy)]
struct Scenario {
    name: &'static str,
    on_divergence: &'static str,
    /// The casts to choose from: see `Builds::start`.
    casts: &'static [&'static str],
    styles: &'static [&'static str],
    action: &'static str,
}

const SCENARIOS: [Scenario; 3] = [
    Scenario { name: "log", on_divergence: "log", casts: &["hr"], styles: STYLES, action: "logged" },
    Scenario { name: "restart", on_divergence: "restart", casts: &["hr", "rh"], styles: STYLES, action: "restarted" },
    Scenario { name: "vote", on_divergence: "vote", casts: &["hrh", "hhr"], styles: STYLES, action: "outvoted" },
];

/// Only a local follower can take over, and only from a single process.
const HAND_OVER: Scenario = Scenario {
    name: "hand_over",
    on_divergence: "vote",
    casts: &["rhh"],
    styles: &["events", "threads"],
    action: "outvoted",
};

pub fn register(suite: &mut Suite) {
    suite.add_once("recovery::shm::inject_hand_over", |sandbox| inject(sandbox, &Place::Shm.mode(), HAND_OVER, 60));
    suite.add_once("recovery::shm::inject_while_rotating", |sandbox| {
        inject(sandbox, &Place::Shm.mode().with(&["--rotate-leader", "2ms"]), HAND_OVER, 30)
    });
    for scenario in SCENARIOS {
        suite.add("recovery", &format!("inject_{}", scenario.name), move |sandbox, place| {
            inject(sandbox, &place.mode(), scenario, if matches!(place, Place::Shm) { 30 } else { 10 })
        });
        suite.add_once(&format!("recovery::quic::inject_{}", scenario.name), move |sandbox| {
            inject(sandbox, &Place::Shm.mode().with(&["--transport", "quic"]), scenario, 3)
        });
    }
}

fn setting(name: &str, default: u64) -> Result<u64> {
    std::env::var(name).map_or(Ok(default), |value| value.parse().with_context(|| name.to_owned()))
}

/// Random choices that follow from a seed.
struct Dice(DefaultHasher);

impl Dice {
    fn new(seed: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        seed.hash(&mut hasher);
        Self(hasher)
    }

    fn below(&mut self, limit: usize) -> usize {
        self.0.write_u8(0);
        self.0.finish() as usize % limit
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

#[derive(Debug)]
struct Plan {
    cast: &'static str,
    style: &'static str,
    fault: Fault,
    client: usize,
    request: usize,
}

fn inject(sandbox: &Sandbox, mode: &Mode, scenario: Scenario, rounds: u64) -> Result<()> {
    let (builds, seed) = (Builds::new(sandbox)?, setting("RECOVERY_SEED", 1)?);
    let mut dice = Dice::new((seed, scenario.name, &mode.prefix()[1..]));
    for round in 0..setting("RECOVERY_ROUNDS", rounds)? {
        let (cast, style, fault) = (dice.pick(scenario.casts), dice.pick(scenario.styles), dice.pick(&FAULTS));
        let plan = Plan { cast, style, fault, client: dice.below(CLIENTS), request: dice.below(REQUESTS) };
        run(sandbox, &builds, mode, scenario, &plan)
            .with_context(|| format!("seed {seed}, round {round}: {plan:?}"))?;
    }
    Ok(())
}

fn run(sandbox: &Sandbox, builds: &Builds, mode: &Mode, scenario: Scenario, plan: &Plan) -> Result<()> {
    let mode = mode.clone().with(&["--on-divergence", scenario.on_divergence]);
    let server = builds.start(sandbox, mode, plan.cast, plan.style)?;
    let (port, restarts) = (server.port, scenario.on_divergence == "restart");
    std::thread::scope(|scope| {
        let clients: [_; CLIENTS] = std::array::from_fn(|index| scope.spawn(move || talk(port, index, plan, restarts)));
        clients.into_iter().try_for_each(|client| client.join().map_err(|_| anyhow!("a client has panicked"))?)
    })?;
    server.connect()?.expect_answer(Fault::None)?;
    let is_reported = || Ok(sandbox.report().is_ok_and(|report| report["divergences"][0].is_object()));
    server.job.wait_until("the report of the divergence", is_reported)?;

    let report = server.stop(sandbox)?;
    std::fs::remove_file(sandbox.aside("report.json"))?;
    let [divergence] = &report["divergences"].as_array().context("no divergences")?[..] else {
        return Err(anyhow!("expected one divergence: {report:#}"));
    };
    let dropped = Vec::from_iter(plan.cast.find('r').filter(|_| !restarts));
    let response = &divergence["response"];
    ensure!(response["action"] == scenario.action && response["dropped"] == serde_json::json!(dropped), "{report:#}");
    ensure!(report["restarts"] == u32::from(restarts), "{report:#}");
    ensure!(report["unprotected"] == (scenario.on_divergence == "log"), "{report:#}");
    ensure!(!sandbox.work().join("mark").exists(), "the rogue has left its mark");
    Ok(())
}

/// Only a restart may break a connection, and even then the listener must take the next.
fn talk(port: u16, index: usize, plan: &Plan, restarts: bool) -> Result<()> {
    let mut client = Client::new(port)?;
    for request in 0..REQUESTS {
        let fault = if (index, request) == (plan.client, plan.request) { plan.fault } else { Fault::None };
        if !client.ask(fault)? {
            ensure!(restarts, "client {index} lost its connection at request {request}");
            client = Client::new(port).context("the listener has closed")?;
        }
    }
    Ok(())
}
