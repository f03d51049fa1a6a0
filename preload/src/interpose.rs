//! Functions of libc that the shim stands in front of. They run as the program does, on its stack.
#![allow(unsafe_code)]

pub mod locks;

use core::ffi::CStr;
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed};

use linux_raw_sys::general::*;
use mvx_abi::canonical::Memory;
use mvx_abi::generated::numbers;

use crate::control::{self, OrFail};
use crate::guard::keys::{Open, opened};
use crate::memory::ProgramMemory;
use crate::space::{STACK_ROOM, whole_pages};
use crate::start::environment::{pointers, text};
use crate::{arch, libraries, sys};

unsafe extern "C" {
    static mut environ: usize;
    static mut __libc_stack_end: usize;
}

/// What these functions use without opening the protection key. A program that changes it only misleads itself.
pub struct Outside {
    /// libc's own definitions of the lock functions. For ARM, LLVM 22 miscompiles a tail call through a 64-bit atomic.
    real_locks: [AtomicUsize; locks::COUNT],
    mode: AtomicU8,
    /// Locks taken since the last checked call, by the one serial thread that runs.
    pub locks_taken: AtomicU32,
}

pub static OPEN: Open<Outside> = Open(Outside {
    real_locks: [const { AtomicUsize::new(0) }; _],
    mode: AtomicU8::new(0),
    locks_taken: AtomicU32::new(0),
});

fn find_real(name: &CStr) -> usize {
    libraries::next_definition(name).unwrap_or_else(|| control::fail(format_args!("libc lacks {name:?}"))) as usize
}

static START_MAIN: AtomicUsize = AtomicUsize::new(0);
/// Where the main thread's stack is to end, or 0 to leave it alone.
static STACK_TOP: AtomicU64 = AtomicU64::new(0);

/// Whether the constructors of the libraries that the program was linked with have run.
pub static LIBRARIES_HAVE_STARTED: AtomicBool = AtomicBool::new(false);

pub fn find_real_functions() {
    START_MAIN.store(find_real(c"__libc_start_main"), Relaxed);
    locks::prepare();
}

pub fn move_stack_to(top: Option<u64>) {
    STACK_TOP.store(top.unwrap_or(0), Relaxed);
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Main {
    main: usize,
    count: usize,
    arguments: usize,
    rest: [usize; 3],
    stack_end: usize,
}

/// Moves the main thread to a stack that has the same address in every variant, if the layout asks for it.
#[unsafe(no_mangle)]
extern "C" fn __libc_start_main(
    main: usize,
    count: usize,
    arguments: usize,
    a: usize,
    b: usize,
    c: usize,
    stack_end: usize,
) -> ! {
    opened(|| LIBRARIES_HAVE_STARTED.store(true, Relaxed));
    let mut main = Main { main, count, arguments, rest: [a, b, c], stack_end };
    match opened(|| make_stack(&mut main)) {
        None => run_main(&raw const main as usize),
        // SAFETY: the stack is new.
        Some(top) => unsafe { arch::call_on_stack(top, run_main, &raw const main as usize) },
    }
}

/// Returns its top.
fn make_stack(main: &mut Main) -> Option<u64> {
    let mut top = Some(STACK_TOP.load(Relaxed)).filter(|top| *top != 0)?;
    let size = whole_pages(sys::limit(RLIMIT_STACK)[0]).min(STACK_ROOM / 2);
    let flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK | MAP_FIXED_NOREPLACE;
    // SAFETY: the mapping replaces nothing, and no other thread uses libc's two variables before `main`.
    unsafe {
        sys::call(numbers::mmap, [top - size, size, (PROT_READ | PROT_WRITE).into(), flags.into(), u64::MAX, 0])
            .or_fail("map the stack");
        (main.arguments, environ) = copy_vectors(&mut top, [main.arguments as u64, environ as u64]);
        main.stack_end = top as usize;
        // The loader has made this one read-only.
        let page = &raw const __libc_stack_end as u64 & !(sys::page_size() - 1);
        let protect =
            |protection: u32| sys::call(numbers::mprotect, [page, 1, protection.into()]).or_fail("move the stack");
        let was_writable = ProgramMemory.is_writable(page);
        protect(PROT_READ | PROT_WRITE);
        __libc_stack_end = top as usize;
        if !was_writable {
            protect(PROT_READ);
        }
    }
    Some(top)
}

/// Lays `argv`, `envp` and their strings out below `top` as the kernel does, and lowers it.
fn copy_vectors(top: &mut u64, lists: [u64; 2]) -> (usize, usize) {
    const WORD: u64 = size_of::<usize>() as u64;
    let mut strings =
        *top - lists.into_iter().flat_map(pointers).map(|string| text(string).len() as u64 + 1).sum::<u64>();
    // Room for both nulls, and for the end of an empty auxiliary vector.
    *top = (strings - (lists.into_iter().flat_map(pointers).count() as u64 + 4) * WORD) & !15;
    let mut entry = *top;
    let [arguments, environment] = lists.map(|list| {
        let start = entry;
        for string in pointers(list).map(text) {
            ProgramMemory
                .write(strings, string)
                .and(ProgramMemory.put(entry, &(strings as usize)))
                .or_fail("fill the stack");
            (strings, entry) = (strings + string.len() as u64 + 1, entry + WORD);
        }
        entry += WORD;
        start
    });
    (arguments as usize, environment as usize)
}

extern "C" fn run_main(main: usize) -> ! {
    type StartMain = extern "C" fn(usize, usize, usize, usize, usize, usize, usize) -> !;
    // SAFETY: `main` points to a `Main` in a frame that never returns, and the function is libc's of this type.
    let (Main { main, count, arguments, rest: [a, b, c], stack_end }, start) = unsafe {
        (*(main as *const Main), core::mem::transmute::<usize, StartMain>(opened(|| START_MAIN.load(Relaxed))))
    };
    start(main, count, arguments, a, b, c, stack_end)
}
