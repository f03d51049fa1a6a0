//! One entry of an array that a call reads or writes.

use crate::arch::Struct;

#[derive(Clone, Copy, Debug)]
pub enum Element {
    /// This many bytes, laid out alike on every architecture and without padding.
    Plain(usize),
    Fields(&'static Struct),
}
