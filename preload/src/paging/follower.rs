//! A follower's side: fetches the parts of its copy that it touches.
#![allow(unsafe_code)]

use linux_raw_sys::general::*;
use mvx_abi::control::{UFFDIO_API, UFFDIO_REGISTER};
use mvx_abi::request::{FileId, Request};
use mvx_state::file_mappings::FileMapping;

use crate::mm::{self, ADDRESS_SPACE};
use crate::monitor::{self, OrFail};
use crate::prelude::*;
use crate::sys::Fd;
use crate::sys::raw::{Word, syscall};
use crate::task::Thread;

/// The process's userfaultfd, or -1. Nobody reads it: it turns a missing page into `SIGBUS`.
static FAULTS: AtomicI32 = AtomicI32::new(-1);

/// Until the copy has all of `range`.
pub fn fetch(file: FileId, Range { mut start, end }: Range<u64>) -> Result<(), Errno> {
    while start < end {
        start = monitor::request(Request::FetchRange { file, start, end, is_lazy: false }, None)?.text_as()?;
    }
    Ok(())
}

pub(super) fn resolve(file: &FileMapping, address: u64) -> bool {
    let start = file.part(&(mm::page_of(address)..u64::MAX)).offset;
    match monitor::request(Request::FetchRange { file: file.id, start, end: start + 1, is_lazy: true }, None) {
        Err(Errno(ENXIO)) => false,
        fetched => fetched.map(|_| true).or_fail("fetch a part of a mapped file"),
    }
}

/// Makes the parts of `file` that the copy lacks fault. Where the host or the program forbids that, fetches them all.
pub fn register(thread: &Thread, file: &FileMapping) -> Result<(), Errno> {
    let settings = &thread.process().settings;
    // One that may lead has no place for a descriptor of its own.
    let may_try = settings.may_lead == 0 && settings.is_emulated == 0 && !thread.filters.is_on();
    if may_try && catch_faults(file).is_ok() { Ok(()) } else { fetch(file.id, file.offsets()) }
}

fn catch_faults(file: &FileMapping) -> Result<u64, Errno> {
    const API: u64 = 0xaa;
    const MODE_MISSING: u64 = 1;
    // SAFETY: each request gets a struct of its size.
    unsafe {
        if FAULTS.load(Relaxed) < 0 {
            let faults = Fd::new(syscall(numbers::userfaultfd, [(O_CLOEXEC | UFFD_USER_MODE_ONLY).into()]))?;
            syscall(
                numbers::ioctl,
                [faults.0.word(), UFFDIO_API.into(), (&mut [API, UFFD_FEATURE_SIGBUS.into(), 0]).word()],
            )?;
            // A parallel thread may have been first.
            let _ = FAULTS.compare_exchange(-1, faults.0, Relaxed, Relaxed).map(|_| faults.keep());
        }
        let mut range = [file.range.start, file.length(), MODE_MISSING, 0];
        syscall(numbers::ioctl, [FAULTS.load(Relaxed).word(), UFFDIO_REGISTER.into(), (&mut range).word()])
    }
}

/// In the child of a fork, whose mappings the kernel has not kept registered.
pub fn register_again(thread: &Thread) {
    if let parents @ 0.. = FAULTS.swap(-1, Relaxed) {
        drop(Fd(parents));
        let lazy =
            Vec::from_iter(ADDRESS_SPACE.lock().files.within(&(0..u64::MAX)).filter(|it| it.is_lazy && it.is_copy));
        lazy.iter().try_for_each(|file| register(thread, file)).or_fail("fetch a mapped file for a child");
    }
}
