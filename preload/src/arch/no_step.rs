//! The other architectures give single steps only to a debugger, or run mostly under an emulator.

use super::{Context, Interrupted};

impl Context {
    pub fn single_step(&mut self) -> bool {
        false
    }
}

impl Interrupted {
    pub fn end_single_step(&mut self) {}
}
