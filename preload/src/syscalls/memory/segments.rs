//! System V shared memory. A follower maps a copy, which it fills from the log.

use linux_raw_sys::general::*;
use mvx_abi::generated::structs::SHMID_DS;
use mvx_abi::memory::read_field;
use mvx_abi::request::{FileId, IS_NEW, Purpose, Request};
use mvx_state::file_mappings::FileMapping;

use super::{code, files, outside_writers};
use crate::check::{Checker, Outcome, Role};
use crate::log::{FollowerLog, Note};
use crate::mm::{self, ADDRESS_SPACE};
use crate::monitor::{self, OrFail};
use crate::prelude::*;
use crate::sys;
use crate::syscalls::fs::mapped_writes;
use crate::task::Thread;

const SHM_RDONLY: u64 = 0o10000;
const SHM_EXEC: u64 = 0o100000;

pub fn attach(checker: &mut Checker<'_>, call: &Call) -> Outcome {
    let ([id, wanted, flags, ..], memory) = (call.arguments, checker.memory());
    checker.check(call, Class::Critical)?;
    (flags & SHM_EXEC != 0).then(|| crate::patch::counter::note_new_code(true));
    let own = if checker.leads() { attach_for_real(checker.thread, call) } else { Ok((0, 0)) };
    let (mut address, size) = checker.leave_with(call, own)?;
    let (size, may_write) = (checker.share(Note::Word, size), flags & SHM_RDONLY == 0);
    let protection =
        PROT_READ | if may_write { PROT_WRITE } else { 0 } | if flags & SHM_EXEC == 0 { 0 } else { PROT_EXEC };
    let id = FileId([u64::MAX, id & 0xffff_ffff]);
    match &mut checker.role {
        Role::Leader(leader) => {
            mapped_writes::log_memory(&mut leader.log, 0, memory.bytes(address, size as usize), true)
        }
        Role::Follower(follower) => {
            let placement = MAP_SHARED | if wanted == 0 { 0 } else { MAP_FIXED };
            let arguments = [mm::page_of(wanted), size, protection.into(), placement.into(), 0, 0];
            address = map_copy(&mut follower.log, id, arguments).or_fail("map a copy of a segment");
        }
    }
    let (range, is_copy) = (mm::pages(address, size), !checker.leads());
    let file = FileMapping {
        range,
        id,
        protection,
        may_write,
        is_copy,
        is_shared: true,
        is_written: true,
        ..Default::default()
    };
    checker.process.begin_sharing();
    ADDRESS_SPACE.lock().files.insert(file.clone());
    outside_writers::watch(checker, &file);
    files::release_unmapped();
    Ok(address as i64)
}

/// A copy that other processes have attached holds their addresses, and stays as it is.
fn map_copy(log: &mut FollowerLog, file: FileId, mut arguments: Arguments) -> Result<u64, Errno> {
    let mut reply = monitor::request(Request::OpenMapped { file, purpose: Purpose::Segment }, None)?;
    let (copy, is_new) = (reply.next_descriptor()?, reply.value & IS_NEW != 0);
    sys::ftruncate(copy.0, mm::whole_pages(arguments[1]))?;
    mapped_writes::fill(log, is_new.then_some(&copy));
    arguments[4] = copy.0 as u64;
    ADDRESS_SPACE.lock().map(arguments)
}

/// Returns the address and the size.
fn attach_for_real(thread: &Thread, call: &Call) -> Result<(u64, u64), Errno> {
    let ([id, wanted, flags, ..], mut status) = (call.arguments, [0; _]);
    if flags & SHM_RDONLY == 0 {
        files::refuse_if_strict(thread.process())?;
    }
    sys::segment_status(id, &mut status)?;
    let size = read_field(Arch::NATIVE, const { SHMID_DS.field("shm_segsz") }, &status);
    if wanted != 0 && flags & SHM_EXEC != 0 {
        code::check_executable(thread, &mm::pages(wanted, size))?;
    }
    let address = ADDRESS_SPACE.lock().attach(call.arguments, size, flags & SHM_EXEC != 0)?;
    if flags & SHM_RDONLY == 0 {
        monitor::notify(Request::MappedShared);
    }
    // Before the record ends, so that the contents are read with the turn.
    thread.process().variant.maps_files.store(1, SeqCst);
    thread.process().begin_sharing();
    Ok((address, size))
}

/// Unmapping a segment detaches it too.
pub fn detach(address: u64) -> Outcome {
    let mut space = ADDRESS_SPACE.lock();
    let first = space.files.at(address).filter(|it| it.id.is_segment() && it.range.start == address && it.offset == 0);
    let id = first.ok_or(Errno(EINVAL))?.id;
    // `mprotect` may have divided it.
    let rest = address..u64::MAX;
    let last = space.files.within(&rest).take_while(|it| it.id == id && it.offset == it.range.start - address).last();
    let result = raw(space.unmap(address, last.map_or(0, |last| last.range.end - address)));
    drop(space);
    files::release_unmapped();
    Ok(result)
}
