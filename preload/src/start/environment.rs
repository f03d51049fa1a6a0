//! The vectors on a new program's stack, and how the shim takes its own entries out of them.

use alloc::vec::Vec;
use core::ffi::CStr;

use linux_raw_sys::general::*;
use linux_raw_sys::prctl::{PR_SET_MM, PR_SET_MM_MAP};
use mvx_abi::canonical::Memory;
use mvx_abi::control::{HIDDEN_MARK, SHIM_VARIABLE, WRAPPED_PREFIX, WRAPPED_SHIM_VARIABLE};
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

    /// Set if the loader was run as the program, and has loaded the real one itself.
    pub fn path_given_to_loader(&self) -> Option<&'static CStr> {
        let path = self.get(Auxiliary::ProgramName).filter(|_| self.get(Auxiliary::Loader) == Some(0))?;
        CStr::from_bytes_with_nul(ProgramMemory.view(path, text(path).len() + 1)).ok()
    }

    /// Leaves the strings as a plain exec would have, and `/proc` showing only the program's own.
    pub fn tidy(&self, environment_end: u64) -> Option<()> {
        let mut name = pointers(self.arguments).next()?;
        if let Some(path) = self.path_given_to_loader() {
            // The path lies between the first argument and the second.
            let (moved, length) = (name + path.to_bytes_with_nul().len() as u64, text(name).len() + 1);
            ProgramMemory.write(moved, ProgramMemory.view(name, length)).ok()?;
            ProgramMemory.put(self.arguments, &(moved as usize)).ok()?;
            name = moved;
        }
        set_bounds(name, environment_end)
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
    program: i32,
    /// See `Settings::arena`.
    pub arena: u64,
    /// Where the entries were that have been taken out, if they came last.
    pub end: Option<u64>,
}

impl Inherited {
    fn parse(entry: u64, name: &str) -> Option<Self> {
        let value = text(entry).strip_prefix(name.as_bytes())?.strip_prefix(b"=")?;
        let mut numbers = str::from_utf8(value).ok()?.split(',').map(|number| number.parse().ok());
        let mut next = || numbers.next().flatten();
        let [control, shim, carried, folder, program] =
            [next()?, next()?, next()?, next()?, next()?].map(|it: i64| it as i32);
        Some(Self { control, shim, carried, folder, program, arena: next()? as u64, end: None })
    }

    /// Leaves the environment as the program's parent gave it. Makes no call.
    pub fn take(vectors: &Vectors) -> Option<Self> {
        Self::take_last_two(vectors).or_else(|| Self::unwrap(vectors))
    }

    /// They are `LD_PRELOAD` and `SHIM_VARIABLE`.
    fn take_last_two(vectors: &Vectors) -> Option<Self> {
        let ours = vectors.auxiliary.checked_sub(3 * WORD).filter(|ours| *ours >= vectors.environment)?;
        let entries: [usize; 2] = ProgramMemory.get(ours).ok()?;
        let inherited = Self::parse(entries[1] as u64, SHIM_VARIABLE)?;
        for entry in entries {
            (entry as u64..).take(text(entry as u64).len()).try_for_each(|byte| ProgramMemory.put(byte, &0u8)).ok()?;
        }
        // Some runtimes look for the auxiliary vector just after the environment, so the gap becomes an entry of it.
        ProgramMemory.put(ours, &[0, Auxiliary::Ignore as usize, 0]).ok()?;
        Some(Self { end: Some(entries[0] as u64), ..inherited })
    }

    /// See `WRAPPED_PREFIX`.
    fn unwrap(vectors: &Vectors) -> Option<Self> {
        let inherited = pointers(vectors.environment).find_map(|entry| Self::parse(entry, WRAPPED_SHIM_VARIABLE))?;
        let unwrapped = |entry: u64| {
            let rest = text(entry).strip_prefix(WRAPPED_PREFIX.as_bytes())?;
            let digits = rest.split(|byte| *byte == b'=').next()?;
            let number: usize = str::from_utf8(digits).ok()?.parse().ok()?;
            Some((number, entry as usize + WRAPPED_PREFIX.len() + digits.len() + 1))
        };
        let mut entries: Vec<_> = pointers(vectors.environment).filter_map(unwrapped).collect();
        entries.sort_unstable();
        let values = entries.into_iter().map(|(_, entry)| entry).chain(core::iter::repeat(0));
        let mut places = (vectors.environment..vectors.auxiliary).step_by(WORD as usize).zip(values);
        places.try_for_each(|(place, value)| ProgramMemory.put(place, &value)).ok()?;
        Some(inherited)
    }

    /// Closes the descriptors that were needed only to get here.
    pub fn unpack(&self) -> Result<Option<Carried>, Errno> {
        let [_shim, carried, folder, _program] =
            [self.shim, self.carried, self.folder, self.program].map(|number| (number >= 0).then(|| Fd(number)));
        if let Some(folder) = folder {
            sys::plain(numbers::fchdir, [folder.word()])?;
        }
        carried.map(|file| Carried::read(&file)).transpose()
    }
}

/// Keeps the wiped entries out of `/proc/self/environ`. Without privileges the kernel takes a new end only together
/// with all the other bounds of the address space, which `/proc/self/stat` gives.
fn set_bounds(first_argument: u64, end: u64) -> Option<()> {
    let mut status = [0; 1024];
    let length = sys::read_at(sys::open(AT_FDCWD, c"/proc/self/stat", O_RDONLY).ok()?.number(), &mut status, 0).ok()?;
    let after_name = str::from_utf8(status[..length].rsplit(|byte| *byte == b')').next()?).ok()?;
    let field = |number: usize| after_name.split_ascii_whitespace().nth(number - 3)?.parse().ok();
    let heap_end = sys::plain(numbers::brk, [0]).ok()?;
    let [code, data] = [26, 45].map(|first| [field(first), field(first + 1)]);
    let bounds = [
        code[0]?,
        code[1]?,
        data[0]?,
        data[1]?,
        field(47)?,
        heap_end,
        field(28)?,
        first_argument,
        field(49)?,
        field(50)?,
        end,
    ];
    // Then no new auxiliary vector, and no new executable.
    let mut map = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, u64::MAX << 32];
    map[..bounds.len()].copy_from_slice(&bounds);
    let request = [PR_SET_MM.into(), PR_SET_MM_MAP.into(), sys::address_of(&map), size_of_val(&map) as u64];
    sys::for_program(numbers::prctl, request).ok().map(drop)
}
