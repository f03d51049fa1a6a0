//! `mmap`, `mprotect` and `shmat`. The leader's mappings are real; a follower maps a copy of what the leader's hold.

use linux_raw_sys::general::*;
use mvx_abi::control::Policy;
use mvx_abi::generated::structs::SHMID_DS;
use mvx_abi::memory::read_field;
use mvx_abi::request::{FileId, Request};
use mvx_state::ranges::FileMapping;

use super::code;
use crate::check::{CallError, Checker, Leader, Outcome, Role};
use crate::log::Note;
use crate::mm::{self, ADDRESS_SPACE};
use crate::monitor::{self, OrFail};
use crate::patch::library::LOADER_CODE;
use crate::prelude::*;
use crate::sys::{self, Fd};
use crate::syscalls::fs::file_copies;
use crate::task::{Process, Thread};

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

pub fn map(checker: &mut Checker<'_>, call: &mut Call) -> Outcome {
    let [hint, length, protection, flags, ..] = call.arguments;
    let (is_fixed, is_code) =
        (flags as u32 & (MAP_FIXED | MAP_FIXED_NOREPLACE) != 0, protection as u32 & PROT_EXEC != 0);
    if is_code && !is_fixed && !checker.process.settings.code.is_own(hint) {
        call.arguments[0] = 0;
    }
    let chosen = (is_code && is_fixed).then(|| mm::pages(hint, length));
    if flags as u32 & MAP_ANONYMOUS == 0 {
        return map_file(checker, call, chosen);
    }
    agree_to_code(checker, call, chosen)?;
    map_anonymous(checker.process, call.arguments)
}

/// For a call that is local unless it makes code, which it may do at a `chosen` address.
fn agree_to_code(checker: &mut Checker<'_>, call: &Call, chosen: Option<Range<u64>>) -> Result<(), CallError> {
    if call.spec.class != Class::Local {
        checker.agree(call)?;
        let own = raw(chosen.map_or(Ok(()), |range| code::check_executable(checker.thread, &range)).map(|()| 0));
        checked(checker.share(Note::Word, own).min(own))?;
    }
    Ok(())
}

fn map_anonymous(process: &Process, [address, length, protection, flags, ..]: Arguments) -> Outcome {
    if flags as u32 & MAP_SHARED != 0 {
        process.has_shared_memory.store(true, Relaxed);
    }
    Ok(raw(ADDRESS_SPACE.lock().map([address, length, protection, flags | u64::from(MAP_ANONYMOUS), u64::MAX, 0])))
}

fn map_file(checker: &mut Checker<'_>, call: &Call, chosen: Option<Range<u64>>) -> Outcome {
    let [hint, length, protection, flags, fd, offset] = call.arguments;
    let is_shared = flags as u32 & MAP_SHARED != 0;
    checker.check(call, call.spec.class)?;
    let allowed = chosen.map_or(Ok(()), |range| code::check_executable(checker.thread, &range));
    let own = if checker.leads() {
        allowed.and_then(|()| map_for_real(checker.process, call, is_shared))
    } else {
        Ok(Default::default())
    };
    let (mut address, mapped) = checker.leave_with(call, own)?;
    let mapped = checker.share(Note::Mapping, mapped);
    match &mut checker.role {
        _ if mapped.is_anonymous != 0 => return map_anonymous(checker.process, call.arguments),
        Role::Leader(leader) => {
            let end = offset.saturating_add(mm::whole_pages(length)).min(mapped.size);
            file_copies::log_file(&mut leader.log, fd as i32, offset..end);
        }
        Role::Follower(follower) => {
            let copy = if is_shared {
                file_copies::shared_copy(mapped.id, true)
            } else {
                Fd::new(sys::memfd_create(c"mvx-copy"))
            };
            let copy = copy.or_fail("make a copy of a mapped file");
            file_copies::fill(&mut follower.log, Some(&copy), mapped.size);
            let arguments = [
                hint,
                length,
                protection,
                flags & !u64::from(MAP_SYNC | MAP_LOCKED | MAP_HUGETLB),
                copy.0 as u64,
                offset,
            ];
            address = allowed.and_then(|()| ADDRESS_SPACE.lock().map(arguments)).or_fail("map a copy of a file");
        }
    }
    note_file(checker.process, mm::pages(address, length), offset, is_shared, mapped);
    if protection as u32 & PROT_EXEC != 0 && !is_shared {
        code::take_over(mm::pages(address, length.min(mapped.size.saturating_sub(offset))), protection as u32);
    }
    Ok(address as i64)
}

fn note_file(process: &Process, range: Range<u64>, offset: u64, is_shared: bool, mapped: Mapped) {
    ADDRESS_SPACE.lock().files.insert(FileMapping {
        range,
        id: mapped.id,
        offset,
        is_shared,
        may_write: mapped.may_write != 0,
    });
    if mapped.is_written != 0 {
        process.begin_sharing();
    }
}

fn refuse_if_strict(process: &Process) -> Result<(), Errno> {
    if process.policy != Policy::Strict {
        return Ok(());
    } else if process.role.variant() == 0 {
        monitor::warn(
            "a writable shared mapping is refused under the strict policy, since stores into it are not checked",
        );
    }
    Err(Errno(EACCES))
}

fn map_for_real(process: &Process, call: &Call, is_shared: bool) -> Result<(u64, Mapped), Errno> {
    let [_, _, protection, _, fd, _] = call.arguments;
    let fd = if fd as i32 == process.monitor_socket.load(Relaxed) { -1 } else { (fd as i32).max(-1) };
    let status = sys::status(fd)?;
    match sys::file_type(&status) {
        S_IFREG => {}
        S_IFCHR if (status.stx_rdev_major, status.stx_rdev_minor) == (1, 5) => {
            return Ok((0, Mapped { is_anonymous: 1, ..Mapped::default() }));
        }
        _ => return Err(Errno(ENODEV)),
    }
    let may_write = is_shared && sys::file_flags(fd)? as u32 & O_ACCMODE == O_RDWR;
    if may_write && protection as u32 & PROT_WRITE != 0 {
        refuse_if_strict(process)?;
    }
    let (address, id) = (ADDRESS_SPACE.lock().map(call.arguments)?, file_copies::file_id(&status));
    let mapped = Mapped { id, size: status.stx_size, may_write: may_write.into(), ..Mapped::default() };
    Ok((address, if is_shared { announce(process, mapped, &[fd]) } else { mapped }))
}

/// Tells the run and the report of a shared mapping. The leader takes its turn before it reads the contents.
fn announce(process: &Process, mapped: Mapped, file: &[i32]) -> Mapped {
    let may_write = mapped.may_write != 0 && process.policy != Policy::Strict;
    if may_write {
        let _ = monitor::send(Request::MappedShared, &[], file);
    }
    let is_written = file_copies::mark_mapped(process, mapped.id, may_write);
    if is_written {
        process.begin_sharing();
    }
    Mapped { is_written: is_written.into(), ..mapped }
}

/// A mapping keeps its open file, and so that file's lock, after the descriptor is closed.
pub fn unmap(checker: &mut Checker<'_>, address: u64, length: u64) -> Outcome {
    if checker.process.variant.locks_files.load(Relaxed) != 0 && ADDRESS_SPACE.lock().files.at(address).is_some() {
        checker.leader().map(Leader::flush);
    }
    Ok(raw(ADDRESS_SPACE.lock().unmap(address, length)))
}

pub fn protect(checker: &mut Checker<'_>, caller: u64, call: &Call) -> Outcome {
    let (range, protection) = (mm::pages(call.arguments[0], call.arguments[1]), call.arguments[2] as u32);
    // The loader makes the main stack executable for a library that asks for it, and only the kernel places that.
    let is_main_stack =
        protection & PROT_GROWSDOWN != 0 && LOADER_CODE.contains(caller) && !ADDRESS_SPACE.lock().is_data(range.start);
    agree_to_code(checker, call, (!is_main_stack).then(|| range.clone()))?;
    match (protection & PROT_WRITE != 0)
        .then(|| ADDRESS_SPACE.lock().files.shared_in(&range).map(|it| it.may_write))
        .flatten()
    {
        Some(false) => return Ok(error(EACCES)),
        Some(true) => refuse_if_strict(checker.process)?,
        None => {}
    }
    sys::program::forward(call)?;
    if protection & PROT_EXEC != 0 {
        code::take_over(range, protection);
    }
    Ok(0)
}

const SHM_RDONLY: u64 = 0o10000;
const SHM_EXEC: u64 = 0o100000;

pub fn attach_segment(checker: &mut Checker<'_>, call: &Call) -> Outcome {
    let ([_, wanted, flags, ..], memory) = (call.arguments, checker.memory());
    checker.check(call, Class::Critical)?;
    let own = if checker.leads() { attach_for_real(checker.thread, call) } else { Ok(Default::default()) };
    let (mut address, mapped) = checker.leave_with(call, own)?;
    let mapped = checker.share(Note::Mapping, mapped);
    match &mut checker.role {
        Role::Leader(leader) => {
            file_copies::log_memory(&mut leader.log, 0, memory.bytes(address, mapped.size as usize), true)
        }
        Role::Follower(follower) => {
            let copy = file_copies::shared_copy(mapped.id, true).or_fail("make a copy of a segment");
            file_copies::fill(&mut follower.log, Some(&copy), mm::whole_pages(mapped.size));
            let protection = PROT_READ
                | if flags & SHM_RDONLY == 0 { PROT_WRITE } else { 0 }
                | if flags & SHM_EXEC == 0 { 0 } else { PROT_EXEC };
            let placement = MAP_SHARED | if wanted == 0 { 0 } else { MAP_FIXED };
            let arguments = [mm::page_of(wanted), mapped.size, protection.into(), placement.into(), copy.0 as u64, 0];
            address = ADDRESS_SPACE.lock().map(arguments).or_fail("map a copy of a segment");
        }
    }
    note_file(checker.process, mm::pages(address, mapped.size), 0, true, mapped);
    Ok(address as i64)
}

fn attach_for_real(thread: &Thread, call: &Call) -> Result<(u64, Mapped), Errno> {
    let [id, wanted, flags, ..] = call.arguments;
    let (may_write, mut status) = (flags & SHM_RDONLY == 0, [0; _]);
    if may_write {
        refuse_if_strict(thread.process())?;
    }
    sys::segment_status(id, &mut status)?;
    let size = read_field(Arch::NATIVE, const { SHMID_DS.field("shm_segsz") }, &status);
    if wanted != 0 && flags & SHM_EXEC != 0 {
        code::check_executable(thread, &mm::pages(wanted, size))?;
    }
    let address = ADDRESS_SPACE.lock().attach(call.arguments, size, flags & SHM_EXEC != 0)?;
    let mapped =
        Mapped { id: FileId([u64::MAX, id & 0xffff_ffff]), size, may_write: may_write.into(), ..Mapped::default() };
    Ok((address, announce(thread.process(), mapped, &[])))
}

/// Unmapping a segment detaches it too.
pub fn detach_segment(address: u64) -> Outcome {
    let mut space = ADDRESS_SPACE.lock();
    let end =
        space.files.shared_in(&mm::pages(address, 1)).filter(|it| it.range.start == address).map(|it| it.range.end);
    Ok(raw(space.unmap(address, end.ok_or(Errno(EINVAL))? - address)))
}
