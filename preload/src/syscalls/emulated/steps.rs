//! Makes the checked calls that stand for one call of the program's.

use mvx_abi::arch::Number;
use mvx_abi::canonical::{BAD_POINTER, written_through};

use crate::arch::uaccess::{get_user, is_shims};
use crate::check::{CallError, Checker, Outcome};
use crate::prelude::*;

/// Gives a call to its handler.
pub type Run<'r, 'c> = &'r mut dyn FnMut(&mut Checker<'c>, &mut Call) -> Outcome;

pub struct Steps<'s, 'c> {
    pub checker: &'s mut Checker<'c>,
    run: Run<'s, 'c>,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Poll {
    pub fd: i32,
    pub events: u16,
    pub found: u16,
}

/// A pointer that the program has put into a struct must not lead into the shim's memory either.
pub fn outside_shim(address: u64) -> u64 {
    if is_shims(address) { BAD_POINTER } else { address }
}

impl<'s, 'c> Steps<'s, 'c> {
    pub fn new(checker: &'s mut Checker<'c>, run: Run<'s, 'c>) -> Self {
        Self { checker, run }
    }

    /// The record stays open, so that the last step's can take the signals that are due.
    pub fn make(&mut self, number: Number, arguments: &[u64]) -> Outcome {
        let mut call = Call::modern(number, core::array::from_fn(|at| arguments.get(at).copied().unwrap_or(0)));
        for position in positions(call.spec.indirect) {
            if written_through(&self.checker.memory(), &call, position, is_shims) {
                call.arguments[position] = BAD_POINTER;
            }
        }
        if self.checker.is_open {
            self.checker.end_record();
        }
        match (self.run)(self.checker, &mut call) {
            Err(CallError::Errno(Errno(number))) => Ok(error(number)),
            outcome => outcome,
        }
    }

    /// From now on a hand-over must not start the program's call again.
    pub fn commit(&mut self) {
        self.checker.adjustments.is_repeatable = false;
    }

    /// `mask` is the address and size of a signal mask.
    pub fn poll(&mut self, polls: &mut [Poll], limit: Option<Duration>, mask: [u64; 2]) -> Outcome {
        let list = self.checker.scratch.bytes(bytemuck::cast_slice(polls))?;
        let arguments = [list, polls.len() as u64, self.time(limit)?, mask[0], mask[1]];
        let result = self.make(numbers::ppoll, &arguments)?;
        for (poll, place) in polls.iter_mut().zip((list..).step_by(size_of::<Poll>())) {
            *poll = get_user(place)?;
        }
        Ok(result)
    }

    /// The address of a `timespec`, or null.
    pub fn time(&self, time: Option<Duration>) -> Result<u64, Fault> {
        time.map_or(Ok(0), |time| self.checker.scratch.value(&[time.as_secs(), time.subsec_nanos().into()]))
    }
}
