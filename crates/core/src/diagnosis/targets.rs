//! What the descriptors of a call lead to, in the leader.

use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;

use mvx_abi::Class;
use mvx_abi::table::{Handler, positions};
use rustix::net::{SocketAddrAny, SocketAddrUnix, SocketType, getpeername, getsockname, sockopt};

use crate::broker::destinations::{Destinations, STDERR, identity};
use crate::model::report::{Descriptor, Destination, Output};
use crate::os::proc;
use crate::stream::text::{self, Record};

/// The descriptors that these calls name. `of` gives their targets later.
pub fn named_by<'a>(records: impl IntoIterator<Item = &'a Record<'a>>) -> Vec<Descriptor> {
    let of = |record: &'a Record<'a>| positions(record.spec.descriptors).filter_map(|at| record.enter.word(at));
    let numbers: std::collections::BTreeSet<_> = records.into_iter().flat_map(of).map(|word| word as i32).collect();
    let descriptor = |number| Descriptor { number, target: "unknown".into() };
    numbers.into_iter().filter(|number| *number >= 0).map(descriptor).collect()
}

/// The descriptor to which the call sends bytes, if it is such a call.
pub fn written_by(record: &Record<'_>) -> Option<i32> {
    let position = |name| record.spec.arguments.iter().position(|argument| argument.name == name);
    let sends =
        matches!(record.spec.handler, Handler::WriteFile | Handler::PassDescriptors) || record.spec.name == "sendto";
    let own = || position("fd").filter(|_| sends && record.spec.class == Class::Output);
    record.enter.word(position("out_fd").or_else(own)?).map(|word| word as i32)
}

/// What the call sends. It has a target only if the call names one; `receiver` gives that of a descriptor.
pub fn output_of(record: &Record<'_>) -> Option<Output> {
    written_by(record)?;
    let position = |names: &[&str]| record.spec.arguments.iter().position(|argument| names.contains(&argument.name));
    let bytes = position(&["count", "len"]).and_then(|at| record.enter.word(at)).or_else(|| record.vector_length());
    let named = position(&["addr"]).filter(|at| record.enter.word(*at) != Some(0)).map(|at| record.argument(at));
    Some(Output { bytes, target: named.filter(|address| address != "_"), was_withheld: true })
}

/// The peer of a socket, or else what `of` gives.
pub fn receiver(pid: u32, number: i32) -> String {
    let peer = || {
        let socket = proc::copy_descriptor(pid, number)?;
        SocketAddr::try_from(getpeername(socket).ok()??).ok()
    };
    match (peer(), of(pid, number)) {
        (Some(peer), _) => SocketAddr::new(peer.ip().to_canonical(), peer.port()).to_string(),
        (None, target) if target.starts_with("pipe:") => format!("a pipe (descriptor {number})"),
        (None, target) if target == "not open" => format!("descriptor {number}"),
        (None, target) => target,
    }
}

/// Where the descriptor `number` of the process `pid` leads.
pub fn destination(pid: u32, number: i32, destinations: &Destinations) -> Option<Destination> {
    let copy = |number| proc::copy_descriptor(pid, number);
    let file = copy(number)?;
    let streams = if copy(2).and_then(identity) == identity(&file) { STDERR } else { 0 };
    Destination::of(destinations.judge(file.as_fd(), (pid, streams), &[], &Default::default()).ok()?)
}

/// A file's path, or else what it is. Inodes are left out, since a run may have any number of them.
pub fn kind_or_path(file: OwnedFd) -> String {
    let (path, peer) = (proc::path_of(&file), getpeername(&file).ok().flatten().and_then(address));
    match path.to_string_lossy().split_once(":[") {
        Some((kind, _)) if path.is_relative() => {
            format!("a {kind}{}", peer.map_or(String::new(), |it| format!(" to {it}")))
        }
        _ => text::name(&path.to_string_lossy()),
    }
}

pub fn of(pid: u32, number: i32) -> String {
    let link = match std::fs::read_link(format!("/proc/{pid}/fd/{number}")) {
        Ok(link) => link,
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return "not open".into(),
        Err(error) => return format!("unknown: {error}"),
    };
    let socket = || proc::copy_descriptor(pid, number);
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
        let name = address.abstract_name().filter(|name| !name.is_empty()).map(|name| [b"@", name].concat());
        Some(address.path_bytes().or(name.as_deref()).map_or("no name".into(), text::quoted))
    })
}
