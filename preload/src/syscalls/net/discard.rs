//! Receiving with `MSG_TRUNC`. TCP then drops the bytes that it counts, and every variant's buffers stay as they were.

use linux_raw_sys::net::{IPPROTO_TCP, MSG_ERRQUEUE, TCP_ULP};

use crate::check::{Checker, Outcome};
use crate::prelude::*;
use crate::sys;

/// `recvfrom`. The leader's kernel gets no buffer, so nothing of that is logged.
pub fn receive(checker: &mut Checker<'_>, call: &Call) -> Outcome {
    let ([fd, buffer, _, flags, ..], mut ran) = (call.arguments, *call);
    // Only TCP has the option. It names any protocol on top, such as TLS, which ignores the flag.
    let is_plain_tcp = || sys::socket_option::<u8>(fd as i32, IPPROTO_TCP as u32, TCP_ULP) == Ok(0);
    if checker.leads() && flags as u32 & MSG_ERRQUEUE == 0 && is_plain_tcp() {
        (ran.arguments[1], checker.adjustments.compared) = (0, Some((1, buffer)));
    }
    checker.replicate(&ran)
}
