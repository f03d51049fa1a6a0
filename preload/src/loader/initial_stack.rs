//! The vectors on a new program's stack, and how the shim takes its own entries out of them.

use core::ffi::CStr;

use linux_raw_sys::general::*;
use mvx_abi::control::{
    HIDDEN_MARK, Injection, PID_MARK, PID_VARIABLES, SHIM_VARIABLE, WRAPPED_PREFIX, WRAPPED_SHIM_VARIABLE,
};
use mvx_abi::request::ShimDescriptors;

use crate::arch::uaccess::{ProgramMemory, copy_to_user, get_user, pointers, put_user};
use crate::prelude::*;
use crate::sys::{self, Fd, Text};
use crate::syscalls::process::exec_state::{ExecState, Lists};

const WORD: u64 = size_of::<usize>() as u64;

#[derive(Clone, Copy)]
pub enum Auxiliary {
    Ignore = 1,
    Headers = 3,
    HeaderCount = 5,
    PageSize = 6,
    Loader = 7,
    Entry = 9,
    Uid = 11,
    EffectiveUid = 12,
    Gid = 13,
    EffectiveGid = 14,
    Secure = 23,
    Random = 25,
    ProgramName = 31,
    Vdso = 33,
}

// SAFETY: only the strings of the first stack are viewed, which is never unmapped.
#[allow(unsafe_code)]
pub const STACK: ProgramMemory<'static> = unsafe { ProgramMemory::new() };

fn text<'a>(address: u64) -> &'a [u8] {
    STACK.string(address, usize::MAX)
}

pub struct Vectors {
    pub arguments: u64,
    pub environment: u64,
    auxiliary: u64,
}

impl Vectors {
    pub fn new(arguments: u64, environment: u64) -> Self {
        Self { arguments, environment, auxiliary: environment + (pointers(environment).count() as u64 + 1) * WORD }
    }

    /// As the kernel has laid them out at `stack`.
    pub fn at(stack: u64) -> Self {
        let count = get_user::<usize>(stack).unwrap_or(0) as u64;
        Self::new(stack + WORD, stack + (count + 2) * WORD)
    }

    /// The auxiliary vector without its end.
    pub fn auxiliary_words(&self) -> impl Iterator<Item = usize> + Clone {
        let entries =
            (self.auxiliary..).step_by(2 * WORD as usize).map_while(|entry| get_user::<[usize; 2]>(entry).ok());
        entries.take_while(|[key, _]| *key != 0).flatten()
    }

    pub fn variables(&self) -> impl Iterator<Item = &[u8]> {
        pointers(self.environment).map(text)
    }

    /// Set if the loader was run as the program, and has loaded the real one itself.
    pub fn path_given_to_loader(&self) -> Option<&'static CStr> {
        let path = self.get(Auxiliary::ProgramName).filter(|_| self.get(Auxiliary::Loader) == Some(0))?;
        CStr::from_bytes_with_nul(STACK.bytes(path, text(path).len() + 1)).ok()
    }

    /// Leaves the strings as a plain exec would have, and `/proc` showing only the program's own.
    pub fn tidy(&self, environment_end: u64) -> Option<()> {
        let mut name = pointers(self.arguments).next()?;
        if let Some(path) = self.path_given_to_loader() {
            // The path lies between the first argument and the second.
            let (moved, length) = (name + path.to_bytes_with_nul().len() as u64, text(name).len() + 1);
            copy_to_user(moved, STACK.bytes(name, length)).ok()?;
            put_user(self.arguments, &(moved as usize)).ok()?;
            name = moved;
        }
        // This keeps the wiped entries out of `/proc/self/environ`.
        change_bounds(|[.., arguments, _, _, end]| (*arguments, *end) = (name, environment_end))
    }

    /// A service manager names the process that its sockets and watchdog are for. That was `mvx`, and is now `pid`.
    pub fn name_process(&self, pid: u32) {
        let digits = Text::new(format_args!("{pid:\0<width$}", width = PID_MARK.len()));
        for entry in pointers(self.environment) {
            let name = text(entry).strip_suffix(PID_MARK.as_bytes()).unwrap_or_default();
            if PID_VARIABLES.iter().any(|known| known.as_bytes() == name) {
                let _ = copy_to_user(entry + name.len() as u64, digits.as_bytes());
            }
        }
    }

    /// For when the loader has done its work: see `HIDDEN_MARK`.
    pub fn reveal_loader_variables(&self) {
        let hidden = pointers(self.environment).filter(|entry| text(*entry).starts_with(&[HIDDEN_MARK, b'D', b'_']));
        hidden.for_each(|entry| _ = put_user(entry, &b'L'));
    }

    fn place(&self, key: Auxiliary) -> Option<u64> {
        let entries = (self.auxiliary..).step_by(2 * WORD as usize);
        let mut entries = entries.map_while(|entry| Some((entry, pointers(entry).next()?)));
        entries.find(|(_, found)| *found == key as u64).map(|(entry, _)| entry + WORD)
    }

    pub fn get(&self, key: Auxiliary) -> Option<u64> {
        Some(get_user::<usize>(self.place(key)?).ok()? as u64)
    }

    pub fn set(&self, key: Auxiliary, value: u64) {
        let _ = self.place(key).map(|place| put_user(place, &(value as usize)));
    }
}

/// The descriptors that `SHIM_VARIABLE` names, in this order; -1 for one that is not there.
pub struct Inherited {
    pub monitor_socket: i32,
    shim: i32,
    state: i32,
    directory: i32,
    program: i32,
    /// See `Settings::arena`.
    #[cfg_attr(target_pointer_width = "32", expect(dead_code))]
    pub arena: u64,
    /// Where the entries were that have been taken out, if they came last.
    pub end: Option<u64>,
}

impl Inherited {
    pub fn injected(
        &Injection { arena, descriptors: ShimDescriptors { monitor_socket, image, state }, .. }: &Injection,
    ) -> Self {
        Self { monitor_socket, shim: image, state, directory: -1, program: -1, arena, end: None }
    }

    fn parse(entry: u64, name: &str) -> Option<Self> {
        let value = text(entry).strip_prefix(name.as_bytes())?.strip_prefix(b"=")?;
        let mut numbers = str::from_utf8(value).ok()?.split(',').map(|number| number.parse().ok());
        let mut next = || numbers.next().flatten();
        let [monitor_socket, shim, state, directory, program] =
            [next()?, next()?, next()?, next()?, next()?].map(|it: i64| it as i32);
        Some(Self { monitor_socket, shim, state, directory, program, arena: next()? as u64, end: None })
    }

    /// Leaves the environment as the program's parent gave it. Makes no call.
    pub fn take(vectors: &Vectors) -> Option<Self> {
        Self::take_last_two(vectors).or_else(|| Self::unwrap(vectors))
    }

    /// They are `LD_PRELOAD` and `SHIM_VARIABLE`.
    fn take_last_two(vectors: &Vectors) -> Option<Self> {
        let ours = vectors.auxiliary.checked_sub(3 * WORD).filter(|ours| *ours >= vectors.environment)?;
        let entries: [usize; 2] = get_user(ours).ok()?;
        let inherited = Self::parse(entries[1] as u64, SHIM_VARIABLE)?;
        for entry in entries {
            (entry as u64..).take(text(entry as u64).len()).try_for_each(|byte| put_user(byte, &0u8)).ok()?;
        }
        // Some runtimes look for the auxiliary vector just after the environment, so the gap becomes an entry of it.
        put_user(ours, &[0, Auxiliary::Ignore as usize, 0]).ok()?;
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
        places.try_for_each(|(place, value)| put_user(place, &value)).ok()?;
        Some(inherited)
    }

    /// Closes the descriptors that were needed only to get here.
    pub fn unpack(&self) -> Result<Option<(ExecState, Lists)>, Errno> {
        let [_shim, state, directory, _program] =
            [self.shim, self.state, self.directory, self.program].map(|number| (number >= 0).then(|| Fd(number)));
        if let Some(directory) = directory {
            sys::fchdir(directory.0)?;
        }
        state.map(|file| ExecState::read(&file)).transpose()
    }
}

/// Changes the bounds of code, data, heap, stack, arguments and environment that `/proc/self/stat` gives. Without
/// privileges the kernel takes only all of them at once.
pub fn change_bounds(change: impl FnOnce(&mut [u64; 11])) -> Option<()> {
    let mut status = [0; 1024];
    let length = sys::pread(sys::open(AT_FDCWD, c"/proc/self/stat", O_RDONLY).ok()?.0, &mut status, 0).ok()?;
    let after_name = str::from_utf8(status[..length as usize].rsplit(|byte| *byte == b')').next()?).ok()?;
    let field = |number: usize| after_name.split_ascii_whitespace().nth(number - 3)?.parse().ok();
    let heap_end = sys::program_break().ok()?;
    let [code, data] = [26, 45].map(|first| [field(first), field(first + 1)]);
    let mut bounds = [
        code[0]?,
        code[1]?,
        data[0]?,
        data[1]?,
        field(47)?,
        heap_end,
        field(28)?,
        field(48)?,
        field(49)?,
        field(50)?,
        field(51)?,
    ];
    change(&mut bounds);
    // Then no new auxiliary vector, and no new executable.
    let mut map = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, u64::MAX << 32];
    map[..bounds.len()].copy_from_slice(&bounds);
    sys::set_mm_map(&map).ok().map(drop)
}
