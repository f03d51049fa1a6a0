//! Calls with which the kernel would act on the program's memory after they have returned. Every variant carries them
//! out itself, as ordinary checked calls.
//!
//! `io_submit` makes a `preadv2` or `pwritev2` at once, and puts the event in a ring in the program's own memory.

mod aio_events;
mod aio_requests;
mod aio_ring;
mod steps;
mod vmsplice;

use crate::check::{Checker, Outcome};
use crate::prelude::*;
use steps::{Run, Steps};

#[cold]
pub fn run<'c>(checker: &mut Checker<'c>, call: &Call, run: Run<'_, 'c>) -> Outcome {
    checker.check_and_leave(call, Class::Input)?;
    let (steps, [first, second, third, ..]) = (&mut Steps::new(checker, run), call.arguments);
    match call.spec.number {
        numbers::vmsplice => vmsplice::run(steps, call.arguments),
        numbers::io_setup => aio_ring::set_up(steps, first as u32, second),
        numbers::io_destroy => aio_ring::destroy(steps, first),
        numbers::io_submit => aio_requests::submit(steps, first, second as isize, third),
        numbers::io_cancel => aio_requests::cancel(steps, first, second),
        _ => aio_events::get(steps, call.arguments),
    }
}
