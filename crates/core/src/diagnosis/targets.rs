//! What the descriptors of a call lead to, in the leader.

use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;

use mvx_abi::table::positions;
use rustix::net::{SocketAddrAny, SocketAddrUnix, SocketType, getpeername, getsockname, sockopt};
use rustix::process::{PidfdGetfdFlags, pidfd_getfd};

use crate::model::report::Descriptor;
use crate::os::proc;
use crate::stream::text::{self, Record};

/// The descriptors that these calls name. `of` gives their targets later.
pub fn named_by<'a>(records: impl IntoIterator<Item = &'a Record<'a>>) -> Vec<Descriptor> {
    let of = |record: &'a Record<'a>| positions(record.spec.descriptors).filter_map(|at| record.enter.word(at));
    let numbers: std::collections::BTreeSet<_> = records.into_iter().flat_map(of).map(|word| word as i32).collect();
    let descriptor = |number| Descriptor { number, target: "unknown".into() };
    numbers.into_iter().filter(|number| *number >= 0).map(descriptor).collect()
}

pub fn of(pid: u32, number: i32) -> String {
    let link = match std::fs::read_link(format!("/proc/{pid}/fd/{number}")) {
        Ok(link) => link,
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return "not open".into(),
        Err(error) => return format!("unknown: {error}"),
    };
    let socket = || pidfd_getfd(proc::pidfd(pid).ok()?, number, PidfdGetfdFlags::empty()).ok();
    let ends = link.as_os_str().as_bytes().starts_with(b"socket:").then(|| ends(&socket()?)).flatten();
    text::name(&ends.unwrap_or_else(|| link.to_string_lossy().into()))
}

fn ends(socket: &OwnedFd) -> Option<String> {
    let (own, peer) = (getsockname(socket).ok()?, getpeername(socket).ok().flatten());
    let kind = match (SocketAddr::try_from(own.clone()), sockopt::socket_type(socket).ok()?) {
        (Ok(_), SocketType::STREAM) => "TCP",
        (Ok(_), SocketType::DGRAM) => "UDP",
        (Ok(_), _) => "IP",
        (Err(_), _) => "Unix",
    };
    let peer = peer.and_then(address).map_or(String::new(), |peer| format!(", connected to {peer}"));
    Some(format!("{kind} socket at {}{peer}", address(own)?))
}

fn address(address: SocketAddrAny) -> Option<String> {
    SocketAddr::try_from(address.clone()).map(|address| address.to_string()).ok().or_else(|| {
        let address = SocketAddrUnix::try_from(address).ok()?;
        let name = address.abstract_name().map(|name| [b"@", name].concat());
        Some(address.path_bytes().or(name.as_deref()).map_or("no name".into(), text::quoted))
    })
}
