//! A pointer that goes through a pipe or socket pair of the run comes back as each variant's own.

use super::{build, is_listed, modes};
use crate::Suite;
use crate::harness::{Place, Sandbox, Status};
use anyhow::{Result, ensure};

const CASES: [&str; 6] = ["cut_reads", "messages", "large", "many_writers", "relayed", "abandoned"];

pub fn register(suite: &mut Suite) {
    for case in CASES {
        suite.add("addresses", &format!("own_bytes_{case}"), move |sandbox, place| {
            let program = build(sandbox, "channels")?;
            let others = [["--policy", "fast"], ["--threads", "parallel"], ["--mask-addresses", "none"]];
            let all = modes(place).into_iter().chain(others.map(|options| place.mode().with(&options)));
            // Behind a link each dispute takes three round trips, and the further options change nothing there.
            for mode in all.take(if matches!(place, Place::Shm) { usize::MAX } else { 2 }) {
                sandbox.under(&sandbox.reporting(mode), &program).arg(case).output()?;
                ensure!(is_listed(sandbox, &["each variant got its own"])?, "the report does not list it");
            }
            let strict = sandbox.under(&place.mode().with(&["--policy", "strict"]), &program).arg(case).run()?;
            strict.expect(Status::Exited(123))
        });
    }
    suite.add_once("addresses::across_hand_overs", across_hand_overs);
}

fn across_hand_overs(sandbox: &Sandbox) -> Result<()> {
    let options = ["--variants", "3", "--rotate-leader", "1ms"];
    let mode = sandbox.reporting(Place::Shm.mode()).with(&options);
    let mut job = sandbox.under(&mode, &build(sandbox, "channels")?).arg("lasting").spawn()?;
    job.wait_until("many lines", || Ok(job.stderr().lines().count() > 300))?;
    job.close_input();
    job.wait()?.expect(Status::Exited(0))?;
    let report = sandbox.expect_agreement("exited")?;
    ensure!(report["hand_overs"].as_u64() > Some(0) && report["masked"].as_u64() > Some(300), "{report:#}");
    Ok(())
}
