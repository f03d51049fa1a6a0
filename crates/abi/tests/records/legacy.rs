//! Whatever shape a call has on an architecture, it gives the record, and gets the answer, of its modern form.

use mvx_abi::Call;
use mvx_abi::arch::{Number, Struct};
use mvx_abi::generated::constants::*;
use mvx_abi::generated::numbers;
use mvx_abi::generated::structs::*;
use mvx_abi::memory::{Memory, read_field};
use mvx_abi::table::legacy::LEGACY;
use mvx_abi::table::{TABLE, to_registers};
use proptest::prelude::*;

use crate::fake::{Arm, Arm64, Fake, I386, Record, UNMAPPED, X86, each_arch};

fn record<const A: usize>(memory: &Fake<A>, number: Number, registers: &[u64]) -> Record {
    let call = memory.call(number, registers);
    assert_ne!(call.line, Call::UNKNOWN);
    memory.enter(&call)
}

fn field<const A: usize>(memory: &Fake<A>, layout: &Struct, address: u64, name: &str) -> u64 {
    read_field(Fake::<A>::ARCH, layout.field(name), memory.view(address, usize::MAX))
}

fn numbers_lead_home<const A: usize>(memory: Fake<A>) {
    let has_legacy =
        |number: Number| LEGACY.iter().any(|it| it.number.on(Fake::<A>::ARCH) == number.on(Fake::<A>::ARCH));
    let lines = TABLE.iter().filter(|spec| !has_legacy(spec.number)).map(|spec| (spec.name, spec.number, spec.number));
    let choosers = ["dup2", "gettimeofday", "socketcall", "ipc"];
    let legacy = LEGACY.iter().filter(|it| !choosers.contains(&it.name)).map(|it| (it.name, it.number, it.modern));
    for (name, number, modern) in lines.chain(legacy).filter(|(_, number, _)| number.on(Fake::<A>::ARCH).is_some()) {
        for register in [0, 1, u64::MAX] {
            assert_eq!(memory.call(number, &[register; 6]).spec.number, modern, "{name} on architecture {A}");
        }
    }
    for number in [511, 512, 0xfffe] {
        assert_eq!(memory.call(Number::new([Some(number); 4]), &[]).line, Call::UNKNOWN);
    }
}

#[test]
fn a_number_leads_to_its_own_call() {
    each_arch!(numbers_lead_home(0));
}

/// Returns the result of a stat, and the size and device that it gave.
fn stat<const A: usize>(memory: Fake<A>, size: u64, inode: u64) -> (i64, u64, u64) {
    let buffer = memory.room(STAT.size(Fake::<A>::ARCH));
    let (call, spare) = memory.call_with_spare(numbers::fstat, &[3, buffer]);
    let mut fields: Vec<_> = STATX.fields.iter().map(|field| (field.name(), 0)).collect();
    fields.extend([("stx_size", size), ("stx_ino", inode), ("stx_dev_major", 8), ("stx_dev_minor", 0x123)]);
    memory.write(call.arguments[4], &memory.lay_out(STATX, &fields)).unwrap();
    (spare.complete(&memory, 0), field(&memory, STAT, buffer, "st_size"), field(&memory, STAT, buffer, "st_dev"))
}

fn stat_arrives<const A: usize>(memory: Fake<A>, size: u64, inode: u64) {
    assert_eq!(stat(memory, size, inode), (0, size, 0x10_0823));
}

fn bad_buffer_is_kept<const A: usize>(memory: Fake<A>) {
    assert_eq!(memory.call(numbers::fstat, &[3, UNMAPPED]).arguments[4], UNMAPPED);
}

#[test]
fn a_bad_buffer_reaches_the_kernel() {
    each_arch!(bad_buffer_is_kept(0));
}

#[test]
fn a_socket_call_is_the_call_that_it_names() {
    let (narrow, wide) = (I386::new(1), X86::new(2));
    let list = [3, narrow.data(b"hello") as u32, 5, 0].map(u32::to_le_bytes).concat();
    assert_eq!(
        record(&narrow, numbers::socketcall, &[SYS_SEND.canonical() as u64, narrow.map(list, false)]),
        record(&wide, numbers::sendto, &[3, wide.data(b"hello"), 5, 0, 0, 0]),
    );
}

#[test]
fn a_large_machine_is_counted_in_pages() {
    let memory = Arm::new(0);
    let buffer = memory.room(64);
    let (call, spare) = memory.call_with_spare(numbers::sysinfo, &[buffer]);
    let mut fields: Vec<_> = SYSINFO.fields.iter().map(|field| (field.name(), 1)).collect();
    fields.push(("totalram", 24 << 30));
    memory.write(call.arguments[0], &memory.lay_out(SYSINFO, &fields)).unwrap();
    assert_eq!(spare.complete(&memory, 0), 0);
    assert_eq!(["totalram", "mem_unit"].map(|name| field(&memory, OLD_SYSINFO, buffer, name)), [6 << 20, 4096]);
}

proptest! {
    #![proptest_config(crate::config())]

    #[test]
    fn a_stat_arrives_in_each_layout(size in 0..1u64 << 62, inode: u64) {
        each_arch!(stat_arrives(1, size, inode));
    }

    #[test]
    fn a_split_offset_is_joined(offset in 0..1u64 << 62) {
        let (arm, i386, [low, high]) = (Arm::new(1), I386::new(2), [offset & 0xffff_ffff, offset >> 32]);
        let expected = record(&X86::new(3), numbers::pread64, &[3, 1, 9, offset]);
        prop_assert_eq!(&record(&arm, numbers::pread64, &[3, 1, 9, 77, low, high]), &expected);
        prop_assert_eq!(&record(&i386, numbers::pread64, &[3, 1, 9, low, high]), &expected);
        let (_, registers) = to_registers(Arm::ARCH, numbers::pread64.on(Arm::ARCH).unwrap(), [3, 1, 9, offset, 0, 0]);
        prop_assert_eq!(&record(&arm, numbers::pread64, &registers), &expected);
    }

    #[test]
    fn every_form_of_a_timeout_is_one(seconds in 0..1u64 << 31, microseconds in 0..1_000_000u64) {
        let (x86, arm64, arm) = (X86::new(1), Arm64::new(2), Arm::new(3));
        let fine = [("tv_sec", seconds), ("tv_nsec", microseconds * 1000)];
        let coarse = [("tv_sec", seconds), ("tv_usec", microseconds)];
        let registers = |timeout| [0, 0, 0, 0, timeout, 0];
        let expected = record(&arm64, numbers::pselect6, &registers(arm64.map(arm64.lay_out(TIMESPEC, &fine), true)));
        let select = record(&x86, numbers::select, &registers(x86.map(x86.lay_out(TIMEVAL, &coarse), true)));
        let old = record(&arm, numbers::pselect6_narrow, &registers(arm.map(arm.lay_out(OLD_TIMESPEC, &fine), true)));
        let wide = record(&arm, numbers::pselect6, &registers(arm.map(arm.lay_out(TIMESPEC, &fine), true)));
        prop_assert_eq!([&select, &old, &wide], [&expected; 3]);
    }

    #[test]
    fn what_does_not_fit_overflows(value in prop_oneof![0..1u64 << 31, 1u64 << 31..1 << 40]) {
        let (memory, fits) = (I386::new(0), value < 1 << 31);
        let (call, spare) = memory.call_with_spare(numbers::clock_gettime_narrow, &[0, memory.room(8)]);
        memory.write(call.arguments[1], &memory.lay_out(TIMESPEC, &[("tv_sec", value), ("tv_nsec", 0)])).unwrap();
        prop_assert_eq!(spare.complete(&memory, 0), if fits { 0 } else { -EOVERFLOW.canonical() });
        let (_, spare) = memory.call_with_spare(numbers::lseek_narrow, &[3, 0, 2]);
        prop_assert_eq!(spare.complete(&memory, value as i64), if fits { value as i64 } else { -EOVERFLOW.canonical() });
    }
}
