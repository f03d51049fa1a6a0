//! Socket options of which the kernel uses only a part, as one of their fields says. Programs leave the rest unset.
//!
//! Each is replaced by a copy in which that rest is zero. The copy is both compared and given to the kernel.

use linux_raw_sys::net::{AF_INET, AF_INET6, IPPROTO_IPV6};
use mvx_abi::arch::Field;
use mvx_abi::generated::constants::{IP_MSFILTER, TCP_MD5SIG_EXT};
use mvx_abi::generated::structs::{GROUP_FILTER_REQUEST, IP_FILTER_REQUEST};
use mvx_abi::memory::{Memory, read_field};

use crate::arch::uaccess::get_user;
use crate::check::{Checker, Outcome};
use crate::prelude::*;

/// The size of `sockaddr_storage`.
const ADDRESS: usize = 128;

fn clear_from(bytes: &mut [u8], start: usize) {
    bytes.get_mut(start..).unwrap_or_default().fill(0);
}

fn short_at(bytes: &[u8], offset: usize) -> usize {
    bytes.get(offset..).and_then(<[u8]>::first_chunk).map_or(0, |short| u16::from_ne_bytes(*short).into())
}

/// Keeps the family and the host of a socket address.
fn keep_host(address: &mut [u8], is_ipv6: bool) {
    let host = if is_ipv6 { 8..24 } else { 4..8 };
    address.get_mut(2..host.start).unwrap_or_default().fill(0);
    clear_from(address, host.end);
}

/// Makes a `setsockopt` with a copy of its value that `clear` has changed. A value that cannot be read, or is too
/// long to be valid, is compared as it is.
fn set_option(checker: &mut Checker<'_>, call: &mut Call, clear: impl FnOnce(&mut Vec<u8>)) -> Outcome {
    const LONGEST: usize = 1 << 20;
    let (length, memory) = (call.arguments[4] as u32 as usize, checker.memory());
    if let Some(Ok(value)) = (1..=LONGEST).contains(&length).then(|| memory.read(call.arguments[3], length)) {
        let mut value = value.to_vec();
        clear(&mut value);
        if let Ok(copy) = checker.scratch.bytes(&value) {
            (call.arguments[3], call.arguments[4]) = (copy, value.len() as u64);
        }
    }
    checker.replicate(call)
}

/// `SO_BINDTODEVICE`, `TCP_CONGESTION` and `TCP_ULP` take a name, which ends at its NUL.
pub fn name_option(checker: &mut Checker<'_>, call: &mut Call) -> Outcome {
    set_option(checker, call, |name| name.iter_mut().skip_while(|byte| **byte != 0).for_each(|byte| *byte = 0))
}

/// `struct packet_mreq`, whose `mr_alen` says how much of the address counts.
pub fn packet_membership(checker: &mut Checker<'_>, call: &mut Call) -> Outcome {
    const LENGTH_AT: usize = 6;
    const ADDRESS_AT: usize = 8;
    set_option(checker, call, |request| {
        let end = ADDRESS_AT + short_at(request, LENGTH_AT);
        clear_from(request, end);
    })
}

/// `struct tcp_md5sig`: a peer's address, and a key of `tcpm_keylen` bytes.
pub fn signature_key(checker: &mut Checker<'_>, call: &mut Call) -> Outcome {
    const LENGTH_AT: usize = ADDRESS + 2;
    const KEY_AT: usize = ADDRESS + 8;
    let has_extensions = call.arguments[2] as u32 == TCP_MD5SIG_EXT.on(Arch::NATIVE) as u32;
    set_option(checker, call, |value| {
        let (family, end) = (short_at(value, 0) as u32, KEY_AT + short_at(value, LENGTH_AT));
        clear_from(value, end);
        if let (AF_INET | AF_INET6, Some(peer)) = (family, value.get_mut(..ADDRESS)) {
            keep_host(peer, family == AF_INET6);
        }
        // `tcpm_prefixlen` and `tcpm_ifindex`.
        for extension in [ADDRESS + 1..LENGTH_AT, LENGTH_AT + 2..KEY_AT].into_iter().filter(|_| !has_extensions) {
            value.get_mut(extension).unwrap_or_default().fill(0);
        }
    })
}

/// `struct group_filter`: a group and a list of sources, each a `sockaddr_storage`.
pub fn group_filter(checker: &mut Checker<'_>, call: &mut Call) -> Outcome {
    const INTERFACE: usize = 4;
    const GROUP: &Field = GROUP_FILTER_REQUEST.field("group.v4.sin_family");
    let is_ipv6 = call.arguments[1] as u32 == IPPROTO_IPV6 as u32;
    set_option(checker, call, |filter| {
        if filter.len() < GROUP_FILTER_REQUEST.size(Arch::NATIVE) {
            return;
        }
        // A 32-bit variant has no padding here. It never leads, and compares the leader's layout.
        let group = GROUP.offset(Arch::CANONICAL);
        filter.splice(INTERFACE..GROUP.offset(Arch::NATIVE), (INTERFACE..group).map(|_| 0));
        keep_host(&mut filter[group..group + ADDRESS], is_ipv6);
        let (head, sources) = filter.split_at_mut(GROUP_FILTER_REQUEST.size(Arch::CANONICAL));
        let count = read_field(Arch::CANONICAL, const { GROUP_FILTER_REQUEST.field("sources") }, head);
        sources.chunks_mut(ADDRESS).for_each(|source| keep_host(source, is_ipv6));
        clear_from(sources, (count as usize).saturating_mul(ADDRESS));
    })
}

/// Reads a multicast filter. The kernel writes as many sources as the request asks for, whatever `optlen` says, so
/// a request for more than fit fails.
pub fn source_filter(checker: &mut Checker<'_>, call: &Call) -> Outcome {
    let (layout, count, source_size) = match call.arguments[2] as u32 == IP_MSFILTER.on(Arch::NATIVE) as u32 {
        true => (IP_FILTER_REQUEST, const { IP_FILTER_REQUEST.field("sources") }, 4),
        false => (GROUP_FILTER_REQUEST, const { GROUP_FILTER_REQUEST.field("sources") }, 128),
    };
    checker.replicate_with(call, call.spec.class, |kernel, call| {
        let (size, memory) = (layout.size(Arch::NATIVE), kernel.scratch.memory());
        let needed = |request| size as u64 + source_size * read_field(Arch::NATIVE, count, request);
        match (memory.read(call.arguments[3], size).map(needed), get_user::<u32>(call.arguments[4])) {
            (Ok(needed), Ok(room)) if needed > room.into() => error(EINVAL),
            _ => kernel.execute(call),
        }
    })
}
