//! qemu-user makes a `vfork` a plain fork. `posix_spawn` needs the real thing: its child reports a failed exec through
//! the parent's stack. So the parent waits here, and takes over what a child that exits has left on that stack.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use linux_raw_sys::errno::EINTR;
use linux_raw_sys::general::*;
use mvx_abi::canonical::Memory;
use mvx_abi::generated::numbers;

use crate::control;
use crate::memory::ProgramMemory;
use crate::sys::{self, Errno, Fd, Mapping};

/// How much of the parent's stack comes back, from its top frame on.
const WINDOW: usize = 8 << 10;
const LENGTH_SIZE: usize = size_of::<usize>();

/// In such a child, the parent's stack pointer and the memory that they share.
static BORROWED: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];

pub struct Loan {
    stack: u64,
    shared: Mapping,
    /// The child's end closes when it execs or exits.
    pipe: [Fd; 2],
}

impl Loan {
    pub fn new(stack: u64) -> Result<Self, Errno> {
        let (length, flags) = (LENGTH_SIZE + WINDOW, MAP_SHARED | MAP_ANONYMOUS);
        let arguments = [0, length as u64, (PROT_READ | PROT_WRITE).into(), flags.into(), u64::MAX, 0];
        let shared = Mapping { address: sys::for_program(numbers::mmap, arguments)?, length };
        Ok(Self { stack, shared, pipe: control::with_spare_descriptors(sys::pipe)? })
    }

    /// For the child to pass to `borrow`.
    pub fn terms(&self) -> [u64; 2] {
        [self.stack, self.shared.address]
    }

    pub fn await_return(self) {
        let [reading, writing] = self.pipe;
        drop(writing);
        while sys::read(&reading, &mut [0]) == Err(Errno(EINTR)) {}
        let length = ProgramMemory.get::<usize>(self.shared.address).unwrap_or(0).min(WINDOW);
        let words = ProgramMemory.view(self.shared.address + LENGTH_SIZE as u64, length).chunks(LENGTH_SIZE);
        // Piece by piece, since what lies above the stack may be read-only.
        let _ = (self.stack..).step_by(LENGTH_SIZE).zip(words).try_for_each(|(at, word)| ProgramMemory.write(at, word));
    }
}

/// In every new process: `terms` is zero for one that borrows nothing.
pub fn borrow(terms: [u64; 2]) {
    BORROWED.iter().zip(terms).for_each(|(place, value)| place.store(value, Relaxed));
}

pub fn give_back() {
    if let [stack @ (1..), shared] = BORROWED.each_ref().map(|value| value.load(Relaxed)) {
        let window = ProgramMemory.view(stack, WINDOW);
        let _ = ProgramMemory.write(shared + LENGTH_SIZE as u64, window).and(ProgramMemory.put(shared, &window.len()));
    }
}
