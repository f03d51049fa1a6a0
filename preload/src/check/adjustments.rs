//! What a handler may say about its call before it is checked.

use mvx_abi::Call;

#[derive(Clone, Copy)]
pub struct Adjustments {
    /// False once the handler has done something that must not happen twice.
    pub is_repeatable: bool,
    /// The position of an argument, and the value that is compared in its place.
    pub compared: Option<(usize, u64)>,
    /// The call writes a file that is mapped. So every variant must be at it, and no other thread may run meanwhile.
    pub changes_mapping: bool,
}

impl Adjustments {
    /// Whether the program can make `call` again from its start, though its handler has come as far as the check.
    pub(super) fn allow_pause(&self, call: &Call) -> bool {
        self.is_repeatable && ![Call::START, Call::INTERRUPT, Call::PAUSE].contains(&call.line)
    }

    /// `None` if that is `call` itself.
    #[inline]
    pub(super) fn comparable(&self, call: &Call) -> Option<Call> {
        let ((position, value), mut call) = (self.compared?, *call);
        call.arguments[position] = value;
        Some(call)
    }
}
