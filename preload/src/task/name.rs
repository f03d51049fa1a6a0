//! The name by which `ps` shows a follower. The program asks the leader's kernel, and so sees only its own.

use crate::sys::{self, Text};

pub type Name = [u8; 16];

/// For the calling thread, and those that it starts.
pub fn show_as_follower(name: &[u8], variant: u32) {
    let _ = sys::set_name(&[Text::new(format_args!("mvx{variant}:")).as_bytes(), name, &[0]].concat());
}

pub fn current() -> Name {
    let mut name = Name::default();
    let _ = sys::get_name(&mut name);
    name
}
