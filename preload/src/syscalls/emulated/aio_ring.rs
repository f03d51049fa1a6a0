//! A context of Linux AIO: a ring of events in the program's memory, which libaio and fio also read for themselves.
//!
//! The mapping has the kernel's `aio_ring`, and after it the shim's own part. The program can change either, so no
//! count in them is trusted. Every variant changes its ring in the same steps, with the turn.

use linux_raw_sys::general::*;

use super::steps::Steps;
use crate::arch::uaccess::{MIN_PAGE_SIZE, get_user, put_user};
use crate::check::{CallError, Outcome};
use crate::log::Note;
use crate::mm::ADDRESS_SPACE;
use crate::prelude::*;
use crate::task::{Key, Process};
use crate::{monitor, sys};

const MAGIC: u32 = 0xa10a_10a1;
const HEAD: u64 = 8;
const TAIL: u64 = 12;
/// The header has the size of an event.
pub const EVENT_SIZE: u64 = size_of::<Event>() as u64;

/// `struct io_event`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Event {
    data: u64,
    request: u64,
    result: [i64; 2],
}

/// What is kept of a request until its event is in the ring.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Pending {
    pub data: u64,
    pub request: u64,
    pub fd: i32,
    pub events: u32,
    /// The eventfd that hears of it, or -1.
    pub notified: i64,
}

/// The start of the shim's part. The polls that wait follow it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct State {
    /// A futex, which changes with anything that a waiter must see.
    changes: u32,
    /// The requests that have a place in the ring and no event yet.
    reserved: u32,
    polls: u32,
    unused: [u32; 5],
}

#[derive(Clone, Copy)]
pub struct Ring {
    address: u64,
    slots: u32,
}

impl Ring {
    /// To be called again after each step, in which another thread may have destroyed the context.
    pub fn find(process: &Process, address: u64) -> Result<Self, Errno> {
        let slots = process.values.lock().get(Key::AioRing(address)).ok_or(Errno(EINVAL))?;
        Ok(Self { address, slots: slots as u32 })
    }

    /// Of the kernel's part, and of the shim's.
    fn part_size(self) -> u64 {
        (u64::from(self.slots) + 1) * EVENT_SIZE
    }

    fn slot(self, index: u32) -> u64 {
        self.address + (u64::from(index) + 1) * EVENT_SIZE
    }

    fn position(self, offset: u64) -> Result<u32, Fault> {
        Ok(get_user::<u32>(self.address + offset)? % self.slots)
    }

    fn state(self) -> Result<State, Fault> {
        get_user(self.address + self.part_size())
    }

    fn change(self, change: impl FnOnce(&mut State)) -> Result<(), Fault> {
        let mut state = self.state()?;
        change(&mut state);
        put_user(self.address + self.part_size(), &state)
    }

    /// The address of the futex, and its value now.
    pub fn futex(self) -> Result<[u64; 2], Fault> {
        Ok([self.address + self.part_size(), self.state()?.changes.into()])
    }

    pub fn slots(self) -> u32 {
        self.slots
    }

    pub fn reserve(self) -> Result<(), Errno> {
        let unread = (self.position(TAIL)? + self.slots - self.position(HEAD)?) % self.slots;
        if unread.saturating_add(self.state()?.reserved) >= self.slots - 1 {
            return Err(Errno(EAGAIN));
        }
        Ok(self.change(|state| state.reserved = state.reserved.wrapping_add(1))?)
    }

    pub fn release(self) -> Result<(), Fault> {
        self.change(|state| state.reserved = state.reserved.saturating_sub(1))
    }

    pub fn polls(self) -> Result<Vec<Pending>, Fault> {
        (0..self.state()?.polls.min(self.slots)).map(|index| get_user(self.slot(index) + self.part_size())).collect()
    }

    pub fn set_polls(self, polls: &[Pending]) -> Result<(), Fault> {
        (0..self.slots).zip(polls).try_for_each(|(index, poll)| put_user(self.slot(index) + self.part_size(), poll))?;
        self.change(|state| state.polls = polls.len() as u32)
    }

    /// Moves the oldest event to `address`, if there is one.
    pub fn take(self, address: u64) -> Result<bool, Fault> {
        let head = self.position(HEAD)?;
        if head == self.position(TAIL)? {
            return Ok(false);
        }
        put_user(address, &get_user::<Event>(self.slot(head))?)?;
        put_user(self.address + HEAD, &((head + 1) % self.slots)).map(|()| true)
    }

    /// Ends a request for which a place is reserved.
    pub fn complete(self, steps: &mut Steps<'_, '_>, pending: &Pending, result: i64) -> Result<(), CallError> {
        steps.commit();
        let tail = self.position(TAIL)?;
        put_user(self.slot(tail), &Event { data: pending.data, request: pending.request, result: [result, 0] })?;
        put_user(self.address + TAIL, &((tail + 1) % self.slots))?;
        self.release()?;
        self.wake(steps)?;
        if pending.notified >= 0 {
            let one = steps.checker.scratch.value(&1u64)?;
            steps.make(numbers::write, &[pending.notified as u64, one, 8])?;
        }
        Ok(())
    }

    pub fn wake(self, steps: &mut Steps<'_, '_>) -> Result<(), CallError> {
        self.change(|state| state.changes = state.changes.wrapping_add(1))?;
        if steps.checker.process.shares_turn() {
            steps.make(numbers::futex, &[self.futex()?[0], FUTEX_WAKE_PRIVATE.into(), i32::MAX as u64])?;
        }
        Ok(())
    }
}

/// The leader's `fs.aio-max-nr`.
fn host_limit() -> u32 {
    const DEFAULT: u32 = 1 << 16;
    let mut text = [0; 24];
    let file = sys::open(AT_FDCWD, c"/proc/sys/fs/aio-max-nr", O_RDONLY);
    let length = file.and_then(|file| sys::read(file.0, &mut text)).unwrap_or(0) as usize;
    let limit = str::from_utf8(text[..length].trim_ascii()).ok().and_then(|text| text.parse::<u64>().ok());
    limit.map_or(DEFAULT, |limit| limit.try_into().unwrap_or(u32::MAX))
}

/// `io_setup`.
pub fn set_up(steps: &mut Steps<'_, '_>, count: u32, context: u64) -> Outcome {
    const MOST_EVENTS: u32 = 1 << 22;
    let checker = &mut *steps.checker;
    if !checker.process.is_serial() {
        if checker.leads() {
            monitor::warn("io_setup fails with ENOSYS: parallel threads would not see its events in one order");
        }
        return Ok(error(ENOSYS));
    }
    let limit = checker.share(Note::Word, if checker.leads() { host_limit() } else { 0 });
    if get_user::<usize>(context)? != 0 || count == 0 || count > MOST_EVENTS {
        return Ok(error(EINVAL));
    } else if count > limit {
        return Ok(error(EAGAIN));
    }
    // As in the kernel, there is room for twice what is asked, in whole pages.
    let size = ((2 * u64::from(count) + 3) * EVENT_SIZE).next_multiple_of(MIN_PAGE_SIZE as u64);
    let (protection, flags) = (PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS);
    let address = ADDRESS_SPACE.lock().map([0, 2 * size, protection.into(), flags.into(), u64::MAX, 0])?;
    let slots = (size / EVENT_SIZE - 1) as u32;
    let header = [0, slots, 0, 0, MAGIC, 1, 0, EVENT_SIZE as u32];
    if put_user(address, &header).and_then(|()| put_user(context, &(address as usize))).is_err() {
        return Ok(raw(ADDRESS_SPACE.lock().unmap(address, 2 * size).and(Err(Errno(EFAULT)))));
    }
    checker.process.values.lock().set(Key::AioRing(address), slots.into());
    Ok(0)
}

/// `io_destroy`.
pub fn destroy(steps: &mut Steps<'_, '_>, context: u64) -> Outcome {
    let ring = Ring::find(steps.checker.process, context)?;
    steps.commit();
    steps.checker.process.values.lock().remove(Key::AioRing(context));
    ring.wake(steps)?;
    Ok(raw(ADDRESS_SPACE.lock().unmap(context, 2 * ring.part_size())))
}
