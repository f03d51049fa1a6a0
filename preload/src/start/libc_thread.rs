//! What libc has told the kernel about its first thread before the shim could see it. Uses libc, so only for start-up.
#![allow(unsafe_code)]

use core::ffi::CStr;

use linux_raw_sys::errno::ENOSYS;
use linux_raw_sys::prctl::PR_GET_TID_ADDRESS;
use mvx_abi::generated::numbers;

use crate::memory::ProgramMemory;
use crate::sys::{self, Errno, address_of_mut};
use crate::thread::Thread;
use crate::{arch, libraries};

unsafe extern "C" {
    safe fn pthread_self() -> usize;
}

/// Returns where libc keeps the thread's id.
pub fn take_over(thread: &mut Thread) -> Result<u64, Errno> {
    let tid = field(c"_thread_db_pthread_tid").filter(|tid| ProgramMemory.get(*tid) == Ok(sys::real_tid()));
    let (tid, mut size) = (tid.ok_or(Errno(ENOSYS))?, 0usize);
    // SAFETY: the kernel fills one word for each pointer, and the block outlives the thread.
    unsafe {
        // qemu-user lacks this, as does a kernel without CONFIG_CHECKPOINT_RESTORE.
        if sys::call(numbers::prctl, [PR_GET_TID_ADDRESS.into(), address_of_mut(&mut thread.clear_tid)]).is_err() {
            thread.clear_tid = join_state().unwrap_or(tid);
        }
        sys::call(numbers::set_tid_address, [thread.block.alive.as_ptr() as u64])?;
        // An emulator has no such list.
        let _ = sys::call(
            numbers::get_robust_list,
            [0, address_of_mut(&mut thread.robust_list), address_of_mut(&mut size)],
        );
    }
    Ok(tid)
}

/// The address of a field of this thread's `struct pthread`, from the description that libc has for debuggers.
fn field(description: &CStr) -> Option<u64> {
    let [_bits, _count, offset]: [u32; 3] = ProgramMemory.get(libraries::next_definition(description)?).ok()?;
    Some(pthread_self() as u64 + u64::from(offset))
}

/// The word that glibc gives `set_tid_address` from 2.43 on, in the place of the id. It has no description, but lies
/// just before the pointer `result`, which precedes `schedparam`. An older glibc has only zeros there at this time.
fn join_state() -> Option<u64> {
    const THREAD_STATE_JOINABLE: u32 = 2;
    let result = field(c"_thread_db_pthread_schedparam_sched_priority")? - size_of::<usize>() as u64;
    [result - 4, result - 8].into_iter().find(|word| ProgramMemory.get(*word) == Ok(THREAD_STATE_JOINABLE))
}

/// Through its rseq area the kernel would tell each variant its own processor, without a call.
pub fn unregister_rseq() -> Result<(), Errno> {
    const RSEQ_FLAG_UNREGISTER: u64 = 1;
    /// libc registers at least this much, and the kernel wants to hear the same size again.
    const SMALLEST_AREA: u32 = 32;
    let symbols = libraries::next_definition(c"__rseq_offset").zip(libraries::next_definition(c"__rseq_size"));
    let Some((offset, size)) = symbols else { return Ok(()) };
    let area = arch::thread_pointer().wrapping_add_signed(ProgramMemory.get::<isize>(offset)? as i64);
    match ProgramMemory.get::<u32>(size)? {
        // It has registered none.
        0 => Ok(()),
        size => {
            let arguments = [area, size.max(SMALLEST_AREA).into(), RSEQ_FLAG_UNREGISTER, arch::RSEQ_SIGNATURE];
            sys::for_program(numbers::rseq, arguments).map(drop)
        }
    }
}
