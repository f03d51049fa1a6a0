//! The shim's side of the guards: it keeps the program out of the shim's memory, its code out of other variants'
//! addresses, and tells the gate what a follower consents to.

pub mod arena;
pub mod files;
pub mod keys;
mod maps;
pub mod territory;

use mvx_abi::Call;
use mvx_abi::gate::GatedCall;
use mvx_abi::request::Request;

use crate::control;
use crate::thread::Thread;

/// In a follower, lets the leader through the gate with this call, once.
pub fn consent(thread: &Thread, call: &Call) {
    if !thread.leads {
        control::tell(Request::Approve { call: GatedCall::of(call) }, thread.pages.id);
    }
}

/// The leader has given the call up, perhaps before it reached the gate.
pub fn withdraw_consent(thread: &Thread, call: &Call) {
    if !thread.leads {
        control::tell(Request::WithdrawApproval { call: GatedCall::of(call) }, thread.pages.id);
    }
}
