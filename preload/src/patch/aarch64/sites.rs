//! Finds the calls in code. Linkers put constants in the executable segment too, and one of them may look like a call.

use elf::ElfBytes;
use elf::abi::{PT_GNU_PROPERTY, SHF_EXECINSTR};
use elf::endian::NativeEndian;

use super::code;
use crate::arch::instruction::{self, CALL, SIZE};
use crate::arch::uaccess::{address_of, get_user};
use crate::patch::library::Library;
use crate::prelude::*;

/// How many instructions before a call its number may be set, where nothing else says that it is one.
const LOOK_BACK: u64 = 16;

/// The address of every word in `range` that reads as a call.
fn candidates(range: Range<u64>) -> impl Iterator<Item = u64> {
    const BATCH: usize = 64;
    // Without a branch for each word, this becomes vector code.
    let has_call = |(_, batch): &(u64, &[u32])| batch.iter().fold(false, |found, word| found | (*word == CALL));
    let starts = (range.start..).step_by(BATCH * SIZE as usize);
    starts.zip(code::words(range).chunks(BATCH)).filter(has_call).flat_map(|(start, batch)| {
        (start..).step_by(SIZE as usize).zip(batch).filter(|(_, word)| **word == CALL).map(|(address, _)| address)
    })
}

fn follows_number(address: u64, code: &Range<u64>) -> bool {
    let start = address.saturating_sub(LOOK_BACK * SIZE).max(code.start);
    code::words(start..address).iter().copied().any(instruction::sets_number)
}

/// The calls in code of which nothing is known.
pub fn in_generated(code: Range<u64>) -> Vec<u64> {
    candidates(code.clone()).filter(|address| follows_number(*address, &code)).collect()
}

/// The calls in a library: those in a function that unwinders know, and those in other code that look the part.
pub fn in_library(library: &Library) -> Vec<u64> {
    let mut sections = None;
    let mut is_in_section = |address: u64| {
        let known: &Option<Vec<Range<u64>>> = sections.get_or_insert_with(|| executable_sections(library));
        known.as_ref().is_none_or(|known| known.iter().any(|section| section.contains(&(address - library.base))))
    };
    let is_call = |address: &u64| {
        function_before(library, *address).is_some_and(|function| function.contains(address))
            || follows_number(*address, &library.code) && is_in_section(*address)
    };
    candidates(library.code.clone()).filter(is_call).collect()
}

/// The last function in `.eh_frame_hdr` that starts no later than `address`, in the one encoding that linkers write.
fn function_before(library: &Library, address: u64) -> Option<Range<u64>> {
    let ([1, 0x1b, 0x03, 0x3b, _, _, _, _, _, _, _, _], table) = library.function_index().split_first_chunk()? else {
        return None;
    };
    let table: &[[i32; 2]] = bytemuck::try_cast_slice(table).ok()?;
    let resolve = |offset: i32| address_of(library.function_index()).wrapping_add_signed(offset.into());
    let [start, entry] =
        table[table.partition_point(|[start, _]| resolve(*start) <= address).checked_sub(1)?].map(resolve);
    // After the entry's length and its link come the function's start, relative to that field, and its size.
    let [_, _, relative, size] = get_user::<[i32; 4]>(entry).ok()?;
    ((entry + 8).wrapping_add_signed(relative.into()) == start).then(|| start..start + u64::from(size as u32))
}

/// `None` if the file lists no sections, or cannot be read.
fn executable_sections(library: &Library) -> Option<Vec<Range<u64>>> {
    inspect(library, |file| {
        let sections = file.section_headers()?.into_iter().filter(|it| it.sh_flags & u64::from(SHF_EXECINSTR) != 0);
        Some(sections.map(|section| section.sh_addr..section.sh_addr.saturating_add(section.sh_size)).collect())
    })
}

/// Whether the library asks for BTI, which a change of protection would drop.
pub fn is_guarded(library: &Library) -> bool {
    const FEATURES: u32 = 0xc000_0000;
    const BTI: u32 = 1;
    let features = inspect(library, |file| {
        let segment = file.segments()?.into_iter().find(|segment| segment.p_type == PT_GNU_PROPERTY)?;
        // After the note's header and name come its properties, each with its type and size.
        let words: &[u32] = bytemuck::try_cast_slice(file.segment_data(&segment).ok()?).ok()?;
        words
            .get(4..)?
            .windows(3)
            .step_by(2)
            .find(|property| property[..2] == [FEATURES, 4])
            .map(|property| property[2])
    });
    features.is_some_and(|features| features & BTI != 0)
}

fn inspect<T>(library: &Library, read: impl FnOnce(ElfBytes<'_, NativeEndian>) -> Option<T>) -> Option<T> {
    let image = library.image().ok()?;
    read(ElfBytes::minimal_parse(image.bytes()).ok()?)
}
