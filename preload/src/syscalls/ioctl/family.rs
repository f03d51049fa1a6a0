//! The requests that take another struct on an IPv6 socket than on an IPv4 one.

use linux_raw_sys::net::{SO_DOMAIN, SOL_SOCKET};

use super::unpack::{self, HOLDER};
use crate::arch::uaccess::get_user;
use crate::check::{CallError, Checker};
use crate::prelude::*;

/// As `unpack::choose`. Only the leader has the socket, so the variants ask for its family in a checked call.
pub fn choose(checker: &mut Checker<'_>, call: &mut Call) -> Result<(), CallError> {
    let (family, length) = (checker.scratch.value(&0u32)?, checker.scratch.value(&4u32)?);
    let arguments = [call.arguments[0], SOL_SOCKET.into(), SO_DOMAIN.into(), family, length, 0];
    match checked(checker.replicate(&Call::modern(numbers::getsockopt, arguments))?) {
        Err(Errno(ENOTSOCK)) => return Err(Errno(ENOTTY).into()),
        result => result?,
    };
    checker.end_record();
    call.arguments[HOLDER + 1] = get_user::<u32>(family)?.into();
    Ok(unpack::choose(checker, call)?)
}
