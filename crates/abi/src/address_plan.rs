//! Which addresses belong to which variant of a host. The core and the shim both go by this plan.
//!
//! From the bottom of a 47-bit address space:
//!
//! | range | holds |
//! | --- | --- |
//! | `DATA_REGION` | each variant's `DataRange`: its heap and its mappings |
//! | from 76 TiB on | each variant's arena: the shim's memory |
//! | 80 to 84 TiB | nothing, since AddressSanitizer has its heap there |
//! | from two thirds on | the programs, where the kernel puts them |
//! | below `HEADROOM` | each follower's libraries |
//! | `HEADROOM` | the leader's libraries, and the stacks |
//!
//! An address has as many digits in every variant, in decimal too: data lies below 10^14, and libraries above.
//!
//! The kernel maps libraries below the room that `RLIMIT_STACK` asks for. A follower execs with that limit raised, so
//! its libraries land in a range of their own. The program does not move with the limit: see `CodePlan::is_own_slot`.

use core::ops::Range;

use bytemuck::{Contiguous, Pod, Zeroable};

pub const MAX_VARIANTS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Contiguous)]
#[repr(u32)]
pub enum Layout {
    Shifted,
    Independent,
    SameData,
}

const GIB: u64 = 1 << 30;
const TIB: u64 = 1 << 40;
const LARGEST_PAGE: u64 = 64 << 10;

/// The start of the arena holds the only instructions from which the kernel takes any call.
pub const CALL_PAGE_SIZE: u64 = 4096;

/// Where the variant with this index has its arena, in an address space that ends at `top`.
pub fn arena_start(top: u64, index: usize, random: u64) -> u64 {
    let first = top / 32 * 19;
    first + arena_size(first) * 2 * index as u64 + random % arena_size(first) / LARGEST_PAGE * LARGEST_PAGE
}

/// Where the core puts the shim of a program that does not preload it.
pub const fn injected_shim_start(arena: u64) -> u64 {
    arena - (16 << 20)
}

pub const fn arena_size(start: u64) -> u64 {
    start.next_power_of_two() / 1024
}

/// The stack, and the leader's libraries at the most that the kernel randomizes.
const HEADROOM: u64 = 16 * TIB + TIB / 4;
/// The kernel's usual randomization, an eighth more for mvx's own, and a quarter for the mappings themselves.
const LIBRARY_ROOM: u64 = TIB + TIB / 8 * 3;
/// Each follower's programs start in every so many of these, and end in the same.
const PROGRAM_SLOT: u64 = 32 * GIB;
/// How far a short jump goes. A program may make code this near its own, so that room is each variant's too.
pub const REACH: u64 = 2 * GIB;

/// Where one variant may have code. All zeros if code is not kept apart.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct CodePlan {
    /// The start and end of this variant's libraries, or zeros in the leader.
    own: [u64; 2],
    /// Those of all followers together.
    all: [u64; 2],
}

impl CodePlan {
    /// For the variant with this index. `None` in a small address space.
    pub fn new(top: u64, index: usize, followers: usize) -> Option<Self> {
        let edge = |index: usize| top - HEADROOM - LIBRARY_ROOM * (index.clamp(1, MAX_VARIANTS) as u64 - 1);
        let own = || if index == 0 { [0; 2] } else { [edge(index + 1), edge(index)] };
        (top >= 128 * TIB).then(|| Self { own: own(), all: [edge(followers + 1), edge(1)] })
    }

    pub fn keeps_code_apart(&self) -> bool {
        self.all[0] < self.all[1]
    }

    /// Whether this variant execs with a raised `RLIMIT_STACK`.
    pub fn moves_libraries(&self) -> bool {
        self.own[0] < self.own[1]
    }

    /// The limit that puts the libraries near the end of their range, even without the kernel's randomization.
    pub fn stack_limit(&self, random: u64) -> Option<u64> {
        const JITTER: u64 = 128 * GIB;
        self.moves_libraries().then(|| self.own[1].next_power_of_two() - self.own[1] + random % JITTER)
    }

    /// Where this follower's libraries may end if the shim places them itself.
    pub fn library_end(&self, random: u64) -> u64 {
        (self.own[1] - random % TIB) / LARGEST_PAGE * LARGEST_PAGE
    }

    /// The followers' libraries, and below them the range in which the kernel puts programs.
    fn followers_zone(&self) -> Range<u64> {
        self.all[1].next_power_of_two() / 3 * 2 / PROGRAM_SLOT * PROGRAM_SLOT..self.all[1]
    }

    /// Whether the kernel could have put this variant's code there, and no other's.
    pub fn is_own(&self, address: u64) -> bool {
        if self.moves_libraries() {
            return (self.own[0]..self.own[1]).contains(&address);
        }
        !self.keeps_code_apart() || address >= DATA_REGION.start && !self.followers_zone().contains(&address)
    }

    pub fn is_all_own(&self, range: &Range<u64>) -> bool {
        let (last, zone) = (range.end.saturating_sub(1).max(range.start), self.followers_zone());
        self.is_own(range.start) && self.is_own(last) && !(range.start < zone.start && zone.end <= last)
    }

    /// The kernel puts a program anywhere in one range. A follower execs until it lands in a slot that no other takes.
    pub fn is_own_slot(program: &Range<u64>, variant: u32, followers: u32) -> bool {
        let slot = program.start / PROGRAM_SLOT;
        slot == program.end / PROGRAM_SLOT
            && (slot + 1).checked_rem(followers.into()) == variant.checked_rem(followers).map(u64::from)
    }
}

/// A part of a 47-bit or 48-bit address space that the kernel leaves empty, above AddressSanitizer's shadow memory.
const DATA_REGION: Range<u64> = (if IS_48_BIT { 33 } else { 17 }) * TIB..75 * TIB;
const IS_48_BIT: bool = cfg!(target_arch = "aarch64");
/// What the variants share out among them. The rest of the region is for the random start.
const DATA_ROOM: u64 = (if IS_48_BIT { 36 } else { 48 }) * TIB;

/// One variant's data: its heap at the bottom, its mappings from the top down, and a stack above them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DataRange {
    start: u64,
    size: u64,
    mappings: [u64; 2],
}

impl DataRange {
    const HEAP_ROOM: u64 = 256 * GIB;
    pub const STACK_ROOM: u64 = GIB;

    /// The start of the leader's, or 0 if the address space, whose top is near `stack`, has no room for all of them.
    pub fn choose_start(stack: u64, page_size: u64, random: u64) -> u64 {
        const SPREAD: u64 = DATA_REGION.end - DATA_REGION.start - DATA_ROOM;
        if stack > DATA_REGION.end { DATA_REGION.start + (random % SPREAD).next_multiple_of(page_size) } else { 0 }
    }

    /// For `variant` in a run with so many `followers`. `None` where the kernel chooses all addresses.
    pub fn new(layout: Layout, [variant, followers]: [u32; 2], leaders_start: u64, random: u64) -> Option<Self> {
        let (variant, followers) = match layout {
            _ if leaders_start == 0 => return None,
            Layout::Independent => return None,
            Layout::Shifted => (variant, followers),
            Layout::SameData => (0, 0),
        };
        // The last TiB of each share is for the random part of the shift.
        let share = DATA_ROOM / (u64::from(followers) + 1) / (4 * GIB) * (4 * GIB);
        let shift = if variant == 0 { 0 } else { share * u64::from(variant) + random % 256 * 4 * GIB };
        let (start, size) = (leaders_start + shift, share - TIB - Self::STACK_ROOM);
        Some(Self { start, size, mappings: [start + Self::HEAP_ROOM, start + size] })
    }

    /// As `new`, with the mappings of all variants side by side in one block. Older releases of Go count a page for each
    /// such block below their heap, and many servers publish that count.
    pub fn for_go(
        layout: Layout,
        place @ [variant, followers]: [u32; 2],
        leaders_start: u64,
        random: u64,
    ) -> Option<Self> {
        const BLOCK: u64 = 128 * GIB;
        let own = Self::new(layout, place, leaders_start, random)?;
        // Above every heap, as mappings are.
        let block_end = (leaders_start + DATA_ROOM).next_multiple_of(BLOCK) + BLOCK;
        let share = BLOCK / (u64::from(followers) + 1).next_power_of_two();
        let end = block_end - share * u64::from(variant);
        Some(if layout == Layout::Shifted {
            Self { mappings: [end - share, end - leaders_start % GIB], ..own }
        } else {
            own
        })
    }

    pub fn heap(self) -> Range<u64> {
        self.start..self.start + Self::HEAP_ROOM
    }

    pub fn mappings(self) -> Range<u64> {
        self.mappings[0]..self.mappings[1]
    }

    pub fn stack_top(self) -> u64 {
        self.start + self.size + Self::STACK_ROOM
    }

    pub fn contains(self, address: u64) -> bool {
        [self.heap(), self.mappings(), self.start + self.size..self.stack_top()]
            .iter()
            .any(|part| part.contains(&address))
    }
}
