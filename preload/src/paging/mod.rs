//! Fills a follower's copy of a large mapped file only where it is touched.
//!
//! A follower gets `SIGBUS` for a part that its copy lacks, and asks the core. That must not give it the leader's own
//! stores, which it has yet to make itself. So the leader's mapping is write-protected, and each part goes to the
//! copies before the first store into it. Neither is in the log, and the program sees neither.
//!
//! The signal comes from a userfaultfd. A follower that is emulated, may become the leader, has a seccomp filter of the
//! program's, or is refused a userfaultfd fetches all at once.

pub mod follower;
pub mod leader;

use linux_raw_sys::general::{SIGBUS, SIGSEGV};

use crate::arch::signal::SignalInfo;
use crate::mm::ADDRESS_SPACE;
use crate::task::Thread;

/// For the signal handler: returns whether the instruction can run again. The shim never touches the program's memory
/// while it has the address space locked.
pub fn resolve_fault(thread: &Thread, info: &SignalInfo) -> bool {
    let address = bytemuck::cast([info.sender, info.user]);
    let may_be_ours = info.signal == SIGBUS || info.signal == SIGSEGV && leader::protects_any();
    match may_be_ours.then(|| ADDRESS_SPACE.lock().files.at(address)).flatten().filter(|file| file.is_lazy) {
        Some(file) if info.signal == SIGSEGV => leader::resolve(thread, &file, address),
        Some(file) if file.is_copy => follower::resolve(&file, address),
        _ => false,
    }
}
