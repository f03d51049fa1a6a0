//! The `sigval` that comes with a timer's or a queued signal. It is often a pointer, so each variant keeps its own.

use linux_raw_sys::general::*;
use mvx_abi::control::RELAYED_CODE;

use crate::arch::signal::SignalInfo;
use crate::prelude::*;
use crate::task::{Key, Process};

/// Swaps the leader's value for this variant's.
pub fn own(process: &Process, info @ SignalInfo { code, sender, value, .. }: SignalInfo) -> SignalInfo {
    let value = match code {
        SI_TIMER => process.values.lock().get(Key::Timer(sender)).unwrap_or(value),
        SI_MESGQ => process.values.lock().get(Key::Queue(value as u32)).unwrap_or(value),
        ..0 => {
            let [token, own] = slot(process, value >> 32);
            if token.load(Acquire) == value >> 32 && value >> 32 != 0 { own.load(Relaxed) } else { value }
        }
        _ => value,
    };
    SignalInfo { value, code: if code == RELAYED_CODE { SI_USER as i32 } else { code }, ..info }
}

/// Keeps the value of a signal that is being queued, and returns the token that stands for it.
pub fn keep(process: &Process, value: u64) -> u64 {
    static SENT: AtomicU32 = AtomicU32::new(0);
    let start = process.pid.load(Relaxed).wrapping_mul(0x9e37_79b1);
    let token = u64::from(start.wrapping_add(SENT.fetch_add(1, Relaxed)) | 1 << 31);
    let [known_token, own] = slot(process, token);
    own.store(value, Relaxed);
    known_token.store(token, Release);
    token
}

fn slot(process: &Process, token: u64) -> &[AtomicU64; 2] {
    &process.variant.signal_values[token as usize % process.variant.signal_values.len()]
}

/// With its sender under the id that the program knows.
pub fn with_known_sender(process: &Process, info: SignalInfo) -> SignalInfo {
    let has_sender = [SI_USER as i32, SI_TKILL, SI_QUEUE].contains(&info.code);
    SignalInfo { sender: if has_sender { process.role.known_pid(info.sender) } else { info.sender }, ..info }
}
