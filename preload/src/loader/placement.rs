//! Gives a follower's program addresses of its own.

use mvx_abi::Call;
use mvx_abi::address_plan::CodePlan;
use mvx_abi::request::Request;
use mvx_ring::pages::Phase;

use crate::check::{CallError, Checker};
use crate::monitor::{self, OrFail};
use crate::syscalls::memory::code::{LOW, PROGRAM};
use crate::syscalls::process::exec;
use crate::syscalls::process::exec_state::{ExecState, Placement};

const MOST_TRIES: u64 = 24;

/// The kernel puts a program anywhere in one range, whatever the variant. So a follower execs its program again, with
/// these `vectors`, until it lies clear of the leader's, in a slot that no other follower takes. If the kernel will not
/// move it, the loader maps it among the libraries.
pub fn place_program(checker: &mut Checker<'_>, before: Placement, vectors: [u64; 2]) -> Result<(), CallError> {
    let (settings, own, mut leaders) = (&checker.process.settings, PROGRAM.get(), before.leaders);
    if before.tries == 0 {
        leaders = checker.share_before(&Call::event(Call::START, 0), [own.start, own.end])?;
        checker.publish();
    }
    let is_clear = own.end <= leaders[0] || leaders[1] <= own.start;
    let has_slot = is_clear && CodePlan::is_own_slot(&own, settings.variant, settings.followers);
    if checker.leads() || !settings.code.moves_libraries() {
        return Ok(());
    } else if own.start < LOW || settings.code.is_own(own.start) || has_slot {
        if settings.may_lead != 0 {
            monitor::notify(Request::CodePlaced);
        }
    } else if before.tries > MOST_TRIES + 1 {
        monitor::notify(Request::CodeMisplaced);
    } else {
        checker.thread.log().status().set(Phase::Loading);
        let mut state = ExecState::new(checker.thread, 0, Call::START, vectors[0]);
        state.placement = Placement { leaders, last: own.start, tries: before.tries + 1 };
        let through_loader = own.start == before.last || before.tries >= MOST_TRIES;
        exec::run_own_program(checker, state, vectors, through_loader).or_fail("move a follower's program");
    }
    Ok(())
}
