//! The first instructions of a program into which the shim is injected: an `mmap`, and a jump that faults if that has failed.
//!
//! The kernel has yet to store the result of the exec, so the code itself sets the register that gets it.

use libc::user_regs_struct as Registers;

pub const CODE: [u8; 16] = cfg_select! {
    // mov $SYS_mmap, %eax; syscall; cmp %rax, %rdi; jne 1f; jmp *%rbx; 1: ud2
    target_arch = "x86_64" => [0xb8, 9, 0, 0, 0, 0x0f, 0x05, 0x48, 0x39, 0xc7, 0x75, 0x02, 0xff, 0xe3, 0x0f, 0x0b],
    // mov x0, x9; svc #0; eor x0, x0, x10; br x0. An error number leads to an address of the kernel's.
    target_arch = "aarch64" => [0xe0, 3, 9, 0xaa, 1, 0, 0, 0xd4, 0, 0, 10, 0xca, 0, 0, 0x1f, 0xd6],
};

/// The instruction and stack pointers.
pub fn position(registers: &Registers) -> (u64, u64) {
    cfg_select! {
        target_arch = "x86_64" => (registers.rip, registers.rsp),
        target_arch = "aarch64" => (registers.pc, registers.sp),
    }
}

/// For `CODE` at this `position`, with the arguments of its `mmap` and the `target` of its jump.
pub fn prepare(registers: &mut Registers, position: (u64, u64), mapping: [u64; 6], target: u64) {
    cfg_select! {
        target_arch = "x86_64" => {
            ((registers.rip, registers.rsp), registers.rbx) = (position, target);
            [registers.rdi, registers.rsi, registers.rdx, registers.r10, registers.r8, registers.r9] = mapping;
        }
        target_arch = "aarch64" => {
            (registers.pc, registers.sp) = position;
            registers.regs[..6].copy_from_slice(&mapping);
            registers.regs[8..11].copy_from_slice(&[libc::SYS_mmap as u64, mapping[0], mapping[0] ^ target]);
        }
    }
}
