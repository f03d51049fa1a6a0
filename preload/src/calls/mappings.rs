//! Mappings. The leader's are real; a follower maps a copy of what the leader's hold.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use bytemuck::{Pod, Zeroable};
use linux_raw_sys::errno::{EACCES, EINVAL, ENODEV};
use linux_raw_sys::general::*;
use mvx_abi::canonical::{Memory, read_field};
use mvx_abi::control::Policy;
use mvx_abi::generated::constants::IPC_STAT;
use mvx_abi::generated::numbers;
use mvx_abi::generated::structs::SHMID_DS;
use mvx_abi::request::Request;
use mvx_abi::{Arch, Call, Class};

use super::file_copies::{self, FileId};
use super::own_files;
use crate::control::{self, OrFail};
use crate::exchange::Note;
use crate::guard::{arena, territory};
use crate::intercept;
use crate::memory::ProgramMemory;
use crate::space::{FileRange, SPACE, pages, whole_pages};
use crate::sys::{self, Errno, raw};
use crate::thread::Thread;

/// What the leader has mapped.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Mapped {
    id: FileId,
    size: u64,
    /// `/dev/zero`, which is anonymous memory.
    is_anonymous: u32,
    may_write: u16,
    /// Some process of the run may write it.
    is_written: u16,
}

pub fn map(thread: &mut Thread, call: &mut Call) -> i64 {
    let [hint, length, protection, flags, ..] = call.arguments;
    let (flags, is_code) = (flags as u32, protection as u32 & PROT_EXEC != 0);
    if is_code {
        call.arguments[0] = territory::keep_hint(&thread.process.settings, hint, flags);
    }
    let chosen = (is_code && flags & (MAP_FIXED | MAP_FIXED_NOREPLACE) != 0).then(|| pages(hint, length));
    if flags & MAP_ANONYMOUS == 0 {
        return map_file(thread, call, chosen);
    }
    agree_to_code(thread, call, chosen).map_or_else(|result| result, |()| map_anonymous(thread, call.arguments))
}

/// For a call that is local unless it makes code, which it may do at a `chosen` address.
fn agree_to_code(thread: &mut Thread, call: &Call, chosen: Option<Range<u64>>) -> Result<(), i64> {
    if call.spec.class == Class::Local {
        return Ok(());
    }
    thread.agree(call)?;
    let own = raw(chosen.map_or(Ok(()), |range| territory::allow_code(thread, &range)).map(|()| 0));
    match thread.share(Note::Word, own).min(own) {
        0 => Ok(()),
        error => Err(error),
    }
}

fn map_anonymous(thread: &Thread, [address, length, protection, flags, ..]: [u64; 6]) -> i64 {
    if flags as u32 & MAP_SHARED != 0 {
        thread.process.has_shared_memory.store(true, Relaxed);
    }
    raw(SPACE.lock().map([address, length, protection, flags | u64::from(MAP_ANONYMOUS), u64::MAX, 0]))
}

fn map_file(thread: &mut Thread, call: &Call, chosen: Option<Range<u64>>) -> i64 {
    let [hint, length, protection, flags, file, offset] = call.arguments;
    let is_shared = flags as u32 & MAP_SHARED != 0;
    thread.check(call, call.spec.class);
    let allowed = chosen.map_or(Ok(()), |range| territory::allow_code(thread, &range));
    let own = if thread.leads {
        allowed.and_then(|()| map_for_real(thread, call, is_shared))
    } else {
        Ok((0, Mapped::default()))
    };
    // The address stays out of the log.
    let result = thread.leave(call, raw(own.map(|_| 0)));
    let Some((mut address, mapped)) = own.ok().filter(|_| result == 0) else { return result };
    let mapped = thread.share(Note::Mapping, mapped);
    if mapped.is_anonymous != 0 {
        return map_anonymous(thread, call.arguments);
    }
    if thread.leads {
        file_copies::ship(thread, file as i32, offset..offset.saturating_add(whole_pages(length)).min(mapped.size));
    } else {
        let copy =
            if is_shared { file_copies::shared_copy(thread, mapped.id, true) } else { sys::memory_file(c"mvx-copy") };
        let copy = copy.or_fail("make a copy of a mapped file");
        file_copies::receive(thread, Some(&copy), mapped.size);
        let flags = flags & !u64::from(MAP_SYNC | MAP_LOCKED | MAP_HUGETLB);
        let placed = allowed.and_then(|()| SPACE.lock().map([hint, length, protection, flags, copy.word(), offset]));
        address = placed.or_fail("map a copy of a file");
    }
    note_file(thread, pages(address, length), offset, is_shared, mapped);
    if protection as u32 & PROT_EXEC != 0 && !is_shared {
        intercept::generated(pages(address, length.min(mapped.size.saturating_sub(offset))), protection as u32);
    }
    address as i64
}

fn note_file(thread: &Thread, range: Range<u64>, offset: u64, is_shared: bool, mapped: Mapped) {
    SPACE.lock().mark_file(FileRange { range, id: mapped.id, offset, is_shared, may_write: mapped.may_write != 0 });
    if mapped.is_written != 0 {
        thread.process.begin_sharing();
    }
}

fn refuse_if_strict(thread: &Thread) -> Result<(), Errno> {
    if thread.process.policy != Policy::Strict {
        return Ok(());
    }
    if thread.leads {
        control::warn(format_args!(
            "a writable shared mapping is refused under the strict policy, since stores into it are not checked"
        ));
    }
    Err(Errno(EACCES))
}

fn map_for_real(thread: &Thread, call: &Call, is_shared: bool) -> Result<(u64, Mapped), Errno> {
    let [_, _, protection, _, file, _] = call.arguments;
    let file = if file as i32 == thread.process.control.load(Relaxed) { -1 } else { (file as i32).max(-1) };
    let status = sys::status(file)?;
    match u32::from(status.stx_mode) & S_IFMT {
        S_IFREG => {}
        S_IFCHR if (status.stx_rdev_major, status.stx_rdev_minor) == (1, 5) => {
            return Ok((0, Mapped { is_anonymous: 1, ..Mapped::default() }));
        }
        _ => return Err(Errno(ENODEV)),
    }
    let may_write =
        is_shared && sys::plain(numbers::fcntl, [file as u64, F_GETFL.into()])? as u32 & O_ACCMODE == O_RDWR;
    if may_write && protection as u32 & PROT_WRITE != 0 {
        refuse_if_strict(thread)?;
    }
    let address = SPACE.lock().map(call.arguments)?;
    let mapped =
        Mapped { id: FileId::of(&status), size: status.stx_size, may_write: may_write.into(), ..Mapped::default() };
    Ok((address, if is_shared { announce(thread, mapped, &[file]) } else { mapped }))
}

/// Tells the run and the report of a shared mapping. The leader takes its turn before it reads the contents.
fn announce(thread: &Thread, mapped: Mapped, file: &[i32]) -> Mapped {
    let may_write = mapped.may_write != 0 && thread.process.policy != Policy::Strict;
    if may_write {
        let _ = control::send(Request::MappedShared, thread.pages.id, &[], file);
    }
    let is_written = file_copies::mark_mapped(thread, mapped.id, may_write);
    if is_written {
        thread.process.begin_sharing();
    }
    Mapped { is_written: is_written.into(), ..mapped }
}

/// A mapping keeps its open file, and so that file's lock, after the descriptor is closed.
pub fn unmap(thread: &mut Thread, address: u64, length: u64) -> i64 {
    if thread.process.variant.locks_files.load(Relaxed) != 0 && SPACE.lock().file_at(address).is_some() {
        thread.release_held();
    }
    raw(SPACE.lock().unmap(address, length))
}

pub fn protect(thread: &mut Thread, call: &Call) -> i64 {
    let [address, length, protection, ..] = call.arguments;
    // The loader makes the main stack executable for a library that asks for it, and only the kernel places that.
    let is_main_stack = protection as u32 & PROT_GROWSDOWN != 0
        && own_files::is_in_loader(thread.context().caller())
        && !SPACE.lock().is_in_band(address);
    let chosen = (!is_main_stack).then(|| pages(address, length));
    if let Err(result) = agree_to_code(thread, call, chosen) {
        return result;
    }
    if let Err(error) = arena::keep_out(address, length) {
        return raw(Err(error));
    }
    let may_write = (protection as u32 & PROT_WRITE != 0)
        .then(|| SPACE.lock().shared_at(address, length).map(|shared| shared.may_write));
    let result = match may_write.flatten() {
        Some(false) => sys::error(EACCES),
        Some(true) => raw(refuse_if_strict(thread).and_then(|()| sys::checked(sys::forward(call)))),
        None => sys::forward(call),
    };
    if result == 0 && protection as u32 & PROT_EXEC != 0 {
        intercept::generated(pages(address, length), protection as u32);
    }
    result
}

const SHM_RDONLY: u64 = 0o10000;
const SHM_EXEC: u64 = 0o100000;

pub fn attach_segment(thread: &mut Thread, call: &Call) -> i64 {
    let [_, wanted, flags, ..] = call.arguments;
    thread.check(call, Class::Critical);
    let own = if thread.leads { attach_for_real(thread, call) } else { Ok((0, Mapped::default())) };
    let result = thread.leave(call, raw(own.map(|_| 0)));
    let Some((mut address, mapped)) = own.ok().filter(|_| result == 0) else { return result };
    let mapped = thread.share(Note::Mapping, mapped);
    if thread.leads {
        file_copies::ship_memory(thread, 0, ProgramMemory.view(address, mapped.size as usize), true);
    } else {
        let copy = file_copies::shared_copy(thread, mapped.id, true).or_fail("make a copy of a segment");
        file_copies::receive(thread, Some(&copy), whole_pages(mapped.size));
        let protection = PROT_READ
            | if flags & SHM_RDONLY == 0 { PROT_WRITE } else { 0 }
            | if flags & SHM_EXEC == 0 { 0 } else { PROT_EXEC };
        let placement = MAP_SHARED | if wanted == 0 { 0 } else { MAP_FIXED };
        let arguments = [
            whole_pages(wanted + 1) - whole_pages(1),
            mapped.size,
            protection.into(),
            placement.into(),
            copy.word(),
            0,
        ];
        address = SPACE.lock().map(arguments).or_fail("map a copy of a segment");
    }
    note_file(thread, pages(address, mapped.size), 0, true, mapped);
    address as i64
}

fn attach_for_real(thread: &Thread, call: &Call) -> Result<(u64, Mapped), Errno> {
    let [id, wanted, flags, ..] = call.arguments;
    let may_write = flags & SHM_RDONLY == 0;
    if may_write {
        refuse_if_strict(thread)?;
    }
    let mut status = [0u8; SHMID_DS.size(Arch::NATIVE)];
    sys::for_program(numbers::shmctl, [id, IPC_STAT.on(Arch::NATIVE) as u64, sys::address_of_mut(&mut status)])?;
    let size = read_field(Arch::NATIVE, const { SHMID_DS.field("shm_segsz") }, &status);
    if wanted != 0 {
        arena::keep_out(wanted, size)?;
    }
    if wanted != 0 && flags & SHM_EXEC != 0 {
        territory::allow_code(thread, &pages(wanted, size))?;
    }
    let mut space = SPACE.lock();
    let place = if wanted == 0 && flags & SHM_EXEC == 0 { space.place(0, size).unwrap_or(0) } else { wanted };
    let address = sys::for_program(numbers::shmat, [id, place, flags])?;
    space.occupy(address, size);
    drop(space);
    Ok((
        address,
        announce(
            thread,
            Mapped { id: FileId::segment(id as u32), size, may_write: may_write.into(), ..Mapped::default() },
            &[],
        ),
    ))
}

/// Unmapping a segment detaches it too.
pub fn detach_segment(_: &Thread, address: u64) -> Result<u64, Errno> {
    let mut space = SPACE.lock();
    let range = space.shared_at(address, 1).map(|shared| shared.range.clone()).filter(|range| range.start == address);
    space.unmap(address, range.ok_or(Errno(EINVAL))?.end - address)
}
