//! What the kernel does with each signal, as the program's actions need it.
#![allow(unsafe_code)]

use linux_raw_sys::general::*;
use mvx_state::signals::{ORDINARY, RESERVED, bit, signals_in};

use super::handler::mvx_handle_signal;
use crate::arch::signal::{Action, DEFAULT, IGNORE, NativeAction};
use crate::arch::uaccess::address_of;
use crate::monitor::OrFail;
use crate::prelude::*;
use crate::task::Thread;
use crate::task::signals::SignalActions;
use crate::{arch, sys};

const HARMLESS: u64 =
    bit(SIGCHLD) | bit(SIGCONT) | bit(SIGURG) | bit(SIGWINCH) | bit(SIGTSTP) | bit(SIGTTIN) | bit(SIGTTOU);
/// Their default action ends the process. So does that of the reserved ones, but only at a checked call.
pub const FATAL: u64 = ORDINARY & !HARMLESS;

/// Has the kernel run the shim's handler in the place of any of the program's. Returns the handler before.
fn sigaction(signal: u32, action: Option<&Action>) -> Result<u64, Errno> {
    #[cfg(target_arch = "x86")]
    let (entry, _) = (arch::mvx_signal_entry as *const (), mvx_handle_signal);
    #[cfg(not(target_arch = "x86"))]
    let entry = mvx_handle_signal as *const ();
    let real = |action: &Action| {
        let for_children = action.flags & u64::from(SA_NOCLDSTOP | SA_NOCLDWAIT);
        if !action.is_handler() && RESERVED & bit(signal) == 0 {
            return Action { handler: action.handler, flags: for_children, ..Action::default() }.native();
        }
        // With SA_RESTART the kernel steps back to a call that may be restarted, which shows the handler that it may.
        let flags = u64::from(SA_SIGINFO | SA_ONSTACK | SA_RESTART | SA_RESTORER) | for_children;
        Action { handler: entry as u64, flags, restorer: arch::mvx_signal_return as *const () as u64, mask: !0 }
            .native()
    };
    let (new, mut old) = (action.map(real), NativeAction::default());
    let arguments = [signal.into(), new.as_ref().map_or(0, address_of), &raw mut old as u64, 8];
    // SAFETY: the kernel reads one action and fills the other. The only handler is the shim's.
    unsafe { sys::raw::syscall(numbers::rt_sigaction, arguments) }.map(|_| Action::from_native(old).handler)
}

/// In the leader, makes the kernel treat `signal` as the program's action for it needs.
pub fn install(actions: &SignalActions, signal: u32) {
    let action = actions.of(signal);
    let catches = actions.catches_fatal.load(Relaxed) && action.handler == DEFAULT && FATAL & bit(signal) != 0;
    if catches {
        actions.caught_fatal.fetch_or(bit(signal), SeqCst);
    } else {
        actions.caught_fatal.fetch_and(!bit(signal), SeqCst);
    }
    let _ = sigaction(signal, Some(if catches { &Action::CAUGHT } else { &action }));
}

pub fn set(thread: &Thread, signal: u32, action: Action) {
    thread.process().signals.set(signal, action);
    if thread.leads() {
        install(&thread.process().signals, signal);
    }
}

/// In a former leader, which passes signals on to the present one.
pub fn catch_all() {
    signals_in(ORDINARY).for_each(|signal| _ = sigaction(signal, Some(&Action::CAUGHT)));
}

/// Installs the handler for the reserved signals, and returns which signals the process started with ignored.
pub fn take_over(leads: bool, is_emulated: bool) -> u64 {
    if !leads && is_emulated {
        // Nobody waits for the children that a follower keeps for itself.
        let _ = sigaction(SIGCHLD, Some(&Action { handler: IGNORE, ..Action::default() }));
    }
    let before = |signal: u32| match RESERVED & bit(signal) {
        0 if leads => sigaction(signal, None).unwrap_or(DEFAULT),
        0 => DEFAULT,
        _ => sigaction(signal, Some(&Action::default())).or_fail("install the signal handler"),
    };
    (1..=64).filter(|signal| before(*signal) == IGNORE).map(bit).sum()
}
