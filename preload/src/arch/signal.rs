//! The kernel's structs for signals. The shim keeps them as 64-bit architectures lay them out.

use linux_raw_sys::general::*;
use mvx_abi::arch::Struct;
use mvx_abi::canonical::convert;
use mvx_abi::generated::structs::{SIGINFO_CHILD, SIGINFO_FAULT, SIGINFO_POLL, SIGINFO_SENT, SIGINFO_SYS};
use mvx_abi::seccomp;
use mvx_state::signals::{RESERVED, bit};

use crate::prelude::*;

pub const DEFAULT: u64 = 0;
pub const IGNORE: u64 = 1;

#[derive(Clone, Copy, Default)]
pub struct Action {
    pub handler: u64,
    pub flags: u64,
    pub restorer: u64,
    pub mask: u64,
}

/// The kernel's `sigaction`.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct NativeAction {
    handler: usize,
    pub flags: usize,
    restorer: usize,
    mask: [u32; 2],
}

impl Action {
    /// Stands for any handler.
    pub const CAUGHT: Self = Self { handler: IGNORE + 1, flags: 0, restorer: 0, mask: 0 };

    pub fn has(&self, flag: u32) -> bool {
        self.flags & u64::from(flag) != 0
    }

    pub fn is_handler(&self) -> bool {
        self.handler > IGNORE
    }

    pub fn native(&self) -> NativeAction {
        let [handler, flags, restorer] = [self.handler, self.flags, self.restorer].map(|word| word as usize);
        NativeAction { handler, flags, restorer, mask: bytemuck::cast(self.mask) }
    }

    pub fn from_native(NativeAction { handler, flags, restorer, mask }: NativeAction) -> Self {
        Self { handler: handler as u64, flags: flags as u64, restorer: restorer as u64, mask: bytemuck::cast(mask) }
    }
}

/// The kernel's `siginfo`.
pub type NativeInfo = [u8; 128];

/// With the fields that a sent or timed signal has.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct SignalInfo {
    pub signal: u32,
    pub error: i32,
    pub code: i32,
    pub padding: u32,
    /// For a timer, its id.
    pub sender: u32,
    pub user: u32,
    pub value: u64,
    pub rest: [u64; 12],
}

impl SignalInfo {
    /// The `SIGSYS` of a call that a seccomp filter has trapped, with the data of its `verdict`.
    pub fn of_trap(call: &seccomp::Data, verdict: u32) -> Self {
        let ([sender, user], value) = (bytemuck::cast(call.caller), bytemuck::cast([call.number, call.arch]));
        let (error, code) = ((verdict as u16).into(), SYS_SECCOMP as i32);
        Self { signal: SIGSYS, error, code, sender, user, value, ..Zeroable::zeroed() }
    }

    pub fn native(&self) -> NativeInfo {
        translate(bytemuck::cast(*self), Arch::CANONICAL, Arch::NATIVE)
    }

    pub fn from_native(info: NativeInfo) -> Self {
        bytemuck::cast(translate(info, Arch::NATIVE, Arch::CANONICAL))
    }
}

fn translate(info: NativeInfo, from: Arch, to: Arch) -> NativeInfo {
    if from.word() == to.word() {
        return info;
    }
    // These come before anything that differs.
    let SignalInfo { signal, code, .. } = bytemuck::cast(info);
    let layout: &Struct = match signal {
        _ if code <= 0 || code == SI_KERNEL as i32 => SIGINFO_SENT,
        SIGCHLD => SIGINFO_CHILD,
        SIGSYS => SIGINFO_SYS,
        _ if RESERVED & bit(signal) != 0 => SIGINFO_FAULT,
        _ => SIGINFO_POLL,
    };
    let mut translated = [0; 128];
    convert(layout, (from, &info), (to, &mut translated));
    translated
}
