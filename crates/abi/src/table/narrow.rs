//! What only 32-bit architectures need: arguments in two registers, and calls that stand for several.

use super::Arguments;
use super::forms::{LOCK, SOCKET_TIMEOUT, TIME};
use super::rewriter::{Answer, Modern, Register, Rewriter, modern};
use crate::arch::{Arch, Constant, Number};
use crate::generated::structs::FILTER_PROGRAM;
use crate::generated::{constants::*, numbers};
use crate::memory::Memory;

/// `mmap2` counts its offset in these, whatever the size of a page.
pub(super) const MAP_UNIT: u64 = 4096;
const UNKNOWN: Modern = (Number::NONE, [0; 6]);

/// The register at which a 64-bit argument starts, if the first free one is `free`.
const fn pair_at(arch: Arch, free: usize) -> usize {
    if arch.aligns_pairs() { free.next_multiple_of(2) } else { free }
}

/// The way back, for the calls with a 64-bit argument that a variant makes for itself.
#[inline]
pub fn to_registers(arch: Arch, number: u32, arguments: Arguments) -> (u32, Arguments) {
    if arch.word() == 8 {
        return (number, arguments);
    }
    let is = |call: Number| call.on(arch) == Some(number);
    let split = |positions: &[usize]| {
        let (mut registers, mut free) = (arguments, positions[0]);
        for value in positions.iter().map(|position| arguments[*position]) {
            free = pair_at(arch, free) + 2;
            registers[free - 2..free].copy_from_slice(&[value & 0xffff_ffff, value >> 32]);
        }
        (number, registers)
    };
    match arguments {
        [a, b, c, d, e, offset] if is(numbers::mmap) => (number, [a, b, c, d, e, offset / MAP_UNIT]),
        _ if is(numbers::lseek) => (numbers::lseek_narrow.on(arch).unwrap_or(number), arguments),
        _ if is(numbers::pread64) || is(numbers::pwrite64) => split(&[3]),
        _ if is(numbers::ftruncate) => split(&[1]),
        _ if is(numbers::fallocate) => split(&[2, 3]),
        _ => (number, arguments),
    }
}

impl<M: Memory> Rewriter<'_, M> {
    fn register(&self, position: usize) -> u64 {
        self.registers.get(position).copied().unwrap_or(0)
    }

    pub fn pair(&self, free: usize) -> u64 {
        self.register(pair_at(M::ARCH, free)) | self.register(pair_at(M::ARCH, free) + 1) << 32
    }

    pub fn after_pair(&self, free: usize) -> u64 {
        self.register(pair_at(M::ARCH, free) + 2)
    }

    fn is_any(value: u64, constants: &[Constant]) -> bool {
        constants.iter().any(|constant| constant.on(M::ARCH) as u32 == value as u32)
    }

    /// The same register holds a count for the operations that do not wait.
    pub fn futex_timeout(&mut self, op: u64, timeout: u64) -> u64 {
        let waits = [FUTEX_WAIT, FUTEX_WAIT_BITSET, FUTEX_LOCK_PI, FUTEX_LOCK_PI2];
        if Self::is_any(op & !u64::from(super::FUTEX_FLAGS), &waits) { self.input(timeout, TIME) } else { timeout }
    }

    pub fn file_lock(&mut self) -> Option<Modern> {
        let [fd, command, lock, ..] = self.registers;
        let commands = [(F_GETLK, F_GETLK64), (F_SETLK, F_SETLK64), (F_SETLKW, F_SETLKW64)];
        let (plain, wide) = commands.into_iter().find(|(plain, wide)| Self::is_any(command, &[*plain, *wide]))?;
        let lock = match () {
            () if Self::is_any(command, &[wide]) => lock,
            () if Self::is_any(command, &[F_GETLK]) => self.update(lock, LOCK),
            () => self.input(lock, LOCK),
        };
        Some(modern(numbers::fcntl, [fd, plain.value(M::ARCH), lock]))
    }

    fn is_option(&self, names: &[Constant]) -> bool {
        Self::is_any(self.registers[1], &[SOL_SOCKET]) && Self::is_any(self.registers[2], names)
    }

    /// The options whose value has another size on 64-bit architectures.
    pub fn set_option(&mut self) -> Option<Modern> {
        let [fd, level, name, value, length, _] = self.registers;
        let (value, length) = match length as usize {
            8 if self.is_option(&[SO_RCVTIMEO, SO_SNDTIMEO]) => (self.input(value, SOCKET_TIMEOUT), 16),
            size if size == FILTER_PROGRAM.size(M::ARCH)
                && self.is_option(&[SO_ATTACH_FILTER, SO_ATTACH_REUSEPORT_CBPF]) =>
            {
                (value, FILTER_PROGRAM.size(Arch::CANONICAL) as u64)
            }
            _ => return None,
        };
        Some(modern(numbers::setsockopt, [fd, level, name, value, length]))
    }

    pub fn get_option(&mut self) -> Option<Modern> {
        let [fd, level, name, value, length, _] = self.registers;
        (self.is_option(&[SO_RCVTIMEO, SO_SNDTIMEO]) && self.memory.number(length, 4) == Ok(8)).then(|| {
            modern(numbers::getsockopt, [fd, level, name, self.output(value, SOCKET_TIMEOUT), self.words([16])])
        })
    }

    pub fn socket_call(&mut self) -> Modern {
        const CALLS: &[(Constant, Number, usize)] = &[
            (SYS_SOCKET, numbers::socket, 3),
            (SYS_BIND, numbers::bind, 3),
            (SYS_CONNECT, numbers::connect, 3),
            (SYS_LISTEN, numbers::listen, 2),
            (SYS_ACCEPT, numbers::accept4, 3),
            (SYS_GETSOCKNAME, numbers::getsockname, 3),
            (SYS_GETPEERNAME, numbers::getpeername, 3),
            (SYS_SOCKETPAIR, numbers::socketpair, 4),
            (SYS_SEND, numbers::sendto, 4),
            (SYS_RECV, numbers::recvfrom, 4),
            (SYS_SENDTO, numbers::sendto, 6),
            (SYS_RECVFROM, numbers::recvfrom, 6),
            (SYS_SHUTDOWN, numbers::shutdown, 2),
            (SYS_SETSOCKOPT, numbers::setsockopt, 5),
            (SYS_GETSOCKOPT, numbers::getsockopt, 5),
            (SYS_SENDMSG, numbers::sendmsg, 3),
            (SYS_RECVMSG, numbers::recvmsg, 3),
            (SYS_ACCEPT4, numbers::accept4, 4),
            (SYS_RECVMMSG, numbers::recvmmsg, 5),
            (SYS_SENDMMSG, numbers::sendmmsg, 4),
        ];
        let [which, list, ..] = self.registers;
        let Some((_, number, count)) = CALLS.iter().find(|(name, ..)| Self::is_any(which, &[*name])) else {
            return UNKNOWN;
        };
        let Ok(list) = self.memory.read(list, 4 * count) else { return UNKNOWN };
        let words = list.as_chunks().0;
        self.registers = core::array::from_fn(|at| words.get(at).map_or(0, |word| u32::from_le_bytes(*word).into()));
        let [a, b, c, d, timeout, _] = self.registers;
        let rewritten = match *number {
            numbers::setsockopt => self.set_option(),
            numbers::getsockopt => self.get_option(),
            numbers::recvmmsg => Some(modern(*number, [a, b, c, d, self.update(timeout, TIME)])),
            _ => None,
        };
        rewritten.unwrap_or((*number, self.registers))
    }

    /// Without the flag that asks for today's structs, which 64-bit architectures take for granted.
    pub fn ipc_command(&self, command: u64) -> u64 {
        command & !IPC_64.value(M::ARCH)
    }

    pub fn ipc_call(&mut self) -> Modern {
        let [call, first, second, third, pointer, fifth] = self.registers;
        let is = |name| Self::is_any(call & 0xffff, &[name]);
        let word = |address: u64| self.memory.number(address, 4).unwrap_or(0);
        match () {
            () if is(SEMOP) || is(SEMTIMEDOP) => {
                modern(numbers::semtimedop, [first, pointer, second, self.input(fifth * u64::from(!is(SEMOP)), TIME)])
            }
            () if is(SEMGET) => modern(numbers::semget, [first, second, third]),
            () if is(SEMCTL) => modern(numbers::semctl, [first, second, self.ipc_command(third), word(pointer)]),
            () if is(MSGSND) => modern(numbers::msgsnd, [first, pointer, second, third]),
            // The first version of the call takes the buffer and the type through a pointer.
            () if is(MSGRCV) && call >> 16 == 0 => {
                modern(numbers::msgrcv, [first, word(pointer), second, word(pointer + 4), third])
            }
            () if is(MSGRCV) => modern(numbers::msgrcv, [first, pointer, second, fifth, third]),
            () if is(MSGGET) => modern(numbers::msgget, [first, second]),
            () if is(MSGCTL) => modern(numbers::msgctl, [first, self.ipc_command(second), pointer]),
            () if is(SHMAT) => {
                modern(numbers::shmat, [first, self.answer(Answer::StoredAddress(third), pointer), second])
            }
            () if is(SHMDT) => modern(numbers::shmdt, [pointer]),
            () if is(SHMGET) => modern(numbers::shmget, [first, second, third]),
            () if is(SHMCTL) => modern(numbers::shmctl, [first, self.ipc_command(second), pointer]),
            () => UNKNOWN,
        }
    }
}
