//! The shim as a way in: named in `LD_PRELOAD` with no core, it execs `mvx`, which runs the program in this process's
//! place.
//!
//! All of this runs in the constructor, before the shim takes over, and so may use libc.
#![allow(unsafe_code)]

use alloc::vec::Vec;
use core::ffi::{CStr, c_char, c_int, c_ulong, c_void};
use core::ptr::null;

use super::initial_stack::{STACK, Vectors};
use crate::arch::uaccess::pointers;

/// `mvx::protect` and `mvx::is_protected` look for this symbol. A program gets past the constructor only monitored.
#[unsafe(no_mangle)]
static MVX_SHIM_IS_LOADED: u8 = 1;

const AT_SECURE: c_ulong = 23;
const AT_EXECFN: c_ulong = 31;

unsafe extern "C" {
    fn dladdr(address: *const c_void, path_and_more: *mut [*const c_char; 4]) -> c_int;
    fn execve(path: *const c_char, arguments: *const *const c_char, environment: *const *const c_char) -> c_int;
    fn readlink(path: *const c_char, buffer: *mut u8, size: usize) -> isize;
    fn realpath(path: *const c_char, resolved: *mut [c_char; 4096]) -> *const c_char;
    fn write(descriptor: c_int, data: *const u8, length: usize) -> isize;
    safe fn getauxval(key: c_ulong) -> c_ulong;
    safe fn _exit(status: c_int) -> !;
}

/// Of a string from the loader.
fn bytes<'a>(string: *const c_char) -> &'a [u8] {
    STACK.string(string as u64, usize::MAX)
}

fn split_path(path: &[u8]) -> (&[u8], &[u8]) {
    path.split_at(path.iter().rposition(|byte| *byte == b'/').map_or(0, |slash| slash + 1))
}

fn fail(problem: &str) -> ! {
    let line = [b"mvx: ", problem.as_bytes(), b"; the program was not run\n"].concat();
    // SAFETY: the buffer is as long as is said.
    unsafe { write(2, line.as_ptr(), line.len()) };
    _exit(125)
}

/// Execs `mvx preloaded -- PRELOAD PATH EXECUTABLE ARGV...`. The program's other preloads travel as an argument, so
/// that they do not enter the monitor.
pub fn exec_monitor(vectors: &Vectors) -> ! {
    if getauxval(AT_SECURE) != 0 {
        fail("a setuid or setgid program cannot be monitored");
    }
    let mut found = [null(); 4];
    // SAFETY: a `Dl_info` is four pointers, of which the first is the path.
    unsafe { dladdr(exec_monitor as *const c_void, &mut found) };
    let (directory, name) = split_path(bytes(found[0]));
    let variable = |name: &[u8]| vectors.variables().filter_map(|entry| entry.strip_prefix(name)).last();

    let preloads = variable(b"LD_PRELOAD=").unwrap_or_default().split(|byte| b": ".contains(byte));
    let (own, others): (Vec<_>, Vec<_>) =
        preloads.filter(|path| !path.is_empty()).partition(|path| split_path(path).1 == name);
    // After `dlopen` the program would start twice, and from /etc/ld.so.preload mvx would exec itself for ever.
    if own.is_empty() {
        fail("the shim must be named in LD_PRELOAD, or loaded by `mvx exec`");
    }
    let others = [&others.join(&b':')[..], b"\0"].concat();

    let mut executable = [0; 4097];
    // SAFETY: the buffer is longer than is said, so its text stays terminated.
    if unsafe { readlink(c"/proc/self/exe".as_ptr(), executable.as_mut_ptr(), executable.len() - 1) } < 0 {
        fail("/proc is not mounted");
    }
    let path = Some(getauxval(AT_EXECFN) as *const c_char).filter(|path| !path.is_null()).unwrap_or(c"".as_ptr());
    let leading = [c"mvx", c"preloaded", c"--"].map(CStr::as_ptr).into_iter();
    let leading = leading.chain([others.as_ptr().cast(), path, executable.as_ptr().cast()]);
    let arguments: Vec<_> = leading.chain(pointers(vectors.arguments).map(|it| it as _)).chain([null()]).collect();
    let kept = pointers(vectors.environment)
        .map(|it| it as *const c_char)
        .filter(|entry| !bytes(*entry).starts_with(b"LD_PRELOAD="));
    let kept: Vec<_> = kept.chain([null()]).collect();

    // Beside the shim in a build; `PREFIX/bin` for `PREFIX/lib/mvx`. The working directory is not to be trusted.
    let mut resolved = [0; 4096];
    // SAFETY: the path is a C string, since it has a name, and the buffer holds `PATH_MAX` bytes.
    let (real_directory, _) = split_path(bytes(unsafe { realpath(found[0], &mut resolved) }));
    let directorys = [directory, real_directory].into_iter().filter(|_| !directory.is_empty());
    let near = directorys.flat_map(|it| [[it, b"mvx\0"], [it, b"../../bin/mvx\0"]]);
    let search = variable(b"PATH=").unwrap_or(b"/usr/local/bin:/usr/bin").split(|byte| *byte == b':');
    let far = search.filter(|directory| directory.starts_with(b"/")).map(|directory| [directory, b"/mvx\0"]);
    for candidate in near.chain(far).map(|parts| parts.concat()) {
        // SAFETY: the path is a C string, and both lists hold C strings up to a null.
        unsafe { execve(candidate.as_ptr().cast(), arguments.as_ptr(), kept.as_ptr()) };
    }
    fail("cannot start the monitor: there is no `mvx` to run beside the shim or on PATH")
}
