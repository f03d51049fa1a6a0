//! Every struct argument of the table, filled with the same values in each architecture's layout.

use mvx_abi::arch::{Field, FieldKind, Struct};
use mvx_abi::memory::Memory;
use mvx_abi::table::TABLE;
use mvx_abi::table::kinds::{Count, Element, Kind, Shape};
use mvx_abi::{Arch, Call};

use crate::fake::{Fake, X86};

#[derive(Clone, Copy, Debug)]
pub struct Argument {
    line: usize,
    position: usize,
    pub layout: &'static Struct,
    count: Count,
}

/// The struct arguments whose shape `choose` gives.
pub fn arguments(choose: fn(Kind) -> Option<Shape>) -> Vec<Argument> {
    let all = (0..TABLE.len()).flat_map(|line| (0..TABLE[line].arguments.len()).map(move |position| (line, position)));
    all.filter_map(|(line, position)| match choose(TABLE[line].arguments[position].kind())? {
        Shape { element: Element::Fields(layout), count } => Some(Argument { line, position, layout, count }),
        _ => None,
    })
    .collect()
}

impl Argument {
    /// Enough to take several frames, where the caller chooses.
    pub fn elements(&self) -> usize {
        if let Count::Fixed(count) = self.count { count } else { 70 }
    }

    pub fn size(&self, arch: Arch) -> usize {
        self.elements() * self.layout.size(arch)
    }

    /// The call with this argument at `address`, and every other pointer null.
    pub fn call(&self, address: u64) -> Call {
        let mut arguments = [0; 6];
        arguments[self.position] = address;
        if let Count::Given(at) | Count::Returned(at) = self.count {
            arguments[at] = self.elements() as u64;
        }
        Call { line: self.line, spec: &TABLE[self.line], arguments }
    }

    /// Each field of each element that is not a pointer, and its offset.
    pub fn fields(&self, arch: Arch) -> impl Iterator<Item = (&'static Field, usize)> {
        let layout = self.layout;
        (0..self.elements()).flat_map(move |element| {
            let fields = layout.fields.iter().filter(|field| field.kind != FieldKind::Pointer);
            fields.map(move |field| (field, element * layout.size(arch) + field.offset(arch)))
        })
    }

    /// Maps the array with the values that `seed` chooses. Pointers and padding are the memory's own noise.
    pub fn fill<const A: usize>(&self, memory: &Fake<A>, seed: u32) -> u64 {
        let (arch, values) = (Fake::<A>::ARCH, X86::new(seed));
        let address = memory.room(self.size(arch));
        for (field, offset) in self.fields(arch) {
            let narrowest = Arch::ALL.iter().map(|arch| field.size(*arch)).min().unwrap();
            let mut value = values.noise(narrowest);
            if field.kind == FieldKind::Text {
                value.truncate(usize::from(value[0]) % narrowest);
                value = value.iter().map(|byte| byte | 1).chain([0]).collect();
            } else {
                let negative = field.kind == FieldKind::Signed && value[narrowest - 1] >= 0x80;
                value.resize(field.size(arch), if negative { 0xff } else { 0 });
            }
            memory.write(address + offset as u64, &value).unwrap();
            memory.mark(address + offset as u64, value.len());
        }
        address
    }
}
