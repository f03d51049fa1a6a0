//! Stands in front of `__libc_start_main`, and runs as the program does.
#![allow(unsafe_code)]

use linux_raw_sys::general::*;

use crate::arch::pkru::with_key_open;
use crate::arch::{self, uaccess};
use crate::loader::initial_stack::Vectors;
use crate::loader::main_stack;
use crate::monitor::OrFail;
use crate::patch::library;
use crate::prelude::*;
use crate::{compat, mm};

unsafe extern "C" {
    static mut environ: usize;
    static mut __libc_stack_end: usize;
}

static START_MAIN: AtomicUsize = AtomicUsize::new(0);
/// Where the main thread's stack is to end, or 0 to leave it alone.
pub static STACK_TOP: AtomicU64 = AtomicU64::new(0);

pub fn find_real_function() {
    START_MAIN.store(library::real_function(c"__libc_start_main"), Relaxed);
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
unsafe extern "C" fn __libc_start_main(
    main: usize,
    count: usize,
    arguments: usize,
    a: usize,
    b: usize,
    c: usize,
    stack_end: usize,
) -> ! {
    with_key_open(|| compat::mixed::LIBRARIES_HAVE_STARTED.store(true, Relaxed));
    let mut main = Main { main, count, arguments, rest: [a, b, c], stack_end };
    match with_key_open(|| make_stack(&mut main)) {
        None => run_main(&raw const main as usize),
        // SAFETY: the stack is new.
        Some(top) => unsafe { arch::thread_area::mvx_call_on_stack(top as usize, run_main, &raw const main as usize) },
    }
}

/// Returns its top.
fn make_stack(main: &mut Main) -> Option<u64> {
    let top = Some(STACK_TOP.load(Relaxed)).filter(|top| *top != 0)?;
    // SAFETY: no other thread uses libc's two variables before `main`.
    unsafe {
        let top = main_stack::make(top, [main.arguments as u64, environ as u64], core::iter::empty())
            .or_fail("make the stack");
        let vectors = Vectors::at(top);
        (main.arguments, environ, main.stack_end) =
            (vectors.arguments as usize, vectors.environment as usize, top as usize);
        // The loader has made this one read-only.
        let page = mm::page_of(&raw const __libc_stack_end as u64);
        let protect = |protection: u32| mm::protect(page, 1, protection).or_fail("move the stack");
        let was_writable = uaccess::is_writable(page);
        protect(PROT_READ | PROT_WRITE);
        __libc_stack_end = top as usize;
        if !was_writable {
            protect(PROT_READ);
        }
        Some(top)
    }
}

extern "C" fn run_main(main: usize) -> ! {
    type StartMain = extern "C" fn(usize, usize, usize, usize, usize, usize, usize) -> !;
    // SAFETY: `main` points to a `Main` in a frame that never returns, and the function is libc's of this type.
    let (Main { main, count, arguments, rest: [a, b, c], stack_end }, start) = unsafe {
        (*(main as *const Main), core::mem::transmute::<usize, StartMain>(with_key_open(|| START_MAIN.load(Relaxed))))
    };
    start(main, count, arguments, a, b, c, stack_end)
}
