//! The findings about a host.

use std::env::{self, consts::ARCH};
use std::path::PathBuf;

use mvx_abi::Arch;
use rustix::fs::{Access, access};

use crate::Level::{Error, Note, Warning};
use crate::{Finding, kernel, randomization};

/// qemu-user on `PATH`, as an absolute path.
pub fn emulator(arch: Arch) -> Option<PathBuf> {
    let names = ["", "-static"].map(|suffix| format!("qemu-{}{suffix}", arch.name()));
    let search = env::var_os("PATH").unwrap_or("/bin:/usr/bin".into());
    let mut paths = env::split_paths(&search).flat_map(|directory| names.clone().map(|name| directory.join(name)));
    std::path::absolute(paths.find(|path| path.is_file() && access(path, Access::EXEC_OK).is_ok())?).ok()
}

fn feature(name: &str, is_there: bool, effect: &'static str, fix: &'static str) -> Finding {
    Finding::ok(name, if is_there { "available" } else { "missing" }).unless(is_there, Warning, effect, fix)
}

/// Each feature of this host that mvx uses.
pub fn examine_host() -> Vec<Finding> {
    let gate = feature(
        "seccomp notification",
        kernel::has_seccomp_notification(),
        "no gate: a hijacked leader can exec or change privileges without its followers; `strict` refuses to run",
        "use a kernel with CONFIG_SECCOMP_FILTER, and let a container's profile allow the call seccomp",
    );
    let keys = feature(
        "protection keys",
        kernel::has_protection_keys(),
        "the program can read and write the shim's state directly",
        "use a processor with protection keys, and let the hypervisor show them (`pku` in /proc/cpuinfo)",
    );
    let protections =
        [processor(), backstop(), gate, landlock(), keys, aslr(), personality(), vsyscall(), page_merging()];
    let foreign = Arch::ALL.into_iter().filter(|arch| *arch != Arch::NATIVE);
    protections.into_iter().chain(foreign.map(emulation)).collect()
}

fn processor() -> Finding {
    if !std::path::Path::new("/proc/self/fd").is_dir() {
        return Finding::ok("/proc", "not mounted").lacking(Error, "mvx cannot start", "mount -t proc proc /proc");
    }
    let is_native = !kernel::is_emulated();
    Finding::ok("architecture", format!("{ARCH}{}", if is_native { "" } else { ", under qemu-user" })).unless(
        is_native,
        Warning,
        "no backstop, gate or sandbox: qemu-user passes none of them on to the kernel",
        "run mvx on a kernel of its own architecture",
    )
}

fn backstop() -> Finding {
    let has_dispatch = kernel::has_user_dispatch();
    if !has_dispatch && ARCH != "x86_64" && kernel::has_seccomp_filters() {
        return Finding::ok("Syscall User Dispatch", "missing; seccomp is the backstop");
    }
    feature(
        "Syscall User Dispatch",
        has_dispatch,
        "no backstop: nothing catches a call from code that the shim has not patched",
        "use Linux 5.11 or later, outside qemu-user",
    )
}

fn landlock() -> Finding {
    const UNCONFINED: &str =
        "the kernel enforces no paths for followers or the exec allow-list; `strict` refuses to run";
    const SCOPES_SIGNALS: u32 = 6;
    match kernel::landlock_abi() {
        Some(abi @ SCOPES_SIGNALS..) => Finding::ok("Landlock", format!("ABI {abi}")),
        Some(1) => Finding::ok("Landlock", "ABI 1").lacking(Warning, UNCONFINED, "use Linux 5.19 or later"),
        Some(abi) => Finding::ok("Landlock", format!("ABI {abi}")).lacking(
            Note,
            "Landlock confines followers' files, but not their signals",
            "use Linux 6.12 or later",
        ),
        None => feature(
            "Landlock",
            false,
            UNCONFINED,
            "use Linux 5.19 or later, and add landlock to lsm= on the kernel's command line",
        ),
    }
}

fn aslr() -> Finding {
    let is_on = kernel::randomizes_addresses();
    Finding::ok("ASLR", is_on.map_or("unknown", |is_on| if is_on { "on" } else { "off" })).unless(
        is_on == Some(true),
        Warning,
        "addresses are easier to guess, and `--layout independent` gives every variant the same data addresses",
        "sysctl kernel.randomize_va_space=2",
    )
}

fn personality() -> Finding {
    const FIX: &str = "drop LockPersonality= from the unit, or let a container's profile allow the call personality";
    let name = "personality";
    if randomization::switched_persona().is_some() {
        Finding::ok(name, "available")
    } else if randomization::is_switched_off() {
        let effect = "the variants' addresses are easier to guess; `strict` refuses to run";
        Finding::ok(name, "refused, and ADDR_NO_RANDOMIZE is set").lacking(Warning, effect, FIX)
    } else if randomization::is_wide() {
        let effect = "no disjoint code: only randomization keeps the variants' code apart; `strict` refuses to run";
        Finding::ok(name, "refused, and vm.mmap_rnd_bits is above 28").lacking(Warning, effect, FIX)
    } else {
        Finding::ok(name, "refused, and not needed here")
    }
}

fn vsyscall() -> Finding {
    let is_mapped = kernel::has_vsyscall_page();
    Finding::ok("vsyscall page", if is_mapped { "mapped" } else { "absent" }).unless(
        !is_mapped,
        Note,
        "its three entries, for the time and the processor's number, have the same address in every variant",
        "boot with vsyscall=none",
    )
}

fn page_merging() -> Finding {
    let (name, effect) = ("page merging", "--share-pages saves no memory");
    match (kernel::has_page_merging(), kernel::is_merging_pages()) {
        (true, true) => Finding::ok(name, "on"),
        (true, false) => Finding::ok(name, "off").lacking(Note, effect, "as root: echo 1 >/sys/kernel/mm/ksm/run"),
        (false, _) => Finding::ok(name, "missing").lacking(Note, effect, "use Linux 6.7 or later, with CONFIG_KSM"),
    }
}

fn emulation(arch: Arch) -> Finding {
    let path = emulator(arch);
    let state = path.as_ref().map_or("missing".into(), |path| path.display().to_string());
    Finding::ok(format!("qemu-{}", arch.name()), state).unless(
        path.is_some(),
        Note,
        "a --variant of this architecture cannot be emulated here",
        "apt install qemu-user",
    )
}
