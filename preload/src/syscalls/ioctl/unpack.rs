//! Makes arguments of the fields of a request's struct, so that the table can follow its pointers and choose by them.

use mvx_abi::arch::{Field, FieldKind, Struct};
use mvx_abi::canonical::BAD_POINTER;
use mvx_abi::memory::{Memory, read_field};
use mvx_abi::table::kinds::{Element, Kind, Shape};

use crate::arch::uaccess::{ProgramMemory, copy_to_user, is_shims};
use crate::check::{Checker, Outcome};
use crate::execute::Kernel;
use crate::prelude::*;

/// The position of the struct. The kernel ignores the arguments after it.
pub const HOLDER: usize = 2;

fn layout(call: &Call) -> Option<&'static Struct> {
    match call.spec.arguments.get(HOLDER)?.kind() {
        Kind::In(Shape { element: Element::Fields(layout), .. }) => Some(layout),
        _ => None,
    }
}

fn position_of(call: &Call, field: &Field) -> Option<usize> {
    (HOLDER + 1..call.spec.arguments.len()).find(|at| field.name().ends_with(call.spec.arguments[*at].name))
}

/// The line that fits once the fields are arguments.
fn unpacked(memory: ProgramMemory<'_>, call: &Call) -> Call {
    let mut arguments = call.arguments;
    if let Some(layout) = layout(call) {
        let holder = memory.view(call.arguments[HOLDER], layout.size(Arch::NATIVE));
        for (field, at) in layout.fields.iter().filter_map(|field| Some((field, position_of(call, field)?))) {
            let value = read_field(Arch::NATIVE, field, holder);
            arguments[at] = if field.kind == FieldKind::Pointer && is_shims(value) { BAD_POINTER } else { value };
        }
    }
    Call::modern(numbers::ioctl, arguments)
}

/// Gives `call` its true line and arguments. Until then, whatever the further registers held has chosen the line.
pub fn choose(checker: &Checker<'_>, call: &mut Call) -> Result<(), Errno> {
    let memory = checker.memory();
    *call = unpacked(memory, &Call::modern(numbers::ioctl, call.arguments));
    if let Some(layout) = layout(call) {
        // The arguments must come from the very struct that the kernel gets.
        let holder = memory.read(call.arguments[HOLDER], layout.size(Arch::NATIVE));
        call.arguments[HOLDER] = holder.and_then(|holder| checker.scratch.bytes(holder)).unwrap_or(BAD_POINTER);
        let line = call.line;
        *call = unpacked(memory, call);
        if call.line != line && call.arguments[HOLDER] != BAD_POINTER {
            return Err(Errno(EINVAL));
        }
    }
    call.arguments[call.spec.arguments.len()..].fill(0);
    Ok(())
}

/// Makes the call with each pointer of its struct leading to that argument's buffer, and null if it is no argument.
pub fn execute(kernel: &Kernel<'_>, call: &Call) -> i64 {
    let (holder, fields) = (call.arguments[HOLDER], layout(call).map_or(&[][..], |layout| layout.fields));
    let mut pointers = fields.iter().filter(|field| field.kind == FieldKind::Pointer);
    let packed = pointers.try_for_each(|field| {
        let pointer = position_of(call, field).map_or(0, |at| call.arguments[at]).to_le_bytes();
        copy_to_user(holder + field.offset(Arch::NATIVE) as u64, &pointer[..field.size(Arch::NATIVE)])
    });
    let mut arguments = call.arguments;
    arguments[HOLDER] = packed.map_or(BAD_POINTER, |()| holder);
    kernel.execute_with(call, arguments)
}

/// For a call that `choose` has seen.
pub fn run(checker: &mut Checker<'_>, call: &Call) -> Outcome {
    checker.replicate_with(call, call.spec.class, execute)
}
