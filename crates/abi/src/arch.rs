//! The architectures, and the types in which generated tables describe them.
//!
//! The canonical value of a name is the one that it has on the first architecture.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arch {
    X86_64,
    Aarch64,
    Arm,
    I386,
}

pub const ARCHES: usize = Arch::ALL.len();

impl Arch {
    pub const ALL: [Self; 4] = [Self::X86_64, Self::Aarch64, Self::Arm, Self::I386];
    pub const CANONICAL: Self = Self::X86_64;
    pub const NATIVE: Self = cfg_select! {
        target_arch = "x86_64" => Self::X86_64,
        target_arch = "aarch64" => Self::Aarch64,
        target_arch = "arm" => Self::Arm,
        target_arch = "x86" => Self::I386,
    };

    /// As in reports, and in the name of its emulator.
    pub const fn name(self) -> &'static str {
        ["x86_64", "aarch64", "arm", "i386"][self as usize]
    }

    /// The folder of its libraries on Debian.
    pub const fn triplet(self) -> &'static str {
        ["x86_64-linux-gnu", "aarch64-linux-gnu", "arm-linux-gnueabihf", "i386-linux-gnu"][self as usize]
    }

    /// Whether a 64-bit argument starts at an even register.
    pub const fn aligns_pairs(self) -> bool {
        matches!(self, Self::Arm)
    }

    /// The size of a pointer or a `long`.
    pub const fn word(self) -> usize {
        [8, 8, 4, 4][self as usize]
    }
}

/// A call's number on each architecture that has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Number([u16; ARCHES]);

const ABSENT: u16 = u16::MAX;

impl Number {
    pub const NONE: Self = Self([ABSENT; ARCHES]);

    pub const fn new(numbers: [Option<u16>; ARCHES]) -> Self {
        let (mut number, mut arch) = (Self::NONE, 0);
        while arch < ARCHES {
            if let Some(own) = numbers[arch] {
                number.0[arch] = own;
            }
            arch += 1;
        }
        number
    }

    #[inline]
    pub const fn on(self, arch: Arch) -> Option<u32> {
        if self.0[arch as usize] == ABSENT { None } else { Some(self.0[arch as usize] as u32) }
    }

    /// Where the architecture lacks the call, a number that the kernel answers with `ENOSYS`.
    #[inline]
    pub const fn native(self) -> u32 {
        self.0[Arch::NATIVE as usize] as u32
    }

    /// The same call, on 32-bit architectures only.
    pub const fn narrow(mut self) -> Self {
        let mut arch = 0;
        while arch < ARCHES {
            if Arch::ALL[arch].word() == 8 {
                self.0[arch] = ABSENT;
            }
            arch += 1;
        }
        self
    }
}

impl From<Number> for u32 {
    #[inline]
    fn from(number: Number) -> Self {
        number.native()
    }
}

/// Text that needs no pointer. Each exec would have to relocate one, and so copy its page of the shim's tables.
#[derive(Clone, Copy, Debug)]
struct InlineText<const N: usize>([u8; N], u8);

impl<const N: usize> InlineText<N> {
    const fn new(text: &str) -> Self {
        let mut bytes = [0; N];
        bytes.split_at_mut(text.len()).0.copy_from_slice(text.as_bytes());
        Self(bytes, text.len() as u8)
    }

    const fn as_str(&self) -> &str {
        if let Ok(text) = str::from_utf8(self.0.split_at(self.1 as usize).0) { text } else { "" }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Constant {
    name: InlineText<39>,
    pub values: [i64; ARCHES],
}

impl Constant {
    pub const fn new(name: &str, values: [i64; ARCHES]) -> Self {
        Self { name: InlineText::new(name), values }
    }

    pub const fn name(&self) -> &str {
        self.name.as_str()
    }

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
    /// Canonical flags that only some architectures' libc sets, and that change nothing on a leader.
    pub ignored: i64,
}

impl Names {
    pub const fn new(constants: &'static [Constant]) -> Self {
        let (mut uniform, mut index) = (true, 0);
        while index < constants.len() * ARCHES {
            let constant = &constants[index / ARCHES];
            uniform &= constant.values[index % ARCHES] == constant.canonical();
            index += 1;
        }
        Self { constants, uniform, ignored: 0 }
    }

    pub const fn ignoring(self, flag: Constant) -> Self {
        Self { ignored: self.ignored | flag.canonical(), ..self }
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
        self.constants.iter().find(|constant| constant.canonical() == canonical).map(Constant::name)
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
    name: InlineText<30>,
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
        while !same_text(self.fields[index].name(), name) {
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
    pub const fn new(name: &str, kind: FieldKind, places: [Place; ARCHES]) -> Self {
        Self { name: InlineText::new(name), kind, places }
    }

    pub const fn name(&self) -> &str {
        self.name.as_str()
    }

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
