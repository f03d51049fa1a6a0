//! The call path: classifies what the program asked for, and hands it to its handler.

use mvx_abi::table::Spare;
use mvx_abi::{Call, Class};
use mvx_ring::pages::Checking;

use crate::arch::Entry;
use crate::calls::lock_order;
use crate::guard::arena;
use crate::memory::ProgramMemory;
use crate::thread::Thread;
use crate::{calls, signals};

#[inline(always)]
pub fn handle(thread: &mut Thread) {
    let (number, arguments) = thread.context().call();
    let mut spare = Spare::at(thread.scratch.spare());
    let mut call = match thread.context().entry() {
        Entry::Call if number == lock_order::NUMBER && !thread.process.is_serial() => {
            return lock_order::exchange(thread, arguments);
        }
        entry @ (Entry::Call | Entry::ForeignCall)
            if thread.block.filters.is_on() && !calls::filters::pass(thread, entry, number, arguments) =>
        {
            return;
        }
        Entry::Call => Call::classify(&arena::OutsideShim, number, arguments, &mut spare),
        Entry::ForeignCall => Call::event(Call::UNKNOWN, number.into()),
        Entry::Interrupt if thread.block.ticker.has_diverted() => return thread.serve_tick(),
        Entry::Interrupt => return signals::interrupt(thread),
        Entry::Fault => return signals::fault(thread),
    };
    if call.spec.class != Class::Local {
        // A register that is not compared must not reach the kernel.
        for (position, argument) in call.arguments.iter_mut().enumerate() {
            *argument = if position < call.spec.arguments.len() { *argument } else { 0 };
        }
    }
    arena::spoil_pointers(&mut call, thread.scratch.spare());
    match calls::run(thread, &mut call).map(|result| spare.complete(&ProgramMemory, result)) {
        None => {}
        Some(result) if thread.is_checked => thread.finish(Some(result)),
        Some(result) => {
            thread.context().set_result(result);
            if thread.leads {
                thread.pages.log.count(Checking::Local);
            }
        }
    }
    thread.old_call = None;
    thread.scratch.reset();
}
