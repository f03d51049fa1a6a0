//! `io_getevents` and `io_pgetevents`: take events from the ring, and wait for more.

use linux_raw_sys::general::*;
use mvx_abi::generated::structs::TIMESPEC;
use mvx_abi::memory::read_field;

use super::aio_requests::end_poll;
use super::aio_ring::{EVENT_SIZE, Ring};
use super::steps::{Poll, Steps, outside_shim};
use crate::arch::uaccess::{get_optional, get_user};
use crate::check::{CallError, Outcome};
use crate::prelude::*;

/// No other thread can end a wait in `ppoll`, so that looks at the ring again this often.
const SLICE: Duration = Duration::from_millis(5);

/// A time in the past is zero.
fn read_time(address: u64) -> Result<Duration, Fault> {
    let time: [u8; TIMESPEC.size(Arch::NATIVE)] = get_user(address)?;
    let [seconds, nanoseconds] = [0, 1].map(|at| (read_field(Arch::NATIVE, &TIMESPEC.fields[at], &time) as i64).max(0));
    Ok(Duration::from_secs(seconds.min(i32::MAX.into()) as u64) + Duration::from_nanos(nanoseconds as u64))
}

fn now(steps: &mut Steps<'_, '_>) -> Result<Duration, CallError> {
    let time = steps.checker.scratch.value(&[0u64; 2])?;
    checked(steps.make(numbers::clock_gettime, &[CLOCK_MONOTONIC.into(), time])?)?;
    Ok(read_time(time)?)
}

pub fn get(steps: &mut Steps<'_, '_>, [context, least, most, events, timeout, mask]: Arguments) -> Outcome {
    let timeout = (timeout != 0).then(|| read_time(timeout)).transpose()?;
    let [mask, mask_size] = get_optional::<[usize; 2]>(mask)?.unwrap_or_default().map(|word| word as u64);
    let (least, most, mut taken) = (least as isize as i64, most as isize as i64, 0);
    if least < 0 || least > most || mask != 0 && mask_size != 8 {
        return Ok(error(EINVAL));
    }
    let wanted = Wanted { context, least, most, events, timeout, mask: [outside_shim(mask), mask_size] };
    match collect(steps, &wanted, &mut taken) {
        Err(CallError::Errno(_)) if taken > 0 => Ok(taken),
        outcome => outcome.map(|()| taken),
    }
}

struct Wanted {
    context: u64,
    least: i64,
    most: i64,
    events: u64,
    timeout: Option<Duration>,
    mask: [u64; 2],
}

fn collect(steps: &mut Steps<'_, '_>, wanted: &Wanted, taken: &mut i64) -> Result<(), CallError> {
    let (process, mut deadline, mut has_waited) = (steps.checker.process, None, false);
    if !Ring::find(process, wanted.context)?.polls()?.is_empty() {
        poll(steps, wanted.context, Some(Duration::ZERO), [0; 2])?;
    }
    loop {
        // Before the look at the ring, since any step lets other threads add to it.
        let left = match wanted.timeout {
            Some(timeout) if !timeout.is_zero() && wanted.least > 0 => {
                let now = now(steps)?;
                Some(deadline.get_or_insert(now + timeout).saturating_sub(now))
            }
            timeout => timeout,
        };
        let ring = Ring::find(process, wanted.context)?;
        while *taken < wanted.most && ring.take(wanted.events.wrapping_add(*taken as u64 * EVENT_SIZE))? {
            steps.commit();
            *taken += 1;
        }
        if *taken >= wanted.least || left.is_some_and(|left| left.is_zero()) {
            return Ok(());
        } else if has_waited && *taken == 0 && left.is_none() {
            // That frees the scratch memory, of which a wait without end would take ever more.
            return Ok(checked(RESTART).map(drop)?);
        }
        let result = if wanted.mask[0] != 0 || !ring.polls()?.is_empty() {
            let limit = if process.shares_turn() { Some(left.map_or(SLICE, |left| left.min(SLICE))) } else { left };
            poll(steps, wanted.context, limit, wanted.mask)?
        } else {
            let ([futex, seen], limit) = (ring.futex()?, steps.time(left)?);
            steps.make(numbers::futex, &[futex, FUTEX_WAIT_PRIVATE.into(), seen, limit])?
        };
        match checked(result) {
            Ok(_) | Err(Errno(EAGAIN | ETIMEDOUT)) => has_waited = true,
            Err(_) if result == RESTART_IF_ASKED => return Err(Errno(EINTR).into()),
            Err(failure) => return Err(failure.into()),
        }
    }
}

/// Waits for the context's polls, and ends those that have found something.
fn poll(steps: &mut Steps<'_, '_>, context: u64, limit: Option<Duration>, mask: [u64; 2]) -> Outcome {
    let waiting = Ring::find(steps.checker.process, context)?.polls()?;
    let mut polls: Vec<_> = waiting.iter().map(|it| Poll { fd: it.fd, events: it.events as u16, found: 0 }).collect();
    let result = steps.poll(&mut polls, limit, mask)?;
    for (pending, poll) in waiting.iter().zip(polls).filter(|(_, poll)| poll.found != 0) {
        end_poll(steps, context, pending.request, poll.found.into())?;
    }
    Ok(result)
}
