//! What held output asks of the kernel.

use core::time::Duration;

use bytemuck::Pod;
use linux_raw_sys::general::*;
use linux_raw_sys::net::*;
use mvx_abi::generated::numbers;

use crate::sys::{self, Errno, address_of, address_of_mut};

/// As much of an option as the kernel has, and zeros after that.
fn option<T: Pod>(fd: i32, level: u32, name: u32) -> Result<T, Errno> {
    let (mut value, mut length) = (T::zeroed(), size_of::<T>() as u32);
    let arguments = [fd as u64, level.into(), name.into(), address_of_mut(&mut value), address_of_mut(&mut length)];
    sys::for_program(numbers::getsockopt, arguments).map(|_| value)
}

/// Fails unless `fd` is a TCP socket.
pub fn is_established(fd: i32) -> Result<bool, Errno> {
    const ESTABLISHED: u8 = 1;
    option::<[u8; 4]>(fd, IPPROTO_TCP as u32, TCP_INFO).map(|[state, ..]| state == ESTABLISHED)
}

/// How much of the socket's send buffer is unused.
pub fn free_room(fd: i32) -> u32 {
    let [_, _, _, size, _, queued] = option::<[u32; 6]>(fd, SOL_SOCKET, SO_MEMINFO).unwrap_or_default();
    size.saturating_sub(queued)
}

pub fn send_timeout(fd: i32) -> Option<Duration> {
    let [seconds, microseconds] = option::<[u64; 2]>(fd, SOL_SOCKET, SO_SNDTIMEO_NEW).ok()?;
    Some(Duration::from_secs(seconds).saturating_add(Duration::from_micros(microseconds))).filter(|it| !it.is_zero())
}

pub fn is_nonblocking(fd: i32) -> bool {
    sys::plain(numbers::fcntl, [fd as u64, F_GETFL.into()]).is_ok_and(|flags| flags as u32 & O_NONBLOCK != 0)
}

pub fn send(fd: i32, bytes: &[u8], flags: u32) -> Result<usize, Errno> {
    let flags = flags | MSG_DONTWAIT | MSG_NOSIGNAL;
    sys::for_program(numbers::sendto, [fd as u64, address_of(bytes), bytes.len() as u64, flags.into()])
        .map(|n| n as usize)
}

pub fn set_option(fd: i32, level: u32, name: u32, value: &[u8]) -> Result<(), Errno> {
    let arguments = [fd as u64, level.into(), name.into(), address_of(value), value.len() as u64];
    sys::for_program(numbers::setsockopt, arguments).map(drop)
}

pub fn stop_watching(epoll: i32, fd: i32) {
    let _ = sys::plain(numbers::epoll_ctl, [epoll as u64, EPOLL_CTL_DEL.into(), fd as u64]);
}

pub fn position(file: i32) -> Result<u64, Errno> {
    sys::plain(numbers::lseek, [file as u64, 0, SEEK_CUR.into()])
}

pub fn set_position(file: i32, position: u64) {
    let _ = sys::plain(numbers::lseek, [file as u64, position, SEEK_SET.into()]);
}
