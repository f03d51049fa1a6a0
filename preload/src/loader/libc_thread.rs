//! What libc has told the kernel about its first thread before the shim could see it. Uses libc, so only for start-up.
#![allow(unsafe_code)]

use core::ffi::{CStr, c_int};

use crate::arch::uaccess::get_user;
use crate::patch::library;
use crate::prelude::*;
use crate::task::ExitWords;
use crate::{arch, sys};

/// Larger than any `pthread_attr_t`.
type Attributes = [usize; 16];

unsafe extern "C" {
    fn pthread_getattr_default_np(attributes: &mut Attributes) -> c_int;
    fn pthread_setattr_default_np(attributes: &Attributes) -> c_int;
    fn pthread_attr_getstacksize(attributes: &Attributes, size: &mut usize) -> c_int;
    fn pthread_attr_setstacksize(attributes: &mut Attributes, size: usize) -> c_int;
    pub(super) safe fn pthread_self() -> usize;
}

/// The `pthread_t` of the thread that runs `main`.
pub static FIRST: AtomicUsize = AtomicUsize::new(0);

/// Returns where libc keeps the thread's id.
pub fn take_over(words: &mut ExitWords) -> Result<u64, Errno> {
    FIRST.store(pthread_self(), Relaxed);
    let tid =
        field(c"_thread_db_pthread_tid").filter(|tid| get_user(*tid) == Ok(sys::real_tid())).ok_or(Errno(ENOSYS))?;
    // qemu-user lacks this, as does a kernel without CONFIG_CHECKPOINT_RESTORE.
    if sys::get_tid_address(&mut words.clear_tid).is_err() {
        words.clear_tid = join_state().unwrap_or(tid);
    }

    // An emulator has no such list.
    let _ = sys::get_robust_list(&mut words.robust_list, &mut 0);
    Ok(tid)
}

/// The address of a field of this thread's `struct pthread`, from the description that libc has for debuggers.
pub(super) fn field(description: &CStr) -> Option<u64> {
    let [_bits, _count, offset]: [u32; 3] = get_user(library::next_definition(description)?).ok()?;
    Some(pthread_self() as u64 + u64::from(offset))
}

/// The word that glibc gives `set_tid_address` from 2.43 on, in the place of the id. It has no description, but lies
/// just before the pointer `result`, which precedes `schedparam`. An older glibc has only zeros there at this time.
fn join_state() -> Option<u64> {
    const THREAD_STATE_JOINABLE: u32 = 2;
    let result = field(c"_thread_db_pthread_schedparam_sched_priority")? - size_of::<usize>() as u64;
    [result - 4, result - 8].into_iter().find(|word| get_user(*word) == Ok(THREAD_STATE_JOINABLE))
}

/// Through its rseq area the kernel would tell each variant its own processor, without a call.
pub fn unregister_rseq() -> Result<(), Errno> {
    /// libc registers at least this much, and the kernel wants to hear the same size again.
    const SMALLEST_AREA: u32 = 32;
    let symbols = library::next_definition(c"__rseq_offset").zip(library::next_definition(c"__rseq_size"));
    let Some((offset, size)) = symbols else { return Ok(()) };
    let area = arch::thread_pointer().wrapping_add_signed(get_user::<isize>(offset)? as i64);
    match get_user::<u32>(size)? {
        // It has registered none.
        0 => Ok(()),
        size => sys::unregister_rseq(area, size.max(SMALLEST_AREA)).map(drop),
    }
}

/// The size of a new thread's stack, which libc has taken from `RLIMIT_STACK`; and sets it to `wanted`.
pub fn thread_stack_size(wanted: Option<usize>) -> usize {
    let (mut attributes, mut size) = (Attributes::default(), 0);
    // SAFETY: libc fills in the attributes before it reads them. The default ones own no memory.
    unsafe {
        pthread_getattr_default_np(&mut attributes);
        pthread_attr_getstacksize(&attributes, &mut size);
        if wanted.is_some_and(|wanted| pthread_attr_setstacksize(&mut attributes, wanted) == 0) {
            pthread_setattr_default_np(&attributes);
        }
    }
    size
}
