//! The vectors on a new program's stack, and how the shim takes its own entries out of them.

use linux_raw_sys::general::*;
use linux_raw_sys::prctl::{PR_SET_MM, PR_SET_MM_MAP};
use mvx_abi::canonical::Memory;
use mvx_abi::control::{HIDDEN_MARK, SHIM_VARIABLE};
use mvx_abi::generated::numbers;

use crate::calls::Carried;
use crate::memory::ProgramMemory;
use crate::sys::{self, Errno, Fd};

const WORD: u64 = size_of::<usize>() as u64;

#[derive(Clone, Copy)]
pub enum Auxiliary {
    Ignore = 1,
    PageSize = 6,
    Loader = 7,
    Uid = 11,
    EffectiveUid = 12,
    Gid = 13,
    EffectiveGid = 14,
    Random = 25,
    ProgramName = 31,
    Vdso = 33,
}

/// The entries of a list of pointers, up to its null.
pub fn pointers(list: u64) -> impl Iterator<Item = u64> + Clone {
    let entry = move |index: u64| ProgramMemory.get::<usize>(list.wrapping_add(index * WORD)).ok();
    (0..).map_while(entry).map(|pointer| pointer as u64).take_while(|pointer| *pointer != 0)
}

pub fn text(address: u64) -> &'static [u8] {
    ProgramMemory.text(address, usize::MAX).unwrap_or_default()
}

pub struct Vectors {
    arguments: u64,
    environment: u64,
    auxiliary: u64,
}

impl Vectors {
    pub fn new(arguments: u64, environment: u64) -> Self {
        Self { arguments, environment, auxiliary: environment + (pointers(environment).count() as u64 + 1) * WORD }
    }

    pub fn arguments(&self) -> u64 {
        self.arguments
    }

    pub fn reveal_loader_variables(&self) {
        for entry in pointers(self.environment).filter(|entry| text(*entry).starts_with(&[HIDDEN_MARK, b'D', b'_'])) {
            let _ = ProgramMemory.put(entry, &b'L');
        }
    }

    fn place(&self, key: Auxiliary) -> Option<u64> {
        let entries = (self.auxiliary..).step_by(2 * WORD as usize);
        let mut entries = entries.map_while(|entry| Some((entry, pointers(entry).next()?)));
        entries.find(|(_, found)| *found == key as u64).map(|(entry, _)| entry + WORD)
    }

    pub fn get(&self, key: Auxiliary) -> Option<u64> {
        Some(ProgramMemory.get::<usize>(self.place(key)?).ok()? as u64)
    }

    pub fn set(&self, key: Auxiliary, value: u64) {
        let _ = self.place(key).map(|place| ProgramMemory.put(place, &(value as usize)));
    }
}

/// The descriptors that `SHIM_VARIABLE` names, in this order; -1 for one that is not there.
pub struct Inherited {
    pub control: i32,
    shim: i32,
    carried: i32,
    folder: i32,
}

impl Inherited {
    /// Takes the last two entries, `LD_PRELOAD` and `SHIM_VARIABLE`, out of the environment.
    pub fn take(vectors: &Vectors) -> Option<Self> {
        let ours = vectors.auxiliary.checked_sub(3 * WORD).filter(|ours| *ours >= vectors.environment)?;
        let entries: [usize; 2] = ProgramMemory.get(ours).ok()?;
        let value = text(entries[1] as u64).strip_prefix(SHIM_VARIABLE.as_bytes())?.strip_prefix(b"=")?;
        let mut numbers = str::from_utf8(value).ok()?.split(',').map(|number| number.parse().ok());
        let mut next = || numbers.next().unwrap_or(Some(-1));
        let inherited = Self { control: next()?, shim: next()?, carried: next()?, folder: next()? };
        for entry in entries {
            (entry as u64..).take(text(entry as u64).len()).try_for_each(|byte| ProgramMemory.put(byte, &0u8)).ok()?;
        }
        let _ = end_environment_at(entries[0] as u64);
        // Some runtimes look for the auxiliary vector just after the environment, so the gap becomes an entry of it.
        ProgramMemory.put(ours, &[0, Auxiliary::Ignore as usize, 0]).ok()?;
        Some(inherited)
    }

    /// Closes the descriptors that were needed only to get here.
    pub fn unpack(&self) -> Result<Option<Carried>, Errno> {
        let [_shim, carried, folder] =
            [self.shim, self.carried, self.folder].map(|number| (number >= 0).then(|| Fd(number)));
        if let Some(folder) = folder {
            sys::plain(numbers::fchdir, [folder.word()])?;
        }
        carried.map(|file| Carried::read(&file)).transpose()
    }
}

/// Keeps the wiped entries out of `/proc/self/environ`. Without privileges the kernel takes a new end only together
/// with all the other bounds of the address space, which `/proc/self/stat` gives.
fn end_environment_at(end: u64) -> Option<()> {
    let mut status = [0; 1024];
    let length = sys::read_at(sys::open(AT_FDCWD, c"/proc/self/stat", O_RDONLY).ok()?.number(), &mut status, 0).ok()?;
    let after_name = str::from_utf8(status[..length].rsplit(|byte| *byte == b')').next()?).ok()?;
    let field = |number: usize| after_name.split_ascii_whitespace().nth(number - 3)?.parse().ok();
    let heap_end = sys::plain(numbers::brk, [0]).ok()?;
    let [code, data, arguments] = [26, 45, 48].map(|first| [field(first), field(first + 1)]);
    let bounds = [
        code[0]?,
        code[1]?,
        data[0]?,
        data[1]?,
        field(47)?,
        heap_end,
        field(28)?,
        arguments[0]?,
        arguments[1]?,
        field(50)?,
        end,
    ];
    // Then no new auxiliary vector, and no new executable.
    let mut map = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, u64::MAX << 32];
    map[..bounds.len()].copy_from_slice(&bounds);
    let request = [PR_SET_MM.into(), PR_SET_MM_MAP.into(), sys::address_of(&map), size_of_val(&map) as u64];
    sys::for_program(numbers::prctl, request).ok().map(drop)
}
