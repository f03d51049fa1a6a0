//! How the kernel randomizes addresses, and whether this process may switch that off or on for its children.

use std::fs;

use nix::sys::personality::{self, Persona};

const TIB: u64 = 1 << 40;
const SMALLEST_PAGE: u64 = 4 << 10;

/// The end of the address space, which the stack is close to.
pub fn top_of_addresses() -> u64 {
    (std::ptr::from_ref(&std::hint::black_box(0)) as u64).next_power_of_two()
}

/// Whether the kernel spreads mappings over more than 1 TiB, as with `vm.mmap_rnd_bits=32`. Only root may read the
/// setting; this process's own libraries show it fifteen times in sixteen.
pub fn is_wide() -> bool {
    let bits = fs::read_to_string("/proc/sys/vm/mmap_rnd_bits").ok().and_then(|text| text.trim().parse::<u32>().ok());
    let depth = top_of_addresses().saturating_sub(libc::getpid as *const () as u64);
    bits.map_or((TIB + TIB / 8..16 * TIB + TIB / 4).contains(&depth), |bits| bits > (TIB / SMALLEST_PAGE).ilog2())
}

/// From `/proc`, since `LockPersonality=` refuses even the query.
fn persona() -> Persona {
    let text = fs::read_to_string("/proc/self/personality").unwrap_or_default();
    let shown = i32::from_str_radix(text.trim(), 16).map(Persona::from_bits_retain);
    shown.or_else(|_| personality::get()).unwrap_or(Persona::empty())
}

/// Whether this process has `ADDR_NO_RANDOMIZE`, as under `setarch -R` or a debugger.
pub fn is_switched_off() -> bool {
    persona().contains(Persona::ADDR_NO_RANDOMIZE)
}

/// This process's personality with `ADDR_NO_RANDOMIZE` reversed, unless a seccomp filter refuses that. A personality
/// belongs to a thread, so one tries it, and ends.
pub fn switched_persona() -> Option<Persona> {
    let switched = persona() ^ Persona::ADDR_NO_RANDOMIZE;
    let trial = std::thread::Builder::new().spawn(move || personality::set(switched));
    trial.ok()?.join().ok()?.ok().map(|_| switched)
}
