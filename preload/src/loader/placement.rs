//! Gives a follower's program addresses of its own.

use mvx_abi::Call;
use mvx_abi::address_plan::CodePlan;
use mvx_abi::request::Request;
use mvx_ring::pages::Phase;
use mvx_state::ranges::overlap;

use crate::check::{CallError, Checker};
use crate::mm::near_code::{PROGRAM, with_reach};
use crate::monitor::{self, OrFail};
use crate::syscalls::memory::code::LOW;
use crate::syscalls::process::exec;
use crate::syscalls::process::exec_state::{ExecState, Placement};

const MOST_TRIES: u64 = 24;

/// The kernel puts a program anywhere in one range, whatever the variant. So a follower execs its program again, with
/// these `vectors`, until it lies clear of the leader's, in a slot that no other follower takes. If the kernel will not
/// move it, the loader maps it among the libraries.
pub fn place_program(checker: &mut Checker<'_>, last: ExecState, vectors: [u64; 2]) -> Result<(), CallError> {
    let before = last.placement;
    let (settings, own, mut leaders) = (&checker.process.settings, PROGRAM.get(), before.leaders);
    if before.tries == 0 {
        leaders = checker.share_before(&Call::event(Call::START, 0), [own.start, own.end])?;
        checker.publish();
    }
    let is_clear = !overlap(&with_reach(&own), &with_reach(&(leaders[0]..leaders[1])));
    // One follower needs no slot, as no other could be in its way.
    let has_slot = is_clear
        && (settings.followers == 1 || CodePlan::is_own_slot(&with_reach(&own), settings.variant, settings.followers));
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
        let mut state =
            ExecState { reloads: last.reloads, ..ExecState::new(checker.thread, 0, Call::START, vectors[0]) };
        state.placement = Placement { leaders, last: own.start, tries: before.tries + 1 };
        let through_loader = own.start == before.last || before.tries >= MOST_TRIES;
        exec::run_own_program(checker, state, vectors, through_loader).or_fail("move a follower's program");
    }
    Ok(())
}
