//! The socket options that can be held: those that a server sets for each connection, with values that cannot fail.

use linux_raw_sys::net::*;
use mvx_abi::Call;
use mvx_abi::generated::numbers;

use super::queue::Action;
use crate::memory::ProgramMemory;

const SOL_TCP: u32 = IPPROTO_TCP as u32;
const SOL_IP: u32 = IPPROTO_IP as u32;

/// What `call` is to do from the queue, if it sets such an option. None of them changes how much a socket takes, or
/// what a read gives, so later sends can be held and reads can go ahead.
pub fn action(call: &Call) -> Option<Action> {
    let [_, level, name, _, length, _] = call.arguments.map(|argument| argument as u32);
    let value: i32 = (call.spec.number == numbers::setsockopt).then(|| ProgramMemory.get(call.arguments[3]).ok())??;
    // The ranges are those of `do_tcp_setsockopt`.
    let cannot_fail = match (level, name, length) {
        (SOL_SOCKET, SO_KEEPALIVE | SO_RCVBUF, 4) | (SOL_SOCKET, SO_LINGER, 8) | (SOL_IP, IP_TOS, 4) => true,
        (SOL_TCP, TCP_NODELAY | TCP_CORK | TCP_QUICKACK, 4) => true,
        (SOL_TCP, TCP_KEEPIDLE | TCP_KEEPINTVL, 4) => (1..=32767).contains(&value),
        (SOL_TCP, TCP_KEEPCNT, 4) => (1..=127).contains(&value),
        (SOL_TCP, TCP_USER_TIMEOUT, 4) => value >= 0,
        _ => false,
    };
    cannot_fail.then_some(Action::SetOption { level, name })
}
