//! The ways into the shim: its constructor, a call or fault of the program's, and the functions of libc that it
//! stands in front of.

mod dispatch;
mod events;
mod finish;
mod libc_start_main;
mod preempt;
mod pthread;
mod seccomp;
mod start;
