//! The program's own Landlock rules. The leader's are real, and a follower builds the same from their paths.

use linux_raw_sys::errno::EBADF;
use linux_raw_sys::general::*;
use mvx_abi::Call;
use mvx_abi::generated::numbers;
use mvx_abi::handover::Obstacle;
use mvx_abi::request::Request;
use mvx_abi::table::kinds::PATH_MAX;

use super::descriptors::Special;
use super::{mixed, root};
use crate::control;
use crate::exchange::Note;
use crate::memory::ProgramMemory;
use crate::sys::{self, Errno, Fd, address_of};
use crate::thread::Thread;

const RULE_PATH_BENEATH: u64 = 1;

/// The kernel's `landlock_path_beneath_attr`, which is packed.
type PathRule = [u32; 3];

pub fn run(thread: &mut Thread, call: &Call) -> i64 {
    let result = thread.replicate(call);
    if result < 0 {
        return result;
    }
    match call.spec.number {
        numbers::landlock_create_ruleset => {
            // Another architecture's libraries lie where the rules do not expect them.
            let own = if thread.leads {
                result
            } else if mixed::is_on() {
                -1
            } else {
                sys::forward(call).max(-1)
            };
            thread.process.descriptors.set_special(result as i32, Special::Own(own as i32));
        }
        numbers::landlock_add_rule if call.arguments[1] as u32 == RULE_PATH_BENEATH as u32 => add_path(thread, call),
        numbers::landlock_add_rule if thread.leads => {}
        numbers::landlock_add_rule => drop(with_own_ruleset(thread, call)),
        _ if thread.leads => thread.pages.log.handover.set_obstacle(Obstacle::Sandbox as u32),
        // With no ruleset the call only changes what is logged.
        _ if call.arguments[0] as i32 == -1 || with_own_ruleset(thread, call).is_ok() => {}
        _ => root::tell_unconfined(thread),
    }
    result
}

fn with_own_ruleset(thread: &Thread, call: &Call) -> Result<u64, Errno> {
    let Some(Special::Own(own @ 0..)) = thread.process.descriptors.special(call.arguments[0] as i32) else {
        return Err(Errno(EBADF));
    };
    let mut arguments = call.arguments;
    arguments[0] = own as u64;
    sys::for_program(call.spec.number, arguments)
}

/// A path that a follower cannot find is left out, which only confines it more.
fn add_path(thread: &mut Thread, call: &Call) {
    let Ok(mut rule) = ProgramMemory.get::<PathRule>(call.arguments[2]) else { return };
    if thread.leads {
        let answer = control::ask(Request::PathOf, thread.pages.id, Some(rule[2] as i32));
        return answer.iter().for_each(|answer| thread.tell(Note::Path, answer.text()));
    }
    let mut path = [0; PATH_MAX + 1];
    path[..PATH_MAX].iter_mut().zip(thread.hear(Note::Path).unwrap_or_default()).for_each(|(to, from)| *to = *from);
    if let Ok(file) = root::open(thread, address_of(&path), O_PATH) {
        let mut own = *call;
        rule[2] = file.number() as u32;
        own.arguments[2] = address_of(&rule);
        let _ = with_own_ruleset(thread, &own);
    }
}

/// Lets the calling thread read only beneath these files and directories from now on.
pub fn restrict_reading(allowed: impl Iterator<Item = i32>) -> Result<(), Errno> {
    const READ_FILE: u32 = 1 << 2;
    const READ_DIRECTORY: u32 = 1 << 3;
    let handled = u64::from(READ_FILE | READ_DIRECTORY);
    let ruleset = Fd::from_result(sys::for_program(numbers::landlock_create_ruleset, [address_of(&handled), 8]))?;
    for file in allowed {
        let add = |access| {
            let rule: PathRule = [access, 0, file as u32];
            sys::for_program(numbers::landlock_add_rule, [ruleset.word(), RULE_PATH_BENEATH, address_of(&rule)])
        };
        add(READ_FILE | READ_DIRECTORY).or_else(|_| add(READ_FILE))?;
    }
    sys::plain(numbers::prctl, [linux_raw_sys::prctl::PR_SET_NO_NEW_PRIVS.into(), 1])?;
    sys::plain(numbers::landlock_restrict_self, [ruleset.word()]).map(drop)
}
