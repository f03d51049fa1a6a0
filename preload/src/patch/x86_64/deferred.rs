//! The patches that only make calls faster. Most programs that a shell starts end before these would pay.

use super::{libc, redirect};
use crate::arch::Context;
use crate::monitor::OrFail;
use crate::prelude::*;

/// The patches cost about as much as this many trapped calls.
const FIRST_CALLS: u32 = 200;

static CALLS_LEFT: AtomicU32 = AtomicU32::new(FIRST_CALLS);

#[inline]
pub fn is_pending() -> bool {
    CALLS_LEFT.load(Relaxed) != 0
}

/// They cannot wait for a second thread, or for a filter or limit under which the shim cannot patch.
#[inline]
pub fn before_call(context: &mut Context, call: &Call) {
    if is_pending() {
        let is_last_chance = matches!(
            (call.spec.class, call.spec.handler),
            (Class::Critical, Handler::Clone | Handler::Seccomp | Handler::Limit)
        );
        if is_last_chance || CALLS_LEFT.fetch_sub(1, Relaxed) == 1 {
            apply();
            context.follow_patch();
        }
    }
}

#[cold]
pub fn apply() {
    CALLS_LEFT.store(0, Relaxed);
    libc::patch_calls().or_fail("patch libc");
    redirect::restore_clock();
}
