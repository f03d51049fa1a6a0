//! What a shim leaves for that of the next program, across an exec.

use mvx_abi::seccomp::Instruction;

use crate::arch::uaccess::pointers;
use crate::prelude::*;
use crate::sys::{self, Fd, message};
use crate::task::seccomp::Chain;
use crate::task::{DescriptorLimit, Thread};

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct ExecState {
    pub mask: u64,
    pub ignored: u64,
    pub stack_limit: u64,
    pub placement: Placement,
    pub descriptor_limit: DescriptorLimit,
    /// How many times in a row the program has been loaded again, since the variants had different files.
    pub reloads: u64,
    pub log: u32,
    /// The exec's line of the table, and the thread that made it.
    pub line: u32,
    pub tid: u32,
    pub argument_count: u32,
    pub root: i32,
    /// How many instructions of seccomp filters follow.
    pub filter_length: u32,
    /// How many epoll registrations follow those.
    pub registrations: u64,
}

/// What comes after an `ExecState`.
#[derive(Default)]
pub struct Lists {
    pub filters: Option<Chain>,
    /// The token and the data of each. An epoll set may outlast the exec.
    pub registrations: Vec<[u64; 2]>,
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
            descriptor_limit: *thread.process().descriptor_limit.lock(),
            log: thread.log().id,
            line: line as u32,
            tid: thread.tid(),
            argument_count: pointers(arguments).count() as u32,
            root: thread.process().root.load(Relaxed),
            ..Self::default()
        }
    }

    pub fn read(socket: &Fd) -> Result<(Self, Lists), Errno> {
        let receive = |to: &mut [u8]| {
            (!to.is_empty()).then(|| message::receive::<0>(socket.0, [to, &mut []], &mut [], 0)).transpose()
        };
        let mut state = Self::default();
        receive(bytemuck::bytes_of_mut(&mut state))?;
        let mut filters = alloc::vec![Instruction::zeroed(); state.filter_length as usize];
        let filters = receive(bytemuck::cast_slice_mut(&mut filters))?.map(|_| filters.into());
        let mut registrations = alloc::vec![[0; 2]; state.registrations as usize];
        receive(bytemuck::cast_slice_mut(&mut registrations))?;
        Ok((state, Lists { filters, registrations }))
    }

    /// Into a socket: the program's `RLIMIT_FSIZE` applies to any file, and its seccomp filters to `write`.
    pub(super) fn write(mut self, thread: &Thread) -> Result<Fd, Errno> {
        /// So many fit into a socket's buffer beside the filters.
        const MOST_REGISTRATIONS: usize = 4096;
        let [reading, writing] = sys::with_spare_descriptors(message::socket_pair)?;
        let filters = thread.filters.chain();
        let filters: &[Instruction] = filters.as_deref().unwrap_or_default();
        let registrations = Vec::from_iter(thread.process().values.lock().registrations().take(MOST_REGISTRATIONS));
        (self.filter_length, self.registrations) = (filters.len() as u32, registrations.len() as u64);
        let messages = [bytemuck::bytes_of(&self), bytemuck::cast_slice(filters), bytemuck::cast_slice(&registrations)];
        messages
            .into_iter()
            .filter(|it| !it.is_empty())
            .try_for_each(|it| message::send::<0>(writing.0, [it, &[]], &[]))?;
        Ok(reading)
    }
}
