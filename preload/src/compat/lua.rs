//! Lua 5.2 and later hash the address of `lua_newstate` into the seed of their strings, so the order of `pairs` differs
//! in every layout. The seed is a random number instead.
#![allow(unsafe_code)]

use super::weak::weak_function;
use crate::errno::Errno;
use crate::patch::{library, random};

weak_function!(MVX_LUA_NEWSTATE = "lua_newstate");

pub fn concerns(name: &[u8]) -> bool {
    name.starts_with(b"liblua5")
}

pub fn replace_programs_seed() {
    if MVX_LUA_NEWSTATE != 0 {
        let _ = random::replace_seed(MVX_LUA_NEWSTATE as u64);
    }
}

/// Does nothing to another library.
pub fn apply(image: &[u8], base: u64) -> Result<(), Errno> {
    library::symbol(image, "lua_newstate").map_or(Ok(()), |offset| random::replace_seed(base + offset))
}
