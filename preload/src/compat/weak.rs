//! Finds a function that a program exports for its modules. A weak reference costs other programs nothing.

/// Defines the static `$name`, which is the address of the function `$symbol`, or 0.
macro_rules! weak_function {
    ($name:ident = $symbol:literal) => {
        core::arch::global_asm!(
            concat!(".weak ", $symbol),
            ".pushsection .data.rel.ro",
            ".balign 8",
            concat!(".globl ", stringify!($name)),
            concat!(".hidden ", stringify!($name)),
            concat!(stringify!($name), ": .dc.a ", $symbol),
            ".popsection",
        );

        unsafe extern "C" {
            safe static $name: usize;
        }
    };
}

pub(super) use weak_function;
