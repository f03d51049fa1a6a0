//! The shim's side of the guards: it keeps the program out of the shim's memory, its code out of other variants'
//! addresses, and tells the gate what a follower consents to.

pub mod arena;
pub mod files;
pub mod keys;
mod maps;
pub mod territory;

use mvx_abi::Call;
use mvx_abi::control::Ask;
use mvx_abi::guard::{GatedCall, WITHDRAWN};

use crate::control;
use crate::thread::Thread;

/// In a follower, lets the leader through the gate with this call, once.
pub fn consent(thread: &Thread, call: &Call) {
    if !thread.leads {
        control::tell(Ask::Consent, thread.pages.id, GatedCall::of(call).values(0));
    }
}

/// The leader has given the call up, perhaps before it reached the gate.
pub fn withdraw_consent(thread: &Thread, call: &Call) {
    if !thread.leads {
        control::tell(Ask::Consent, thread.pages.id, GatedCall::of(call).values(WITHDRAWN));
    }
}
