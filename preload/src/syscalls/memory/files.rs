//! Mappings of files. The leader's are real. A follower on its host maps the same file, unless the run may store into
//! it; then, and on another host, it maps a copy that the core fills.

use linux_raw_sys::general::*;
use mvx_abi::control::Policy;
use mvx_abi::request::{FileId, IS_COPIED, IS_WRITTEN, Purpose, Request};
use mvx_state::file_mappings::FileMapping;

use super::outside_writers::{self, SMALL};
use crate::check::{CallError, Checker};

use crate::mm::{self, ADDRESS_SPACE};
use crate::monitor::{self, OrFail};
use crate::prelude::*;
use crate::syscalls::fs::mapped_writes::file_id;
use crate::task::Process;
use crate::{paging, sys};

/// A mapping that could be made writable counts as written if it is this short: a copy costs little, and it lets the
/// processes that share it take turns.
const ALWAYS_COPIED: u64 = 1 << 20;

/// What the leader has mapped.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Mapped {
    id: FileId,
    pub size: u64,
    /// `IS_COPIED` and `IS_WRITTEN`.
    flags: u32,
    /// `/dev/zero`, which is anonymous memory.
    pub is_anonymous: u8,
    /// The start of an ELF file, which a loader whose calls are checked maps over the room for all of it.
    is_library: u8,
    may_write: u8,
    is_lazy: u8,
}

impl Mapped {
    fn at(&self, address: u64, [_, length, protection, flags, _, offset]: Arguments) -> FileMapping {
        FileMapping {
            range: mm::pages(address, length),
            id: self.id,
            offset,
            protection: protection as u32,
            is_shared: flags as u32 & MAP_SHARED != 0,
            may_write: self.may_write != 0,
            was_writable: protection as u32 & PROT_WRITE != 0,
            is_copied: self.flags & IS_COPIED != 0,
            is_written: self.flags & IS_WRITTEN != 0,
            is_lazy: self.is_lazy != 0,
            ..FileMapping::default()
        }
    }
}

fn placed(mut arguments: Arguments, is_library: u8) -> Arguments {
    arguments[3] |= mm::MAP_LIBRARY * u64::from(is_library != 0);
    arguments
}

pub(super) fn refuse_if_strict(process: &Process) -> Result<(), Errno> {
    if process.policy != Policy::Strict {
        return Ok(());
    } else if process.role.variant() == 0 {
        monitor::warn(
            "a writable shared mapping is refused under the strict policy, since stores into it are not checked",
        );
    }
    Err(Errno(EACCES))
}

/// In the leader. Returns the address.
pub(super) fn lead(checker: &Checker<'_>, call: &Call) -> Result<(u64, Mapped), Errno> {
    let ([_, length, protection, flags, fd, _], process) = (call.arguments, checker.process);
    let fd = if fd as i32 == process.monitor_socket.load(Relaxed) { -1 } else { (fd as i32).max(-1) };
    let status = sys::status(fd)?;
    match sys::file_type(&status) {
        S_IFREG => {}
        S_IFCHR if (status.stx_rdev_major, status.stx_rdev_minor) == (1, 5) => {
            return Ok((0, Mapped { is_anonymous: 1, ..Mapped::default() }));
        }
        _ => return Err(Errno(ENODEV)),
    }
    let (id, is_shared) = (file_id(&status), flags as u32 & MAP_SHARED != 0);
    let may_write = is_shared && sys::file_flags(fd)? as u32 & O_ACCMODE == O_RDWR;
    let writes = may_write && protection as u32 & PROT_WRITE != 0;
    if writes {
        refuse_if_strict(process)?;
    }
    let is_written = writes || may_write && length <= ALWAYS_COPIED && process.policy != Policy::Strict;
    let mut magic = [0; 4];
    let may_load = process.settings.is_injected != 0 && !is_shared && call.arguments[5] == 0;
    let is_library = u8::from(may_load && sys::pread(fd, &mut magic, 0).is_ok() && magic == elf::abi::ELFMAGIC);
    let address = ADDRESS_SPACE.lock().map(placed(call.arguments, is_library))?;
    let Ok(reply) = monitor::request(Request::MapFile { file: id, is_written }, Some(fd)) else {
        return ADDRESS_SPACE.lock().unmap(address, length).and(Err(Errno(ENOMEM)));
    };
    if may_write && process.policy != Policy::Strict {
        let _ = monitor::send(Request::MappedShared, &[], &[fd]);
    }
    process.variant.maps_files.fetch_or(is_shared.into(), SeqCst);
    // A new file for shared memory is all holes, which cost nothing to copy.
    let is_empty = writes && status.stx_blocks * 512 <= SMALL;
    let is_lazy = reply.value & IS_COPIED != 0 && length > SMALL && !is_empty;
    let (size, may_write, is_lazy) = (status.stx_size, may_write.into(), is_lazy.into());
    let mapped = Mapped { id, size, flags: reply.value, is_anonymous: 0, is_library, may_write, is_lazy };
    add(checker, mapped.at(address, call.arguments));
    Ok((address, mapped))
}

/// In a follower. Returns the address.
pub(super) fn follow(checker: &Checker<'_>, call: &Call, mapped: Mapped) -> Result<u64, Errno> {
    let file = map_own(checker, mapped.at(0, call.arguments), placed(call.arguments, mapped.is_library), mapped.size)?;
    add(checker, file.clone());
    Ok(file.range.start)
}

/// In a follower, maps the file or a copy at least `size` long.
fn map_own(checker: &Checker<'_>, file: FileMapping, arguments: Arguments, size: u64) -> Result<FileMapping, Errno> {
    let purpose = if file.is_written { Purpose::Copy } else { Purpose::Read };
    let mut reply = monitor::request(Request::OpenMapped { file: file.id, purpose }, None)?;
    let ([hint, length, protection, flags, _, offset], own) = (arguments, reply.next_descriptor()?);
    let is_copy = reply.value & IS_COPIED != 0;
    if is_copy && sys::status(own.0)?.stx_size < size {
        sys::ftruncate(own.0, size)?;
    }
    // Nothing may fill a page of a lazy copy with zeros before its faults are caught.
    let is_lazy = is_copy && file.is_lazy;
    let flags = flags & !u64::from(MAP_SYNC | MAP_HUGETLB | if is_lazy { MAP_POPULATE | MAP_LOCKED } else { 0 });
    let first = if is_lazy { protection & u64::from(PROT_EXEC) } else { protection };
    let map = |flags| ADDRESS_SPACE.lock().map([hint, length, first, flags, own.0 as u64, offset]);
    let address = map(flags).or_else(|_| map(flags & !u64::from(MAP_LOCKED)))?;
    let file = FileMapping { range: mm::pages(address, length), is_copy, ..file };
    if is_lazy {
        paging::follower::register(checker.thread, &file)?;
        mm::protect(address, length, protection as u32)?;
    }
    Ok(file)
}

/// In every variant, for a mapping that is new, has grown or has moved.
pub(super) fn add(checker: &Checker<'_>, file: FileMapping) {
    let is_first = !ADDRESS_SPACE.lock().files.has_file(file.id);
    enter(checker, &file);
    if file.is_written && !is_first && WITHOUT_COPY.load(Relaxed) {
        use_copies(checker, file.id);
    }
    WITHOUT_COPY.fetch_or(!file.is_written, Relaxed);
}

fn enter(checker: &Checker<'_>, file: &FileMapping) {
    ADDRESS_SPACE.lock().files.insert(file.clone());
    if file.is_written {
        checker.process.begin_sharing();
    }
    if file.is_copied {
        outside_writers::watch(checker, file);
    }
    if checker.leads() && file.is_copied {
        match () {
            () if !file.is_lazy => paging::leader::push(file),
            () if file.is_written && file.may_write => paging::leader::protect(file),
            () => Ok(()),
        }
        .or_fail("give the followers a mapped file");
    }
}

/// The process has had a mapping of a file that was not written then.
static WITHOUT_COPY: AtomicBool = AtomicBool::new(false);

/// The run may store into this file from now on, so a follower's older mappings move to its copy. A private one that
/// may have pages of its own cannot.
fn use_copies(checker: &Checker<'_>, id: FileId) {
    let is_older = |it: &FileMapping| it.id == id && !it.is_written && (it.is_shared || !it.was_writable);
    let older = Vec::from_iter(ADDRESS_SPACE.lock().files.within(&(0..u64::MAX)).filter(is_older));
    for file in older {
        let mut file = FileMapping { is_written: true, is_copied: true, is_lazy: file.length() > SMALL, ..file };
        if !checker.leads() {
            let flags = MAP_FIXED | if file.is_shared { MAP_SHARED } else { MAP_PRIVATE };
            let arguments = [file.range.start, file.length(), file.protection.into(), flags.into(), 0, file.offset];
            file = map_own(checker, file, arguments, 0).or_fail("map a copy of a file");
        }
        enter(checker, &file);
    }
}

/// Before `mprotect` makes shared mappings in `range` writable.
pub(super) fn allow_stores(checker: &mut Checker<'_>, call: &Call, range: &Range<u64>) -> Result<(), CallError> {
    let shared = Vec::from_iter(ADDRESS_SPACE.lock().files.within(range).filter(|file| file.is_shared));
    if shared.iter().any(|file| !file.may_write) {
        return Err(Errno(EACCES).into());
    } else if !shared.is_empty() {
        refuse_if_strict(checker.process)?;
    }
    for FileMapping { id, .. } in shared.into_iter().filter(|file| !file.is_written) {
        if checker.is_open {
            checker.end_record();
        }
        checker.check(call, Class::Input)?;
        checker.adjustments.is_repeatable = false;
        checker.process.begin_sharing();
        if checker.leads() {
            monitor::request(Request::MapFile { file: id, is_written: true }, None).or_fail("copy a mapped file");
            use_copies(checker, id);
        }
        checker.leave(call, 0);
        if !checker.leads() {
            use_copies(checker, id);
        }
    }
    Ok(())
}

/// After `mprotect` has changed `range`.
pub(super) fn note_protection(range: &Range<u64>, protection: u32) -> Result<(), Errno> {
    let protection = protection & (PROT_READ | PROT_WRITE | PROT_EXEC);
    let mut space = ADDRESS_SPACE.lock();
    space.files.update(range, |file| {
        (file.protection, file.was_writable) = (protection, file.was_writable || protection & PROT_WRITE != 0)
    });
    let mut protected = space.files.within(range).filter(|file| file.is_write_protected);
    protected.try_for_each(|file| mm::protect(file.range.start, file.length(), protection & !PROT_WRITE).map(drop))
}

/// After any call that may have removed a mapping.
pub(super) fn release_unmapped() {
    while let Some(file) = { ADDRESS_SPACE.lock().files.take_unmapped() } {
        monitor::notify(Request::UnmapFile { file });
    }
}
