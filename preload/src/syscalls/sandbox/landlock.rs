//! The program's own Landlock rules. The leader's are real, and a follower builds the same from their paths.

use linux_raw_sys::general::O_PATH;
use mvx_abi::handover::Obstacle;
use mvx_abi::request::Request;
use mvx_state::fd_table::Special;

use crate::arch::uaccess::get_user;
use crate::check::{Checker, Outcome, Role};
use crate::log::Note;
use crate::prelude::*;
use crate::syscalls::fs::root;
use crate::{monitor, sys};

const RULE_PATH_BENEATH: u32 = 1;

pub fn run(checker: &mut Checker<'_>, call: &Call) -> Outcome {
    let (result, process) = (checked(checker.replicate(call)?)?, checker.process);
    let (first, is_path) = (call.arguments[0] as i32, call.arguments[1] as u32 == RULE_PATH_BENEATH);
    // The kernel's `landlock_path_beneath_attr`, which is packed.
    let rule = || get_user::<[u32; 3]>(call.arguments[2]).unwrap_or_default();
    let own_ruleset = || match process.descriptors.special(call.arguments[0]) {
        Some(Special::Own { real: Some(own @ 0..) }) => Ok(own),
        _ => Err(Errno(EBADF)),
    };
    let repeat = || {
        let mut arguments = call.arguments;
        arguments[0] = own_ruleset()? as u64;
        sys::program::forward_with(call, arguments)
    };
    match (&mut checker.role, call.spec.number) {
        (role, numbers::landlock_create_ruleset) => {
            // Another architecture's libraries lie where the rules do not expect them.
            let create =
                || if process.is_mixed() { -1 } else { sys::program::forward(call).map_or(-1, |fd| fd as i32) };
            process.descriptors.with(|table| _ = table.open(result as i32));
            process
                .descriptors
                .set_special(result as i32, Special::Own { real: matches!(role, Role::Follower(_)).then(create) });
        }
        (Role::Leader(leader), numbers::landlock_add_rule) => {
            let reply = is_path.then(|| monitor::request(Request::PathOf, Some(rule()[2] as i32)));
            reply.iter().flatten().for_each(|reply| leader.log.write_note(Note::Path, reply.text()));
        }
        (Role::Leader(_), _) => checker.thread.log().page().handover.set_obstacle(Obstacle::Sandbox as u32),
        // A path that a follower cannot find is left out, which only confines it more.
        (Role::Follower(follower), numbers::landlock_add_rule) if is_path => {
            let file = root::open(process, follower.log.read_note(Note::Path).unwrap_or_default(), O_PATH);
            let _ =
                file.and_then(|file| sys::landlock_add_path(own_ruleset()?, &[rule()[0], rule()[1], file.0 as u32]));
        }
        (_, numbers::landlock_add_rule) => _ = repeat(),
        // With no ruleset the call only changes what is logged.
        _ if first == -1 || repeat().is_ok() => {}
        _ => monitor::notify(Request::Unconfined),
    }
    Ok(result as i64)
}
