//! A stack for the main thread that has the same address in every variant.

use linux_raw_sys::general::*;
use mvx_abi::address_plan::DataRange;

use super::initial_stack::{STACK, change_bounds};
use crate::arch::uaccess::{copy_to_user, pointers, put_user};
use crate::prelude::*;
use crate::{mm, sys};

const WORD: u64 = size_of::<usize>() as u64;

/// Maps it below `top`, and lays `argc`, `argv`, `envp` and the auxiliary vector out there as the kernel does. Returns
/// the address of `argc`.
pub fn make(top: u64, lists: [u64; 2], auxiliary: impl Iterator<Item = usize> + Clone) -> Result<u64, Errno> {
    let size = mm::whole_pages(sys::limit(RLIMIT_STACK)[0]).min(DataRange::STACK_ROOM / 2);
    mm::map_anonymous(top - size, size, MAP_PRIVATE | MAP_NORESERVE | MAP_STACK | MAP_FIXED_NOREPLACE)?;
    let (text, all) = (|string| STACK.string(string, usize::MAX), || lists.into_iter().flat_map(pointers));
    let mut strings = top - all().map(|string| text(string).len() as u64 + 1).sum::<u64>();
    // The count, both nulls, and the end of the auxiliary vector.
    let bottom = (strings - (all().count() + auxiliary.clone().count() + 5) as u64 * WORD) & !15;
    let mut places = (bottom..).step_by(WORD as usize);
    let mut push = |word: usize| put_user(places.next().unwrap_or(0), &word);
    push(pointers(lists[0]).count())?;
    let mut ends = [strings; 3];
    for (list, end) in lists.into_iter().zip(&mut ends[1..]) {
        for string in pointers(list).map(text) {
            copy_to_user(strings, string)?;
            push(strings as usize)?;
            strings += string.len() as u64 + 1;
        }
        push(0)?;
        *end = strings;
    }
    // So that `ps` shows the title that a program writes over its arguments.
    change_bounds(|bounds| bounds[7..].copy_from_slice(&[ends[0], ends[1], ends[1], ends[2]]));
    Ok(auxiliary.into_iter().try_for_each(push).map(|()| bottom)?)
}
