//! Gives the first thread's TLS the same address in every variant. Uses libc, so only for start-up.
#![allow(unsafe_code)]

use linux_raw_sys::general::{MAP_ANONYMOUS, MAP_PRIVATE};

use super::initial_stack::STACK;
use super::libc_thread::{FIRST, field, pthread_self};
use crate::arch::uaccess::{copy_to_user, get_user, put_user};
use crate::mm::{ADDRESS_SPACE, READ_WRITE};
use crate::patch::library;
use crate::prelude::*;
use crate::task::ExitWords;
use crate::{arch, sys};

/// Builds whose TLS differs a little in size still get the same thread pointer.
const GRANULE: u64 = 64 << 10;
const WORD: u64 = 8;

/// Moves the thread's TLS and `struct pthread` from among the libraries to this variant's `DataRange`. No code of the
/// program's has run, so only libc has pointers into them: in the block itself, its DTV and its list of threads.
pub fn relocate(words: &mut ExitWords) -> Result<(), Errno> {
    let missing = || Errno(ENOSYS);
    let (mut size, mut alignment, pointer) = (0usize, 0usize, arch::thread_pointer());
    let describe = library::next_definition(c"_dl_get_tls_static_info").ok_or_else(missing)?;
    // SAFETY: the loader's function has this type in every glibc.
    unsafe { core::mem::transmute::<u64, extern "C" fn(&mut usize, &mut usize)>(describe)(&mut size, &mut alignment) };
    let own_size: u32 = get_user(library::next_definition(c"_thread_db_sizeof_pthread").ok_or_else(missing)?)?;
    let (descriptor, own_size, size) = (pthread_self() as u64, u64::from(own_size), size as u64);
    // TLS lies below the thread pointer on x86, and above it elsewhere.
    let old =
        if descriptor == pointer { pointer + own_size - size..pointer + own_size } else { descriptor..pointer + size };
    let granule = GRANULE.max(alignment as u64);
    let [below, above] = [pointer - old.start, old.end - pointer].map(|length| length.next_multiple_of(granule));
    let arguments = [0, below + above + granule, READ_WRITE.into(), (MAP_PRIVATE | MAP_ANONYMOUS).into(), u64::MAX, 0];
    let new_pointer = (ADDRESS_SPACE.lock().map(arguments)? + below).next_multiple_of(granule);
    let moved = |address: u64| {
        if old.contains(&address) { address.wrapping_add(new_pointer.wrapping_sub(pointer)) } else { address }
    };

    // The word before the DTV has its length, and each entry has two words.
    let dtv: u64 = get_user(if descriptor == pointer { pointer + WORD } else { pointer })?;
    let dtv = dtv..dtv + 2 * WORD * (get_user::<u64>(dtv - 2 * WORD)? + 1);
    let neighbours: [u64; 2] = get_user(field(c"_thread_db_pthread_list").ok_or_else(missing)?)?;
    copy_to_user(moved(old.start), STACK.bytes(old.start, (old.end - old.start) as usize))?;
    let block = moved(old.start.next_multiple_of(WORD))..moved(old.end - 1);
    let lists = neighbours.into_iter().map(|head| head..head + 2 * WORD);
    for place in [block, dtv].into_iter().chain(lists).flat_map(|range| range.step_by(WORD as usize)) {
        put_user(place, &moved(get_user(place)?))?;
    }
    (words.clear_tid, words.robust_list) = (moved(words.clear_tid), moved(words.robust_list));
    // SAFETY: the copy is complete, and nothing that is running keeps an address in the old block.
    unsafe {
        let _ = sys::raw::syscall(numbers::set_robust_list, [words.robust_list, 3 * WORD]);
        arch::set_thread_pointer(new_pointer);
    }
    FIRST.store(pthread_self(), Relaxed);
    Ok(())
}
