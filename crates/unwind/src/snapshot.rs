//! What is copied from a thread, so that it can be unwound after its process is gone.

use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Machine {
    X86_64,
    Aarch64,
    Arm,
    I386,
}

impl Machine {
    /// The size of an address.
    pub fn word(self) -> u8 {
        if matches!(self, Self::X86_64 | Self::Aarch64) { 8 } else { 4 }
    }

    /// The number that DWARF gives the stack pointer.
    pub fn stack_pointer(self) -> u16 {
        match self {
            Self::X86_64 => gimli::X86_64::RSP.0,
            Self::Aarch64 => gimli::AArch64::SP.0,
            Self::Arm => gimli::Arm::SP.0,
            Self::I386 => gimli::X86::ESP.0,
        }
    }

    /// The register in which a call leaves its return address, unless that goes on the stack.
    pub(crate) fn link_register(self) -> Option<u16> {
        match self {
            Self::Aarch64 => Some(gimli::AArch64::X30.0),
            Self::Arm => Some(gimli::Arm::LR.0),
            Self::X86_64 | Self::I386 => None,
        }
    }

    /// A pointer to code without the Thumb bit, or the signature of pointer authentication.
    pub fn code_address(self, pointer: u64) -> u64 {
        match self {
            Self::Aarch64 => pointer & ((1 << 48) - 1),
            Self::Arm => pointer & !1,
            Self::X86_64 | Self::I386 => pointer,
        }
    }
}

/// The program counter, and the general registers by their DWARF numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Registers {
    pub pc: u64,
    general: [Option<u64>; 32],
}

impl Registers {
    pub fn get(&self, number: u16) -> Option<u64> {
        *self.general.get(usize::from(number))?
    }

    /// Ignores any register but the general ones.
    pub fn set(&mut self, number: u16, value: Option<u64>) {
        if let Some(slot) = self.general.get_mut(usize::from(number)) {
            *slot = value;
        }
    }
}

/// Code that is mapped from a file.
#[derive(Debug)]
pub struct Mapping {
    pub addresses: Range<u64>,
    pub offset: u64,
    pub path: PathBuf,
    /// The file itself, if the path no longer leads to it.
    pub file: Option<File>,
}

#[derive(Debug)]
pub struct Snapshot {
    pub machine: Machine,
    pub registers: Registers,
    /// The address of `stack`.
    pub stack_start: u64,
    pub stack: Vec<u8>,
    pub mappings: Vec<Mapping>,
    /// Addresses in generated code, each with the place in the program that it stands for.
    pub detours: HashMap<u64, u64>,
}

impl Snapshot {
    /// A number of `size` bytes on the stack.
    pub(crate) fn read(&self, address: u64, size: u8) -> Option<u64> {
        let start = usize::try_from(address.checked_sub(self.stack_start)?).ok()?;
        let bytes = self.stack.get(start..)?.get(..size.into())?;
        Some(bytes.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte)))
    }

    pub(crate) fn word_at(&self, address: u64) -> Option<u64> {
        self.read(address, self.machine.word())
    }

    pub(crate) fn mapping_at(&self, address: u64) -> Option<&Mapping> {
        self.mappings.iter().find(|mapping| mapping.addresses.contains(&address))
    }
}
