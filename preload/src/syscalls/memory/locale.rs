//! The small files of a locale, a dozen of which libc maps in every process. Their bytes go through the log, which
//! spares each two requests to the core. Their tools replace them and never write to them, so a copy stays true.

use linux_raw_sys::general::*;
use mvx_abi::record::MAX_PAYLOAD;

use crate::arch::uaccess::copy_to_user;
use crate::check::{Checker, Outcome, Role};
use crate::log::{Note, corrupt};
use crate::mm::{self, ADDRESS_SPACE};
use crate::monitor::OrFail;
use crate::prelude::*;

/// Whether `call`, an `mmap`, is of such a file. Every variant gives the same answer.
pub fn is_small_file(checker: &Checker<'_>, call: &Call) -> bool {
    let [hint, length, protection, flags, fd, offset] = call.arguments;
    (hint, protection as u32, offset) == (0, PROT_READ, 0)
        && [MAP_PRIVATE, MAP_SHARED].contains(&(flags as u32))
        && length <= MAX_PAYLOAD as u64
        && checker.process.descriptors.with_file(fd as i32, |file| file.is_locale_data) == Some(true)
}

pub fn map(checker: &mut Checker<'_>, call: &Call) -> Outcome {
    checker.check(call, call.spec.class)?;
    let mapped = if checker.leads() { ADDRESS_SPACE.lock().map(call.arguments) } else { Ok(0) };
    let (address, length, memory) = (checker.leave_with(call, mapped)?, call.arguments[1], checker.memory());
    match &mut checker.role {
        Role::Leader(leader) => {
            leader.log.write_note(Note::Contents, memory.bytes(address, length as usize));
            Ok(address as i64)
        }
        Role::Follower(follower) => {
            let bytes = follower.log.read_note(Note::Contents).filter(|bytes| bytes.len() as u64 <= length);
            Ok(copy(bytes.unwrap_or_else(|| corrupt()), length).or_fail("copy a file of the locale") as i64)
        }
    }
}

fn copy(bytes: &[u8], length: u64) -> Result<u64, Errno> {
    let (protection, flags) = (PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE);
    let address = ADDRESS_SPACE.lock().map([0, length, protection.into(), flags.into(), u64::MAX, 0])?;
    copy_to_user(address, bytes)?;
    mm::protect(address, length, PROT_READ).map(|_| address)
}
