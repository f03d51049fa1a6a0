//! The architectures, and the types in which generated tables describe them.
//!
//! The canonical value of a name is the one that it has on the first architecture.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arch {
    X86_64,
    Aarch64,
}

pub const ARCHES: usize = Arch::ALL.len();

impl Arch {
    pub const ALL: [Self; 2] = [Self::X86_64, Self::Aarch64];
    pub const CANONICAL: Self = Self::X86_64;
    pub const NATIVE: Self = if cfg!(target_arch = "aarch64") { Self::Aarch64 } else { Self::X86_64 };

    pub const fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "aarch64",
        }
    }

    /// The size of a pointer or a `long`.
    pub const fn word(self) -> usize {
        crate::generated::structs::IOVEC.fields[0].places[self as usize].1 as usize
    }
}

/// A call's number on each architecture that has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Number(pub [Option<u32>; ARCHES]);

impl Number {
    pub const NONE: Self = Self([None; ARCHES]);

    pub const fn on(self, arch: Arch) -> Option<u32> {
        self.0[arch as usize]
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Constant {
    pub name: &'static str,
    pub values: [i64; ARCHES],
}

impl Constant {
    pub const fn on(&self, arch: Arch) -> i64 {
        self.values[arch as usize]
    }

    pub const fn canonical(&self) -> i64 {
        self.on(Arch::CANONICAL)
    }
}

/// The flags or the alternatives that one argument takes.
#[derive(Debug)]
pub struct Names {
    pub constants: &'static [Constant],
    /// Most sets are the same everywhere, and cost nothing to translate.
    uniform: bool,
}

impl Names {
    pub const fn new(constants: &'static [Constant]) -> Self {
        let (mut uniform, mut index) = (true, 0);
        while index < constants.len() * ARCHES {
            let constant = &constants[index / ARCHES];
            uniform &= constant.values[index % ARCHES] == constant.canonical();
            index += 1;
        }
        Self { constants, uniform }
    }

    /// Bits without a name keep their place.
    #[inline]
    pub fn translate_flags(&self, value: i64, from: Arch, to: Arch) -> i64 {
        if self.uniform || from == to {
            return value;
        }
        let set = self.constants.iter().filter(|flag| value & flag.on(from) != 0);
        let (old, new) = set.fold((0, 0), |(old, new), flag| (old | flag.on(from), new | flag.on(to)));
        value & !old | new
    }

    #[inline]
    pub fn translate(&self, value: i64, from: Arch, to: Arch) -> i64 {
        if self.uniform || from == to {
            return value;
        }
        self.constants.iter().find(|constant| constant.on(from) == value).map_or(value, |constant| constant.on(to))
    }

    pub fn name_of(&self, canonical: i64) -> Option<&'static str> {
        self.constants.iter().find(|constant| constant.canonical() == canonical).map(|constant| constant.name)
    }
}

/// The fields of a C struct that carry meaning.
#[derive(Debug)]
pub struct Struct {
    pub sizes: [u16; ARCHES],
    pub fields: &'static [Field],
}

#[derive(Debug)]
pub struct Field {
    pub name: &'static str,
    pub kind: FieldKind,
    pub places: [Place; ARCHES],
}

/// An offset and a size.
#[derive(Clone, Copy, Debug)]
pub struct Place(pub u16, pub u16);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FieldKind {
    Signed,
    Unsigned,
    /// Differs between variants, so only 0, 1 (`SIG_IGN`) and "any other" are told apart.
    Pointer,
    Bytes,
    /// Counts up to its NUL.
    Text,
}

impl Struct {
    pub const fn size(&self, arch: Arch) -> usize {
        self.sizes[arch as usize] as usize
    }

    /// For use in constants, where a wrong name stops the build.
    pub const fn field(&self, name: &str) -> &'static Field {
        let mut index = 0;
        while !same_text(self.fields[index].name, name) {
            index += 1;
        }
        &self.fields[index]
    }
}

const fn same_text(left: &str, right: &str) -> bool {
    let (left, right, mut index) = (left.as_bytes(), right.as_bytes(), 0);
    while index < left.len() && index < right.len() && left[index] == right[index] {
        index += 1;
    }
    index == left.len() && index == right.len()
}

impl Field {
    pub const fn offset(&self, arch: Arch) -> usize {
        self.places[arch as usize].0 as usize
    }

    pub const fn size(&self, arch: Arch) -> usize {
        self.places[arch as usize].1 as usize
    }

    /// Integers take one word in a record, arrays as many as they fill.
    pub const fn words(&self) -> usize {
        self.size(Arch::CANONICAL).div_ceil(8)
    }
}
