//! Ruby hashes addresses of its code in two ways. Either makes one variant keep or allocate an object that another does
//! not, and their collectors then run at different calls.
#![allow(unsafe_code)]

use super::weak::weak_function;
use crate::errno::Errno;
use crate::patch::{self, library};

weak_function!(MVX_RUBY_HASH_NUMBER = "rb_st_numhash");
weak_function!(MVX_RUBY_MIX = "rb_st_hash_uint");

pub fn concerns(name: &[u8]) -> bool {
    name.starts_with(b"libruby")
}

pub fn apply_to_program() {
    if MVX_RUBY_HASH_NUMBER != 0 && MVX_RUBY_MIX != 0 {
        let _ = replace(MVX_RUBY_HASH_NUMBER as u64, MVX_RUBY_MIX as u64);
    }
}

/// Does nothing to another library.
pub fn apply(image: &[u8], base: u64) -> Result<(), Errno> {
    let functions = library::symbol(image, "rb_st_numhash").zip(library::symbol(image, "rb_st_hash_uint"));
    functions.map_or(Ok(()), |(hash_number, mix)| replace(base + hash_number, base + mix))
}

fn replace(hash_number: u64, mix: u64) -> Result<(), Errno> {
    // `Array#hash` and `Hash#hash` mix in their own address.
    patch::make_second_argument_relative(mix)?;
    // The collector looks up instructions by address. A collision costs a call, which overwrites a pointer on the stack.
    patch::redirect(hash_number, hash_without_collisions as *const () as u64)
}

/// The factor is odd. The table uses the low bits first, and a product's high ones are the best mixed.
extern "C" fn hash_without_collisions(key: u64) -> u64 {
    key.wrapping_mul(0x9e37_79b9_7f4a_7c15).swap_bytes()
}
