//! The class that a call gets by its command, option or family, on every architecture.

use mvx_abi::Class::{self, *};
use mvx_abi::arch::{Constant, Number};
use mvx_abi::generated::constants::*;
use mvx_abi::generated::numbers::*;
use mvx_abi::memory::Memory;

use crate::fake::{Fake, each_arch};

const ZERO: Constant = Constant::new("0", [0; 4]);
const UNKNOWN: Constant = Constant::new("unknown", [9999; 4]);

const EXPECTED: &[(Number, &[Constant], Class)] = &[
    (getsockopt, &[ZERO, SOL_SOCKET, SO_ERROR], Input),
    (getsockopt, &[ZERO, SOL_TCP, TCP_INFO], Input),
    (getsockopt, &[ZERO, SOL_IP, SO_ORIGINAL_DST], Input),
    (getsockopt, &[ZERO, SOL_SOCKET, UNKNOWN], Critical),
    (getsockopt, &[ZERO, UNKNOWN, SO_ERROR], Critical),
    (getsockopt, &[ZERO, SOL_TCP, TCP_ZEROCOPY_RECEIVE], Refused),
    (getsockopt, &[ZERO, SOL_TCP, TCP_AO_GET_KEYS], Refused),
    (getsockopt, &[ZERO, SOL_MPTCP, MPTCP_FULL_INFO], Refused),
    (getsockopt, &[ZERO, SOL_SCTP, SCTP_SOCKOPT_CONNECTX3], Refused),
    (getsockopt, &[ZERO, SOL_IP, EBT_SO_GET_ENTRIES], Refused),
    (setsockopt, &[ZERO, SOL_PACKET, PACKET_TX_RING], Refused),
    (setsockopt, &[ZERO, SOL_XDP, UNKNOWN], Refused),
    (setsockopt, &[ZERO, SOL_IP, IPT_SO_SET_REPLACE], Refused),
    (setsockopt, &[ZERO, SOL_IPV6, IPT_SO_SET_REPLACE], Refused),
    (socket, &[AF_INET6, ZERO, ZERO], Input),
    (socket, &[AF_INET, ZERO, IPPROTO_L2TP], Refused),
    (socket, &[AF_PACKET, ZERO, ZERO], Critical),
    (socket, &[AF_RDS, ZERO, ZERO], Refused),
    (socketpair, &[AF_UNIX], Input),
    (socketpair, &[UNKNOWN], Critical),
    (fcntl, &[ZERO, F_NOTIFY], Critical),
    (madvise, &[ZERO, ZERO, MADV_DONTNEED], Local),
    (madvise, &[ZERO, ZERO, MADV_GUARD_INSTALL], Local),
    (madvise, &[ZERO, ZERO, MADV_REMOVE], Critical),
    (madvise, &[ZERO, ZERO, UNKNOWN], Critical),
    (madvise, &[ZERO, ZERO, MADV_HWPOISON], Refused),
    (mbind, &[ZERO, ZERO, ZERO, ZERO, ZERO, MPOL_MF_MOVE], Local),
    (mbind, &[ZERO, ZERO, ZERO, ZERO, ZERO, MPOL_MF_MOVE_ALL], Refused),
];

fn has_expected_classes<const A: usize>(memory: Fake<A>) {
    for (number, constants, class) in EXPECTED {
        let arguments: Vec<_> = constants.iter().map(|constant| constant.on(Fake::<A>::ARCH) as u64).collect();
        let spec = memory.call(*number, &arguments).spec;
        assert_eq!(spec.class, *class, "{} with {constants:?} on architecture {A}", spec.name);
    }
}

#[test]
fn commands_choose_the_class() {
    each_arch!(has_expected_classes(0));
}
