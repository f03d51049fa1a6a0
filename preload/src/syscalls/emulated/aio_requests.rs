//! `io_submit` and `io_cancel`. A request is carried out as it is submitted, as the kernel does with one on a buffered
//! file. Only a poll waits.

use linux_raw_sys::general::*;
use mvx_abi::canonical::Segments;

use super::aio_ring::{Pending, Ring};
use super::steps::{Poll, Steps, outside_shim};
use crate::arch::uaccess::{get_user, put_user};
use crate::check::{CallError, Outcome};
use crate::prelude::*;

const READ: u16 = 0;
const WRITE: u16 = 1;
const SYNC: u16 = 2;
const SYNC_DATA: u16 = 3;
const POLL: u16 = 5;
const READ_SEGMENTS: u16 = 7;
const WRITE_SEGMENTS: u16 = 8;
const NOTIFIES: u32 = 1;
const KEY_AT: u64 = core::mem::offset_of!(Request, key) as u64;

/// `struct iocb`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Request {
    data: u64,
    key: u32,
    transfer_flags: u32,
    operation: u16,
    priority: i16,
    fd: i32,
    buffer: u64,
    length: u64,
    offset: i64,
    reserved: u64,
    flags: u32,
    eventfd: i32,
}

fn invalid<T>() -> Result<T, CallError> {
    Err(Errno(EINVAL).into())
}

pub fn submit(steps: &mut Steps<'_, '_>, context: u64, count: isize, list: u64) -> Outcome {
    let slots = Ring::find(steps.checker.process, context)?.slots();
    let count = u64::try_from(count).or(invalid())?.min(slots.into());
    for index in 0..count {
        let address = get_user::<usize>(list.wrapping_add(index * size_of::<usize>() as u64)).map_err(CallError::from);
        match address.and_then(|address| submit_one(steps, context, outside_shim(address as u64))) {
            Err(CallError::Errno(_)) if index > 0 => return Ok(index as i64),
            outcome => outcome?,
        }
    }
    Ok(count as i64)
}

fn submit_one(steps: &mut Steps<'_, '_>, context: u64, address: u64) -> Result<(), CallError> {
    let (process, request) = (steps.checker.process, get_user::<Request>(address)?);
    if request.reserved != 0 || usize::try_from(request.buffer).is_err() || isize::try_from(request.length).is_err() {
        return invalid();
    }
    Ring::find(process, context)?.reserve()?;
    let outcome = carry_out(steps, &request, address);
    let ring = Ring::find(process, context);
    let notified = if request.flags & NOTIFIES == 0 { -1 } else { request.eventfd.into() };
    let pending =
        Pending { data: request.data, request: address, fd: request.fd, events: request.buffer as u32, notified };
    match outcome {
        Ok(Some(result)) => ring?.complete(steps, &pending, result),
        Ok(None) => {
            steps.commit();
            ring?.set_polls(&[ring?.polls()?, [pending].into()].concat())?;
            ring?.wake(steps)
        }
        Err(failure) => {
            let _ = ring.map(Ring::release);
            Err(failure)
        }
    }
}

/// The result for the event, or `None` if that is yet to come. An error is that of the submission.
fn carry_out(steps: &mut Steps<'_, '_>, request: &Request, address: u64) -> Result<Option<i64>, CallError> {
    if request.fd < 0 {
        return Err(Errno(EBADF).into());
    } else if request.flags & NOTIFIES != 0 {
        check_eventfd(steps, request.eventfd)?;
    }
    put_user(address + KEY_AT, &0u32)?;
    let is_bare = (request.length, request.offset, request.transfer_flags) == (0, 0, 0);
    match request.operation {
        READ | WRITE | READ_SEGMENTS | WRITE_SEGMENTS if request.offset >= 0 => transfer(steps, request).map(Some),
        SYNC | SYNC_DATA if is_bare && request.buffer == 0 => {
            let number = if request.operation == SYNC { numbers::fsync } else { numbers::fdatasync };
            let result = steps.make(number, &[request.fd as u64])?;
            event_result(result, &[EBADF, EINVAL]).map(Some)
        }
        POLL if is_bare && request.buffer <= u16::MAX.into() => {
            let mut poll = [Poll { fd: request.fd, events: request.buffer as u16, found: 0 }];
            // With a signal waiting it fails if it finds nothing, which is an answer too.
            steps.poll(&mut poll, Some(Duration::ZERO), [0; 2])?;
            match u32::from(poll[0].found) {
                POLLNVAL => Err(Errno(EBADF).into()),
                found => Ok((found != 0).then_some(found.into())),
            }
        }
        // A bad descriptor comes before anything else that is wrong.
        _ => checked(steps.make(numbers::fcntl, &[request.fd as u64, F_GETFD.into()])?).map(|_| invalid())?,
    }
}

/// The kernel finds the errors in `early` before it starts a request.
fn event_result(result: i64, early: &[u32]) -> Outcome {
    match checked(result) {
        Err(Errno(number)) if early.contains(&number) || result == RESTART => Err(Errno(number).into()),
        _ if result == RESTART_IF_ASKED => Ok(error(EINTR)),
        _ => Ok(result),
    }
}

fn transfer(steps: &mut Steps<'_, '_>, request: &Request) -> Outcome {
    let number = if [READ, READ_SEGMENTS].contains(&request.operation) { numbers::preadv2 } else { numbers::pwritev2 };
    let (segments, count) = match request.operation {
        READ | WRITE => {
            (steps.checker.scratch.value(&[outside_shim(request.buffer) as usize, request.length as usize])?, 1)
        }
        _ if request.length > UIO_MAXIOV.into() => return invalid(),
        _ => (outside_shim(request.buffer), request.length),
    };
    Segments::read(&steps.checker.memory(), segments, count as usize)?;
    // The kernel drops this flag, since nobody would poll for the request.
    let flags = u64::from(request.transfer_flags & !RWF_HIPRI);
    let mut at = |offset: i64| steps.make(number, &[request.fd as u64, segments, count, offset as u64, 0, flags]);
    match checked(at(request.offset)?) {
        Err(Errno(ESPIPE)) => event_result(at(-1)?, &[EBADF, EOPNOTSUPP]),
        Err(Errno(EISDIR)) => invalid(),
        result => event_result(raw(result), &[EBADF, EOPNOTSUPP]),
    }
}

/// An eventfd has no type of file. The other descriptors that have none refuse the write.
fn check_eventfd(steps: &mut Steps<'_, '_>, fd: i32) -> Result<(), CallError> {
    let (path, status) = (steps.checker.scratch.value(&0u8)?, steps.checker.scratch.room(size_of::<statx>())?);
    checked(steps.make(numbers::statx, &[fd.max(-1) as u64, path, AT_EMPTY_PATH.into(), STATX_TYPE.into(), status])?)?;
    let mode: u16 = get_user(status + core::mem::offset_of!(statx, stx_mode) as u64)?;
    if u32::from(mode) & S_IFMT == 0 { Ok(()) } else { invalid() }
}

/// Ends the poll that `request` has submitted. Returns whether it was still waiting.
pub fn end_poll(steps: &mut Steps<'_, '_>, context: u64, request: u64, result: i64) -> Result<bool, CallError> {
    let ring = Ring::find(steps.checker.process, context)?;
    let mut polls = ring.polls()?;
    let Some(index) = polls.iter().position(|poll| poll.request == request) else { return Ok(false) };
    let ended = polls.remove(index);
    ring.set_polls(&polls)?;
    ring.complete(steps, &ended, result).map(|()| true)
}

pub fn cancel(steps: &mut Steps<'_, '_>, context: u64, request: u64) -> Outcome {
    let is_ended = get_user::<u32>(request.wrapping_add(KEY_AT))? == 0 && end_poll(steps, context, request, 0)?;
    Ok(error(if is_ended { EINPROGRESS } else { EINVAL }))
}
