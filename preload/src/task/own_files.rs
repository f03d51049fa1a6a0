//! A variant's own files of `/proc`, with its real addresses.

use linux_raw_sys::general::*;
use mvx_abi::procfs::AddressFile;
use mvx_abi::record::MAX_PAYLOAD;
use mvx_abi::request::Request;

use super::thread::Thread;
use crate::arch::uaccess::address_of;
use crate::monitor;
use crate::prelude::*;
use crate::sys::{self, Fd, Text};

pub fn open_own(thread: &Thread, kind: AddressFile) -> Result<Fd, Errno> {
    // A process whose first thread has ended shows no memory. But a thread has no `map_files`, and an emulator
    // describes its program only under the process's name.
    let is_emulated = thread.process().settings.is_emulated != 0;
    let owner = if kind == AddressFile::MapFiles || is_emulated { "self" } else { "thread-self" };
    let path = Text::new(format_args!("/proc/{owner}/{}\0", kind.name()));
    let arguments = [AT_FDCWD as u64, address_of(path.as_bytes()), O_CLOEXEC.into(), 0, 0, 0];
    let open = || sys::with_spare_descriptors(|| Fd::new(sys::openat(AT_FDCWD, path.as_bytes(), O_CLOEXEC)));
    let own = thread.filters.allow(numbers::openat, arguments).then(open).and_then(Result::ok);
    own.filter(|own| is_emulated || sys::is_in_proc(own.0))
        .map_or_else(|| monitor::open(Request::OpenProcFile { kind }), Ok)
}

pub fn read_whole(fd: i32) -> Result<Vec<u8>, Errno> {
    let (mut text, mut piece) = (Vec::with_capacity(MAX_PAYLOAD), [0; 4096]);
    while let length @ 1.. = sys::pread(fd, &mut piece, text.len() as u64)? {
        text.extend_from_slice(&piece[..length as usize]);
    }
    Ok(text)
}

/// The range and the permissions of each line of `maps`.
pub fn mappings(maps: &[u8]) -> impl Iterator<Item = (Range<u64>, &[u8])> {
    maps.split(|byte| *byte == b'\n').filter_map(|line| {
        let mut fields = line.splitn(3, |byte| b"- ".contains(byte));
        let mut address = || u64::from_str_radix(str::from_utf8(fields.next()?).ok()?, 16).ok();
        Some((address()?..address()?, fields.next()?.get(..4)?))
    })
}
