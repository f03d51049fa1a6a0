//! qemu-user makes a `vfork` a plain fork. `posix_spawn` needs the real thing: its child reports a failed exec through
//! the parent's stack. So the parent waits here, and takes over what a child that exits has left on that stack.

use linux_raw_sys::general::MAP_SHARED;

use crate::arch::uaccess::{ProgramMemory, copy_to_user, get_user, put_user};
use crate::mm;
use crate::prelude::*;
use crate::sys::{self, Fd};

/// How much of the parent's stack comes back, from its top frame on.
const WINDOW: usize = 8 << 10;
const LENGTH_SIZE: usize = size_of::<usize>();

/// In such a child, the parent's stack pointer and the memory that they share.
static PARENTS: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];

pub struct EmulatedVfork {
    /// For the child to pass to `begin_child`.
    pub window: [u64; 2],
    /// The child's end closes when it execs or exits.
    pipe: [Fd; 2],
}

impl EmulatedVfork {
    pub fn new(stack: u64) -> Result<Self, Errno> {
        let pipe = || {
            let mut ends = [0; 2];
            sys::pipe2(&mut ends).map(|_| ends.map(Fd))
        };
        let shared = mm::map_anonymous(0, (LENGTH_SIZE + WINDOW) as u64, MAP_SHARED)?;
        Ok(Self { window: [stack, shared], pipe: sys::with_spare_descriptors(pipe)? })
    }

    pub fn wait_for_child(self, memory: ProgramMemory<'_>) {
        let Self { window: [stack, shared], pipe: [reading, writing] } = self;
        drop(writing);
        while sys::read(reading.0, &mut [0]) == Err(Errno(EINTR)) {}
        let words =
            memory.bytes(shared + LENGTH_SIZE as u64, get_user(shared).unwrap_or(0).min(WINDOW)).chunks(LENGTH_SIZE);
        // Piece by piece, since what lies above the stack may be read-only.
        let _ = (stack..).step_by(LENGTH_SIZE).zip(words).try_for_each(|(at, word)| copy_to_user(at, word));
        let _ = mm::munmap(shared, (LENGTH_SIZE + WINDOW) as u64);
    }
}

/// In every new process under an emulator. `window` is zero after a plain fork.
pub fn begin_child(window: [u64; 2]) {
    PARENTS.iter().zip(window).for_each(|(place, value)| place.store(value, Relaxed));
}

pub fn before_exit(memory: ProgramMemory<'_>) {
    if let [stack @ (1..), shared] = PARENTS.each_ref().map(|value| value.load(Relaxed)) {
        let window = memory.bytes(stack, WINDOW);
        let _ = copy_to_user(shared + LENGTH_SIZE as u64, window).and(put_user(shared, &window.len()));
    }
}
