//! A variant's memory as separate buffers with unmapped gaps, and the records made from it.

use std::cell::{Cell, RefCell};

use mvx_abi::arch::{ARCHES, Number, Struct};
use mvx_abi::canonical::{self};
use mvx_abi::generated::structs::IOVEC;
use mvx_abi::memory::Arena;
use mvx_abi::memory::{Fault, Memory, write_field};
use mvx_abi::record::{Frame, Head};
use mvx_abi::table::{SPARE_SIZE, Spare};
use mvx_abi::{Arch, Call};

pub type X86 = Fake<0>;
pub type Arm64 = Fake<1>;
pub type Arm = Fake<2>;
pub type I386 = Fake<3>;
const _: () = assert!(ARCHES == 4, "give the new architecture a place in the macros below");

/// Runs a check on a memory of each architecture.
macro_rules! each_arch {
    ($check:ident($seed:expr $(, $argument:expr)*)) => {
        $check(Fake::<0>::new($seed) $(, $argument)*);
        $check(Fake::<1>::new($seed) $(, $argument)*);
        $check(Fake::<2>::new($seed) $(, $argument)*);
        $check(Fake::<3>::new($seed) $(, $argument)*);
    };
}

/// Runs a check for each architecture as the leader's and as the follower's.
macro_rules! each_pair {
    ($check:ident($($argument:expr),*)) => {
        each_arch!($check(1, Fake::<0>::new(2) $(, $argument)*));
        each_arch!($check(3, Fake::<1>::new(4) $(, $argument)*));
        each_arch!($check(5, Fake::<2>::new(6) $(, $argument)*));
        each_arch!($check(7, Fake::<3>::new(8) $(, $argument)*));
    };
}
pub(crate) use {each_arch, each_pair};

pub type Record = Vec<(Head, Vec<u8>)>;
pub const UNMAPPED: u64 = 0x100;

struct Buffer {
    address: u64,
    bytes: Vec<u8>,
    writable: bool,
}

pub struct Fake<const A: usize> {
    buffers: RefCell<Vec<Buffer>>,
    next: Cell<u64>,
    noise: Cell<u64>,
    /// The addresses of bytes that the kernel would act on.
    pub meaningful: RefCell<Vec<u64>>,
    /// Whether a write outside the writable buffers was tried.
    pub strayed: Cell<bool>,
}

impl<const A: usize> Fake<A> {
    /// `seed` chooses the addresses, and every byte that has no meaning.
    pub fn new(seed: u32) -> Self {
        let (buffers, meaningful, strayed) = Default::default();
        let next = Cell::new(0x10_0000 + u64::from(seed >> 4) * 8);
        Self { buffers, next, noise: Cell::new(seed.into()), meaningful, strayed }
    }

    pub fn noise(&self, length: usize) -> Vec<u8> {
        let byte = |_| {
            self.noise.set(self.noise.get().wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1));
            (self.noise.get() >> 56) as u8
        };
        (0..length).map(byte).collect()
    }

    pub fn map(&self, bytes: Vec<u8>, writable: bool) -> u64 {
        let address = self.next.replace(self.next.get() + bytes.len() as u64 + 1000);
        self.buffers.borrow_mut().push(Buffer { address, bytes, writable });
        address
    }

    pub fn room(&self, length: usize) -> u64 {
        self.map(self.noise(length), true)
    }

    /// Bytes that all have a meaning, and then some that the call does not read.
    pub fn data(&self, bytes: &[u8]) -> u64 {
        let address = self.map([bytes, &self.noise(32)].concat(), false);
        self.mark(address, bytes.len());
        address
    }

    pub fn text(&self, text: &str) -> u64 {
        self.data(&[text.as_bytes(), &[0]].concat())
    }

    pub fn mark(&self, address: u64, length: usize) {
        self.meaningful.borrow_mut().extend(address..address + length as u64);
    }

    /// A struct with these fields, and noise in the rest.
    pub fn lay_out(&self, layout: &Struct, fields: &[(&str, u64)]) -> Vec<u8> {
        let mut bytes = self.noise(layout.size(Self::ARCH));
        for (name, value) in fields {
            write_field(Self::ARCH, layout.field(name), &mut bytes, *value);
        }
        bytes
    }

    pub fn iovec(&self, segments: impl IntoIterator<Item = (u64, usize)>) -> u64 {
        let segment = |(base, length)| self.lay_out(IOVEC, &[("iov_base", base), ("iov_len", length as u64)]);
        self.map(segments.into_iter().flat_map(segment).collect(), false)
    }

    /// Changes a byte, even a read-only one.
    pub fn flip(&self, address: u64, bits: u8) {
        self.rest_of(address, |bytes, _| bytes[0] ^= bits).expect("the byte is mapped");
    }

    fn rest_of<T>(&self, address: u64, then: impl FnOnce(&mut [u8], bool) -> T) -> Option<T> {
        let mut buffers = self.buffers.borrow_mut();
        let buffer = buffers.iter_mut().find(|it| address.wrapping_sub(it.address) <= it.bytes.len() as u64)?;
        Some(then(&mut buffer.bytes[(address - buffer.address) as usize..], buffer.writable))
    }

    /// The registers beyond `given` hold noise.
    pub fn call(&self, number: Number, given: &[u64]) -> Call {
        self.call_with_spare(number, given).0
    }

    pub fn call_with_spare(&self, number: Number, given: &[u64]) -> (Call, Spare) {
        let mut arguments: [u64; 6] = bytemuck::pod_read_unaligned(&self.noise(48));
        arguments[..given.len()].copy_from_slice(given);
        let registers = arguments.map(|value| value & u64::MAX >> (64 - 8 * Self::ARCH.word()));
        let mut spare = Spare::at(self.room(SPARE_SIZE));
        (Call::classify(self, number.on(Self::ARCH).unwrap_or(u32::MAX), registers, &mut spare), spare)
    }

    /// A register that holds an `int`, of which the kernel ignores the upper half.
    pub fn int(&self, value: usize) -> u64 {
        value as u64 | u64::from(self.noise(1)[0]) << 40
    }

    pub fn enter(&self, call: &Call) -> Record {
        let mut record = Record::new();
        canonical::enter(self, call, 7, &mut |frame: Frame<'_>| record.push((frame.head, frame.payload.to_vec())));
        record
    }
}

impl<const A: usize> Memory for Fake<A> {
    const ARCH: Arch = Arch::ALL[A];

    /// A leaked copy, since a view may outlast a write.
    fn view(&self, address: u64, length: usize) -> &[u8] {
        self.rest_of(address, |bytes, _| bytes[..length.min(bytes.len())].to_vec()).unwrap_or_default().leak()
    }

    fn write(&self, address: u64, data: &[u8]) -> Result<(), Fault> {
        let copy = |bytes: &mut [u8], writable: bool| {
            bytes.get_mut(..data.len()).filter(|_| writable).map(|place| place.copy_from_slice(data))
        };
        if data.is_empty() || self.rest_of(address, copy).flatten().is_some() {
            return Ok(());
        }
        self.strayed.set(true);
        Err(Fault)
    }

    fn is_writable(&self, address: u64) -> bool {
        self.rest_of(address, |_, writable| writable).unwrap_or(false)
    }
}

impl<const A: usize> Arena for &Fake<A> {
    fn allocate(&mut self, length: usize) -> Option<u64> {
        Some(self.room(length))
    }

    fn allocate_before_fault(&mut self, length: usize) -> Option<u64> {
        Some(self.room(length))
    }
}
