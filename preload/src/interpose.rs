//! Functions of libc that the shim stands in front of. They run as the program does, on its stack.
#![allow(unsafe_code)]

pub mod locks;

use core::ffi::{CStr, c_int};
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use linux_raw_sys::general::*;
use mvx_abi::canonical::Memory;
use mvx_abi::generated::numbers;

use crate::control::{self, OrFail};
use crate::memory::ProgramMemory;
use crate::space::{STACK_ROOM, whole_pages};
use crate::start::environment::{pointers, text};
use crate::{arch, libraries, sys};

unsafe extern "C" {
    static mut environ: usize;
    static mut __libc_stack_end: usize;
}

/// libc's own definition of a function. For ARM, LLVM 22 miscompiles a tail call through half of a 64-bit atomic.
pub struct Real(&'static CStr, AtomicUsize);

impl Real {
    /// `name` ends with a NUL.
    pub const fn named(name: &'static str) -> Self {
        match CStr::from_bytes_with_nul(name.as_bytes()) {
            Ok(name) => Self(name, AtomicUsize::new(0)),
            Err(_) => panic!("the name lacks its NUL"),
        }
    }

    fn find(&self) {
        let address = libraries::next_definition(self.0);
        let address = address.unwrap_or_else(|| control::fail(format_args!("libc lacks {:?}", self.0)));
        self.1.store(address as usize, Relaxed);
    }

    /// # Safety
    /// The function takes no more than these arguments, all integers or pointers, and they are valid for it.
    #[inline]
    pub unsafe fn call(&self, [a, b, c, d]: [usize; 4]) -> c_int {
        // SAFETY: the caller's promise; start-up has found the function before any of the program's code ran.
        unsafe {
            core::mem::transmute::<usize, extern "C" fn(usize, usize, usize, usize) -> c_int>(self.1.load(Relaxed))(
                a, b, c, d,
            )
        }
    }
}

static START_MAIN: Real = Real::named("__libc_start_main\0");
/// Where the main thread's stack is to end, or 0 to leave it alone.
static STACK_TOP: AtomicU64 = AtomicU64::new(0);

/// Whether the constructors of the libraries that the program was linked with have run.
pub static LIBRARIES_HAVE_STARTED: AtomicBool = AtomicBool::new(false);

pub fn find_real_functions() {
    START_MAIN.find();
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
    LIBRARIES_HAVE_STARTED.store(true, Relaxed);
    let mut main = Main { main, count, arguments, rest: [a, b, c], stack_end };
    let mut top = STACK_TOP.load(Relaxed);
    if top == 0 {
        run_main(&raw const main as usize);
    }
    let size = whole_pages(sys::limit(RLIMIT_STACK)[0]).min(STACK_ROOM / 2);
    let flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK | MAP_FIXED_NOREPLACE;
    // SAFETY: the mapping replaces nothing, and no other thread uses libc's two variables before `main`.
    unsafe {
        sys::call(numbers::mmap, [top - size, size, (PROT_READ | PROT_WRITE).into(), flags.into(), u64::MAX, 0])
            .or_fail("map the stack");
        (main.arguments, environ) = copy_vectors(&mut top, [arguments as u64, environ as u64]);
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
        arch::call_on_stack(top, run_main, &raw const main as usize)
    }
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
    let (Main { main, count, arguments, rest: [a, b, c], stack_end }, start) =
        unsafe { (*(main as *const Main), core::mem::transmute::<usize, StartMain>(START_MAIN.1.load(Relaxed))) };
    start(main, count, arguments, a, b, c, stack_end)
}
