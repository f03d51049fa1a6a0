//! What a program does that gains privileges at its exec. Whoever ran the last program may still have its log mapped,
//! and may have written anything in the state that it left.

use mvx_abi::request::Request;
use mvx_ring::pages::Phase;

use crate::check::{CallError, Checker};
use crate::log::Log;
use crate::monitor::{self, OrFail};
use crate::prelude::*;

/// Moves to a new log, which the core gives to no other process.
#[allow(unsafe_code)]
pub fn leave_old_log(checker: &mut Checker<'_>) -> Result<(), CallError> {
    let (leads, settings) = (checker.leads(), &checker.process.settings);
    let open = |request| {
        let mut reply = monitor::request(request, None).or_fail("open the log of a privileged program");
        Log::map(reply.value, leads, settings, &mut reply).or_fail("map the log of a privileged program")
    };
    let own = leads.then(|| open(Request::OpenLog { is_thread: true }));
    let id = checker.share_before(&Call::event(Call::START, 0), own.as_ref().map_or(0, |log| log.id))?;
    checker.publish();
    checker.thread.log().status().set(Phase::InCall);
    let log = own.unwrap_or_else(|| open(Request::JoinLog { id }));
    log.status().set(Phase::Loading);
    checker.thread.area.log_id.store(id, Relaxed);
    *checker.process.log.lock() = log;
    // SAFETY: start-up keeps no reference to the log.
    unsafe { checker.rebind() };
    Ok(())
}
