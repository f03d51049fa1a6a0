//! `SIOCETHTOOL`, whose command is the first word behind the pointer in its `ifreq`.
//!
//! The kernel fills a list of strings or statistics whole, even if the request states no room. The program has then
//! made room for as many as it was last told that there are, so that count is put into the request.

use mvx_abi::arch::{Constant, Field};
use mvx_abi::generated::constants::{
    ETHTOOL_GDRVINFO, ETHTOOL_GPHYSTATS, ETHTOOL_GSSET_INFO, ETHTOOL_GSTATS, ETHTOOL_GSTRINGS, ETHTOOL_TEST,
};
use mvx_abi::generated::structs::*;

use super::unpack::{self, HOLDER};
use crate::arch::uaccess::{get_user, put_user};
use crate::check::{Checker, Outcome};
use crate::prelude::*;
use crate::task::Key;

const COMMAND: usize = HOLDER + 1;
const DATA: usize = HOLDER + 2;
const NAME_SIZE: usize = 16;

/// Sets of strings, from `enum ethtool_stringset`.
const TESTS: u32 = 0;
const STATISTICS: u32 = 1;
const PHY_STATISTICS: u32 = 7;
/// No device has this many, so a larger count is one that the program has left unset.
const MOST_STRINGS: u32 = 1 << 20;

fn place(address: u64, field: &Field) -> u64 {
    address.wrapping_add(field.offset(Arch::NATIVE) as u64)
}

fn is(call: &Call, command: Constant) -> bool {
    call.arguments[COMMAND] == command.on(Arch::NATIVE) as u64
}

/// As `unpack::choose`.
pub fn choose(checker: &Checker<'_>, call: &mut Call) -> Result<(), Errno> {
    let data: usize = get_user(place(call.arguments[HOLDER], const { IFREQ_DATA.field("ifr_ifru.ifru_data") }))?;
    call.arguments[COMMAND] = get_user::<u32>(data as u64)?.into();
    unpack::choose(checker, call)
}

pub fn run(checker: &mut Checker<'_>, call: &Call) -> Outcome {
    let name = checker.memory().string(call.arguments[HOLDER], NAME_SIZE - 1);
    let interface = name.iter().fold(0u64, |hash, byte| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3));
    let (values, key) = (&checker.process.values, |set| Key::Strings(set, interface));
    // A bad pointer is for the call itself to report.
    let _ = state_room(call, |set| values.lock().get(key(set)));
    let result = checker.replicate_with(call, call.spec.class, |kernel, call| {
        // Another thread may have changed it between the choice of the line and the copy.
        match put_user(call.arguments[DATA], &(call.arguments[COMMAND] as u32)) {
            Ok(()) => unpack::execute(kernel, call),
            Err(Fault) => error(EFAULT),
        }
    })?;
    if result == 0 {
        let _ = note_counts(call, |set, count| values.lock().set(key(set), count.into()));
    }
    Ok(result)
}

fn state_room(call: &Call, told: impl Fn(u32) -> Option<u64>) -> Result<(), Fault> {
    let data = call.arguments[DATA];
    let (set, count) = match () {
        () if is(call, ETHTOOL_GSTRINGS) => {
            (get_user(place(data, const { NIC_STRINGS.field("string_set") }))?, const { NIC_STRINGS.field("len") })
        }
        () if is(call, ETHTOOL_GSTATS) => (STATISTICS, const { NIC_STATISTICS.field("n_stats") }),
        () if is(call, ETHTOOL_GPHYSTATS) => (PHY_STATISTICS, const { NIC_STATISTICS.field("n_stats") }),
        () if is(call, ETHTOOL_TEST) => (TESTS, const { NIC_TEST.field("len") }),
        () => return Ok(()),
    };
    match get_user::<u32>(place(data, count))? {
        1..MOST_STRINGS => Ok(()),
        _ => put_user(place(data, count), &(told(set).unwrap_or(0) as u32)),
    }
}

fn note_counts(call: &Call, note: impl Fn(u32, u32)) -> Result<(), Fault> {
    let data = call.arguments[DATA];
    if is(call, ETHTOOL_GDRVINFO) {
        // The fields are in the order of their sets.
        for (set, field) in (0..).zip(NIC_DRIVER_COUNTS.fields) {
            note(set, get_user(place(data, field))?);
        }
    } else if is(call, ETHTOOL_GSSET_INFO) {
        let sets: u64 = get_user(place(data, const { NIC_STRING_SETS.field("sset_mask") }))?;
        let counts = (data + NIC_STRING_SETS.size(Arch::NATIVE) as u64..).step_by(4);
        for (set, count) in (0..64).filter(|set| sets >> set & 1 != 0).zip(counts) {
            note(set, get_user(count)?);
        }
    }
    Ok(())
}
