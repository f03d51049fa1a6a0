//! What a shim leaves for that of the next program, across an exec.

use mvx_abi::seccomp::Instruction;

use crate::arch::uaccess::pointers;
use crate::prelude::*;
use crate::sys::{self, Fd, message};
use crate::task::Thread;
use crate::task::seccomp::Chain;

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct ExecState {
    pub mask: u64,
    pub ignored: u64,
    pub stack_limit: u64,
    pub placement: Placement,
    pub log: u32,
    /// The exec's line of the table, and the thread that made it.
    pub line: u32,
    pub tid: u32,
    pub argument_count: u32,
    pub root: i32,
    /// How many instructions of seccomp filters follow.
    filter_length: u32,
}

/// How far a follower has come in finding its program a place.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Placement {
    /// The start and end of the leader's program.
    pub leaders: [u64; 2],
    /// Where the last try put the program.
    pub last: u64,
    pub tries: u64,
}

impl ExecState {
    pub fn new(thread: &Thread, mask: u64, line: usize, arguments: u64) -> Self {
        Self {
            mask,
            ignored: thread.process().signals.ignored(),
            stack_limit: sys::limit(linux_raw_sys::general::RLIMIT_STACK)[0],
            log: thread.log().id,
            line: line as u32,
            tid: thread.tid(),
            argument_count: pointers(arguments).count() as u32,
            root: thread.process().root.load(Relaxed),
            ..Self::default()
        }
    }

    pub fn read(socket: &Fd) -> Result<(Self, Option<Chain>), Errno> {
        let (mut state, receive) =
            (Self::default(), |to: &mut [u8]| message::receive::<0>(socket.0, [to, &mut []], &mut [], 0));
        receive(bytemuck::bytes_of_mut(&mut state))?;
        let mut filters = alloc::vec![Instruction::zeroed(); state.filter_length as usize];
        let received = (!filters.is_empty()).then(|| receive(bytemuck::cast_slice_mut(&mut filters))).transpose()?;
        Ok((state, received.map(|_| filters.into())))
    }

    /// Into a socket: the program's `RLIMIT_FSIZE` applies to any file, and its seccomp filters to `write`.
    pub(super) fn write(mut self, filters: &[Instruction]) -> Result<Fd, Errno> {
        let [reading, writing] = sys::with_spare_descriptors(message::socket_pair)?;
        self.filter_length = filters.len() as u32;
        let messages = [bytemuck::bytes_of(&self), bytemuck::cast_slice(filters)].into_iter();
        messages.filter(|it| !it.is_empty()).try_for_each(|it| message::send::<0>(writing.0, [it, &[]], &[]))?;
        Ok(reading)
    }
}
