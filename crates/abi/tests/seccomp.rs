//! A program's filter, wrapped for the kernel, stops what it stopped before, but for the shim's own calls.

use mvx_abi::Arch;
use mvx_abi::arch::Number;
use mvx_abi::generated::numbers;
use mvx_abi::seccomp::{self, Data, Instruction, MAX_INSTRUCTIONS, NUMBER, Rule, Shim, argument, verdict};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const SHIM: Shim = Shim { page: 0x5000_0000_0000, pid: 77, leads: true };
const ALLOW: Rule = Rule::Verdict(verdict::ALLOW);
const KILL: Rule = Rule::Verdict(verdict::KILL_PROCESS);

fn from_shim(call: Number, arguments: [u64; 6]) -> Data {
    Data { number: call.native(), arch: Arch::NATIVE.audit(), caller: SHIM.page + 8, arguments }
}

fn wrapped(filter: &[Instruction]) -> impl Fn(Number, [u64; 6]) -> bool + use<> {
    let wrapped = seccomp::wrap(filter, SHIM);
    assert!(seccomp::is_valid(&wrapped));
    move |call, arguments| verdict::allows(seccomp::run(&wrapped, &from_shim(call, arguments)))
}

#[test]
fn a_filter_that_allows_nothing_leaves_only_the_shims_calls() {
    use numbers::*;
    let allows = wrapped(&KILL.compile());
    assert!([futex, close, sendmsg, exit_group].into_iter().all(|call| allows(call, [0; 6])));
    let denied = [openat, socket, connect, write, pwrite64, execve, execveat, clone, kill, unlinkat, ioctl, prctl];
    assert!(denied.into_iter().all(|call| !allows(call, [0; 6])));
    assert!(allows(mmap, [0, 0, 3, 0, 0, 0]) && !allows(mmap, [0, 0, 7, 0, 0, 0]));
    assert!(allows(tgkill, [77, 0, 0, 0, 0, 0]) && !allows(tgkill, [78, 0, 0, 0, 0, 0]));
}

#[test]
fn integers_stay_enforced_and_the_value_of_a_pointer_is_left_to_the_shim() {
    let only = |position, value| {
        wrapped(
            &Rule::equal(NUMBER, numbers::write.native(), Rule::equal(argument(position), value, ALLOW, KILL), KILL)
                .compile(),
        )
    };
    assert!(only(0, 1)(numbers::write, [1; 6]) && !only(0, 1)(numbers::write, [2; 6]));
    assert!(only(1, 0x1234)(numbers::write, [2; 6]) && !only(1, 0)(numbers::write, [2; 6]));
}

#[test]
fn the_longest_filter_is_enforced_by_number() {
    let mut filter = Rule::equal(NUMBER, numbers::socket.native(), KILL, ALLOW).compile();
    filter.splice(..0, vec![filter[0]; MAX_INSTRUCTIONS - filter.len()]);
    let allows = wrapped(&filter);
    assert!(allows(numbers::connect, [0; 6]) && !allows(numbers::socket, [0; 6]));
}

fn filter() -> impl Strategy<Value = Vec<Instruction>> {
    let codes = vec![0x20u16, 0x20, 0x20, 0, 1, 7, 0x87, 0x04, 0x54, 0x3c, 0x6c, 0x15, 0x15, 0x25, 0x45, 0x1d, 6, 0x16];
    let values = vec![0, 0, 4, 16, 24, numbers::socket.native(), numbers::execve.native(), verdict::ALLOW];
    let instruction = (prop::sample::select(codes), 0..3u8, 0..3u8, prop::sample::select(values)).prop_map(
        |(code, if_true, if_false, k)| Instruction {
            code,
            if_true,
            if_false,
            k: if code == 0x20 { (k % 64) & !3 } else { k },
        },
    );
    let ends = [verdict::ALLOW, verdict::KILL_PROCESS, verdict::ALLOW].map(|end| Instruction::statement(6, end));
    prop::collection::vec(instruction, 0..12).prop_map(move |body| [&body[..], &ends].concat())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn wrapping_keeps_what_a_program_may_do(filter in filter(), arguments in prop::array::uniform6(0..3u64)) {
        prop_assert!(seccomp::is_valid(&filter));
        let allows = wrapped(&filter);
        let bare = |call| verdict::allows(seccomp::run(&filter, &from_shim(call, arguments)));
        // The shim makes one exec for the other, and needs no socket.
        prop_assert!(!bare(numbers::execve) || allows(numbers::execveat, arguments));
        prop_assert!(!bare(numbers::socket) || allows(numbers::socket, arguments));
        let asks_for_caller = filter.iter().any(|it| it.code == 0x20 && it.k / 8 == 1);
        prop_assert!(asks_for_caller || bare(numbers::socket) == allows(numbers::socket, arguments));
    }
}
