//! The libraries that the loader has mapped, and their symbols.
#![allow(unsafe_code)]

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ops::Range;

use elf::ElfBytes;
use elf::abi::{PF_W, PF_X, PT_GNU_EH_FRAME, PT_GNU_RELRO, PT_LOAD, PT_NOTE};
use elf::endian::NativeEndian;
use elf::file::{Class, FileHeader, parse_ident};
use elf::segment::{ProgramHeader, SegmentTable};
use linux_raw_sys::general::{AT_FDCWD, O_RDONLY, O_RDWR, PROT_EXEC, PROT_READ, PROT_WRITE};
use mvx_abi::request::Request;
use mvx_state::ranges::overlap;

use crate::arch::AtomicRange;
use crate::arch::uaccess::{ProgramMemory, address_of, put_user};
use crate::errno::Errno;
use crate::mm::{self, Mapping};
use crate::monitor;
use crate::sys::{self, Fd};
use crate::task::Thread;

/// For code that is being patched.
// SAFETY: the loader is waiting for the shim to return, and no view outlasts its `Library`.
pub const CODE: ProgramMemory<'static> = unsafe { ProgramMemory::new() };

/// The dynamic loader's code, and all of libc.
pub static LOADER_CODE: AtomicRange = AtomicRange::empty();
pub static LIBC: AtomicRange = AtomicRange::empty();

const CLASS: Class = if usize::BITS == 64 { Class::ELF64 } else { Class::ELF32 };
const SEGMENT_SIZE: usize = if usize::BITS == 64 { 56 } else { 32 };

#[repr(C)]
struct Loaded {
    base: usize,
    path: *const c_char,
    headers: usize,
    header_count: u16,
}

unsafe extern "C" {
    fn dl_iterate_phdr(
        visit: extern "C" fn(&Loaded, usize, &mut &mut dyn FnMut(Library)) -> c_int,
        data: *mut c_void,
    ) -> c_int;
    fn dlsym(handle: isize, name: *const c_char) -> usize;
    fn dlvsym(handle: isize, name: *const c_char, version: *const c_char) -> usize;
}

#[derive(Clone)]
pub struct Library {
    /// Empty for a program that the kernel has mapped, and for a library that is loaded later.
    pub path: &'static CStr,
    /// The loader's descriptor, for a library that is loaded later.
    file: Option<i32>,
    pub base: u64,
    pub extent: Range<u64>,
    pub code: Range<u64>,
    /// The whole pages that stay writable once it is relocated.
    pub statics: Range<u64>,
    /// Its `.eh_frame_hdr`, which lists every function.
    index: Range<u64>,
    /// Its program headers.
    headers: &'static [u8],
}

impl Library {
    pub fn new(path: &'static CStr, base: u64, (headers, count): (u64, u16)) -> Self {
        let headers = CODE.bytes(headers, usize::from(count) * SEGMENT_SIZE);
        let segments =
            |kind| SegmentTable::new(NativeEndian, CLASS, headers).into_iter().filter(move |it| it.p_type == kind);
        let range = |segment: ProgramHeader| {
            let start = base.wrapping_add(segment.p_vaddr);
            start..start.saturating_add(segment.p_memsz)
        };
        let extent = segments(PT_LOAD).map(range).reduce(|first, next| first.start..next.end).unwrap_or(0..0);
        let code = segments(PT_LOAD).find(|segment| segment.p_flags & PF_X != 0).map_or(0..0, range);
        let index = segments(PT_GNU_EH_FRAME).next().map_or(0..0, range);
        let fixed = segments(PT_GNU_RELRO).next().map_or(extent.end, |segment| range(segment).end);
        let statics = mm::whole_pages(fixed)..mm::whole_pages(extent.end);
        Self { path, file: None, base, extent, code, statics, index, headers }
    }

    /// `None` for any other file that the loader maps, such as its cache.
    pub fn loaded_at(start: u64, file: &Fd) -> Option<Self> {
        Some(Self { file: Some(file.0), ..Self::mapped_at(start, c"")? })
    }

    /// For one whose ELF header is at `start`.
    pub fn mapped_at(start: u64, path: &'static CStr) -> Option<Self> {
        let header = file_header(start)?;
        let headers = (start.checked_add(header.e_phoff)?, header.e_phnum);
        let base = start.wrapping_sub(mm::page_of(Self::new(c"", 0, headers).extent.start));
        Some(Self::new(path, base, headers))
    }

    /// For code of which nothing else is known.
    pub fn of_code(code: Range<u64>) -> Self {
        Self { extent: code.clone(), code, ..Self::new(c"", 0, (0, 0)) }
    }

    /// Whether part of `range` is its own. The kernel may have put something else between two segments.
    pub fn has_segment_in(&self, range: &Range<u64>) -> bool {
        let segments =
            SegmentTable::new(NativeEndian, CLASS, self.headers).into_iter().filter(|it| it.p_type == PT_LOAD);
        let mut places = segments.map(|it| (self.base.wrapping_add(it.p_vaddr), it.p_memsz));
        places.any(|(start, size)| overlap(&(start..start.saturating_add(size)), range))
    }

    /// Where its first segment of this kind is.
    pub fn segment(&self, kind: u32) -> Option<u64> {
        let mut segments = SegmentTable::new(NativeEndian, CLASS, self.headers).into_iter();
        segments.find(|it| it.p_type == kind).map(|it| self.base.wrapping_add(it.p_vaddr))
    }

    #[cfg_attr(target_arch = "arm", expect(dead_code))]
    pub fn function_index(&self) -> &[u8] {
        CODE.bytes(self.index.start, (self.index.end - self.index.start) as usize)
    }

    /// The start and the unwinding entry of the last function that begins at or before `address`.
    #[cfg(target_arch = "x86_64")]
    fn entry_before(&self, address: u64) -> Option<[u64; 2]> {
        // The one encoding that linkers write.
        let table = self.function_index().strip_prefix(&[1, 0x1b, 0x03, 0x3b])?.get(8..)?;
        let table: &[[i32; 2]] = bytemuck::try_cast_slice(table).ok()?;
        let resolve = |entry: &[i32; 2]| entry.map(|offset| self.index.start.wrapping_add_signed(offset.into()));
        table[..table.partition_point(|entry| resolve(entry)[0] <= address)].last().map(resolve)
    }

    #[cfg(target_arch = "x86_64")]
    pub fn function_at(&self, address: u64) -> Option<u64> {
        self.entry_before(address).map(|[start, _]| start)
    }

    /// As `function_at`, if that function reaches `address`.
    #[cfg(target_arch = "x86_64")]
    pub fn function_holding(&self, address: u64) -> Option<u64> {
        let [start, entry] = self.entry_before(address)?;
        // After the entry's length, its link and the function's start.
        let size: u32 = crate::arch::uaccess::get_user(entry + 12).ok()?;
        (address < start + u64::from(size)).then_some(start)
    }

    /// Makes its writable segments look empty to `dl_iterate_phdr`. A conservative collector reads all of those, and
    /// would fault on the shim's.
    pub fn hide_data(&self) -> Result<(), Errno> {
        const MEMORY_SIZE_AT: usize = if usize::BITS == 64 { 40 } else { 20 };
        let (start, table) = (address_of(self.headers), SegmentTable::new(NativeEndian, CLASS, self.headers));
        let writable = table.iter().enumerate().filter(|(_, it)| it.p_type == PT_LOAD && it.p_flags & PF_W != 0);
        let places = alloc::vec::Vec::from_iter(
            writable.map(|(index, _)| start + (index * SEGMENT_SIZE + MEMORY_SIZE_AT) as u64),
        );
        let (page, protection) =
            (mm::page_of(start), if self.code.contains(&start) { PROT_READ | PROT_EXEC } else { PROT_READ });
        mm::protect(page, 1, protection | PROT_WRITE)?;
        places.into_iter().try_for_each(|place| put_user(place, &0usize))?;
        mm::protect(page, 1, protection).map(drop)
    }

    /// Tells this build from another: its notes hold the build id, if it has one.
    pub fn fingerprint(&self, hasher: &mut blake3::Hasher) {
        const BUILD_ID: &[u8] = b"\x03\0\0\0GNU\0";
        let segments = SegmentTable::new(NativeEndian, CLASS, self.headers).into_iter();
        let notes = segments
            .filter(|it| it.p_type == PT_NOTE)
            .map(|it| CODE.bytes(self.base.wrapping_add(it.p_vaddr), it.p_memsz as usize));
        let mut with_id = notes.filter(|note| note.windows(BUILD_ID.len()).any(|part| part == BUILD_ID));
        let code = || CODE.bytes(self.code.start, (self.code.end - self.code.start).min(1 << 20) as usize);
        hasher.update(self.headers).update(with_id.next().unwrap_or_else(code));
    }

    pub fn name(&self) -> &[u8] {
        file_name(self.path.to_bytes())
    }

    pub fn is_libc(&self) -> bool {
        self.name().starts_with(b"libc.so")
    }

    /// The whole file, with the sections that are not loaded.
    #[allow(dead_code, reason = "only some architectures need more than the segments")]
    pub fn image(&self) -> Result<Mapping, Errno> {
        let path = if self.path.is_empty() { c"/proc/self/exe" } else { self.path };
        let file = match self.file {
            Some(file) => Fd::new(sys::dup_cloexec(file, 0))?,
            None => sys::open(AT_FDCWD, path, O_RDONLY)?,
        };
        Mapping::of_file(&file, sys::status(file.0)?.stx_size as usize, false)
    }
}

fn file_header(address: u64) -> Option<FileHeader<NativeEndian>> {
    let (identity, rest) = CODE.bytes(address, 64).split_at_checked(elf::abi::EI_NIDENT)?;
    FileHeader::parse_tail(parse_ident(identity).ok()?, rest).ok()
}

pub fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|byte| *byte == b'/').next().unwrap_or(path)
}

/// The program first. Uses libc, so only for start-up.
pub fn all() -> alloc::vec::Vec<Library> {
    let mut all = alloc::vec::Vec::new();
    each(|library| all.push(library));
    all
}

fn each(mut visit: impl FnMut(Library)) {
    extern "C" fn one(loaded: &Loaded, _: usize, visit: &mut &mut dyn FnMut(Library)) -> c_int {
        // SAFETY: the loader names a library that it has mapped, and never unmaps one of start-up.
        let path = unsafe { CStr::from_ptr(loaded.path) };
        visit(Library::new(path, loaded.base as u64, (loaded.headers as u64, loaded.header_count)));
        0
    }
    let mut visit: &mut dyn FnMut(Library) = &mut visit;
    // SAFETY: `one` takes the pointer as what it is.
    unsafe { dl_iterate_phdr(one, (&raw mut visit).cast()) };
}

/// The definition that the program would get without the shim. Uses libc, so only for start-up.
pub fn next_definition(name: &CStr) -> Option<u64> {
    const RTLD_NEXT: isize = -1;
    // Before 2.36, glibc would answer with the obsolete version of these.
    let is_versioned = cfg!(any(target_arch = "x86_64", target_arch = "x86"))
        && [c"pthread_cond_wait", c"pthread_cond_timedwait"].contains(&name);
    // SAFETY: the name and version are C strings.
    let address = unsafe {
        if is_versioned {
            dlvsym(RTLD_NEXT, name.as_ptr(), c"GLIBC_2.3.2".as_ptr())
        } else {
            dlsym(RTLD_NEXT, name.as_ptr())
        }
    };
    (address != 0).then_some(address as u64)
}

/// As `next_definition`, for a function that the shim stands in front of.
pub fn real_function(name: &CStr) -> usize {
    next_definition(name).unwrap_or_else(|| monitor::fail(format_args!("libc lacks {name:?}"))) as usize
}

/// Where the ELF file `image` defines `name`, from its base.
pub fn symbol(image: &[u8], name: &str) -> Option<u64> {
    let data = ElfBytes::<NativeEndian>::minimal_parse(image).ok()?.find_common_data().ok()?;
    let (_, symbol) = data.gnu_hash?.find(name.as_bytes(), &data.dynsyms?, &data.dynsyms_strs?).ok()??;
    (!symbol.is_undefined()).then_some(symbol.st_value)
}

#[cfg(target_pointer_width = "64")]
pub fn imports(image: &[u8], name: &str) -> bool {
    let tables = ElfBytes::<NativeEndian>::minimal_parse(image).and_then(|file| file.dynamic_symbol_table());
    tables.ok().flatten().is_some_and(|tables| named(tables, name).any(|symbol| symbol.is_undefined()))
}

/// As `symbol`, for one that the file does not export. Slow.
#[cfg(target_pointer_width = "64")]
pub fn local_symbol(image: &[u8], name: &str) -> Option<u64> {
    let tables = ElfBytes::<NativeEndian>::minimal_parse(image).ok()?.symbol_table().ok()??;
    named(tables, name).find(|symbol| !symbol.is_undefined()).map(|symbol| symbol.st_value)
}

#[cfg(target_pointer_width = "64")]
fn named<'a>(
    (symbols, names): (elf::symbol::SymbolTable<'a, NativeEndian>, elf::string_table::StringTable<'a>),
    name: &'a str,
) -> impl Iterator<Item = elf::symbol::Symbol> {
    symbols
        .into_iter()
        .filter(move |symbol| names.get_raw(symbol.st_name as usize).is_ok_and(|it| it == name.as_bytes()))
}

/// The whole vDSO, whose section headers come last.
pub(super) fn vdso_image(address: u64) -> &'static [u8] {
    let end =
        |header: FileHeader<_>| header.e_shoff as usize + usize::from(header.e_shnum) * usize::from(header.e_shentsize);
    CODE.bytes(address, file_header(address).map_or(0, end))
}

/// A variant's `/proc/self/mem`. A follower can open nothing to write, and a program may have forbidden it.
pub(super) fn own_memory() -> Result<Fd, Errno> {
    let may_open = Thread::with_current(|thread| !thread.filters.is_on());
    let own = may_open.then(|| sys::open(AT_FDCWD, c"/proc/self/mem", O_RDWR).ok()).flatten();
    own.map_or_else(|| monitor::open(Request::OpenMem), Ok)
}
