//! Copies one variant's registers, stack and memory map out of its process. Every address in them may be forged.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::mem::offset_of;
use std::os::unix::fs::MetadataExt;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

use mvx_ring::pages::{CursorPage, LogPage, Phase};
use mvx_unwind::{Machine, Mapping, Snapshot};

use super::maps::{Maps, Region};
use super::registers::{self, NATIVE, Paused};
use crate::model::{LogId, VariantId};
use crate::os::proc;
use crate::os::shared::Shared;
use crate::variants::VariantSet;

const MAX_STACK: u64 = 512 << 10;
const MAX_DETOURS: usize = 64;
const MAX_DELETED_FILES: usize = 64;

/// Where to look in a variant, as of one moment.
pub struct Probe {
    pid: u32,
    machine: Machine,
    is_emulated: bool,
    context: u64,
    /// The thread to pause, if it is not in a call.
    computing: Option<u32>,
    /// The status page: its file's inode, its offset in that file, and where the variant sees it.
    status_page: (u64, u64, u64),
    shim: Option<File>,
}

impl Probe {
    /// Pausing a thread can interrupt its call, so a variant that goes on unharmed must have `may_pause` false.
    pub fn new(variants: &VariantSet, id: LogId, variant: VariantId, may_pause: bool) -> Result<Self, String> {
        let (log, pid) = variants.logs.get(&id).zip(variants.logs.pid(id, variant)).ok_or("its process had ended")?;
        let local = variants.locals.get(&variant).ok_or("it runs on another host")?;
        let (machine, sysroot) = (registers::machine_of(local.first_program.arch), &local.first_program.sysroot);
        let is_emulated = sysroot.is_some();
        let status = log.status(variant);
        let (context, phase) = (status.context.load(Relaxed), status.phase());
        // A follower that has found a mismatch stays in that call, whatever phase it last showed.
        let has_mismatch =
            |cursor: &Rc<Shared<CursorPage>>| !cursor.history().mismatch.follower.record.as_bytes().is_empty();
        let computing = match phase {
            _ if context == 0 || phase == Phase::Loading => return Err("it was still starting".into()),
            _ if log[variant].cursor.as_ref().is_some_and(has_mismatch) => None,
            Phase::Computing if is_emulated || machine != NATIVE => {
                return Err("it was computing, in code of another architecture".into());
            }
            Phase::Computing if !may_pause => return Err("it was computing, and has been left to go on".into()),
            Phase::Computing => Some(status.runner.load(Relaxed)),
            _ => None,
        };
        let (file, offset) = match &log[variant].cursor {
            Some(cursor) => (cursor.open(true), offset_of!(CursorPage, status)),
            None => (log.page.open(true), offset_of!(LogPage, status)),
        };
        let inode = file.and_then(|file| Ok(rustix::fs::fstat(file)?.st_ino)).unwrap_or(0);
        let status_page = (inode, offset as u64, status.seen_at.load(Relaxed));
        let shim = local.shim_for(&local.first_program).try_clone().ok();
        Ok(Self { pid, machine, is_emulated, context, computing, status_page, shim })
    }

    pub fn look(self) -> Result<(Snapshot, Maps), String> {
        let directory = self.directory();
        let unreadable = |error| format!("its memory cannot be read: {error}");
        let memory = File::open(format!("{directory}/mem")).map_err(unreadable)?;
        let maps = Maps::read(&directory).map_err(unreadable)?;
        let (maps, base) = self.as_the_variant_sees(maps);
        let read = |address: u64, length| proc::read_memory(&memory, address.wrapping_add(base), length);

        let paused = self.computing.map(|tid| self.pause(tid)).transpose()?;
        let stack_pointer =
            |registers: &mvx_unwind::Registers| registers.get(self.machine.stack_pointer()).unwrap_or(0);
        let live = paused.as_ref().map(|(_, registers)| *registers);
        let live = live.filter(|live| !registers::is_in_shim(live, self.context));
        let registers = live.or_else(|| registers::saved(self.machine, self.context, read));
        let registers = registers.ok_or("its saved registers cannot be read")?;
        let stack_start = stack_pointer(&registers);
        let stack_end = maps.at(stack_start).map_or(stack_start, |region| region.addresses.end);
        let stack = read(stack_start, (stack_end - stack_start).min(MAX_STACK) as usize);
        drop(paused);

        // A signal's frame holds the address of the call that it interrupted.
        let is_generated = |address: &u64| maps.at(*address).is_some_and(|at| at.is_executable && at.inode == 0);
        let on_stack: BTreeSet<_> =
            registers::words(self.machine, &stack).filter(is_generated).take(MAX_DETOURS).collect();
        let sites = on_stack.into_iter().chain([registers.pc]);
        let detours: HashMap<_, _> =
            sites.filter_map(|pc| Some((pc, registers::site_of(self.machine, pc, read)?))).collect();
        let mappings = self.code(&maps);
        Ok((Snapshot { machine: self.machine, registers, stack_start, stack, mappings, detours }, maps))
    }

    /// The `/proc` directory of a living thread. Once the first has ended, the process's own directory shows no memory.
    fn directory(&self) -> String {
        let own = format!("/proc/{}", self.pid);
        let threads = std::fs::read_dir(format!("{own}/task")).into_iter().flatten().flatten();
        let directories =
            [own].into_iter().chain(threads.map(|thread| format!("/proc/{}", thread.file_name().display())));
        let mut directories = directories.take(3).peekable();
        let first = directories.peek().cloned().unwrap_or_default();
        directories.find(|directory| std::fs::read_link(format!("{directory}/exe")).is_ok()).unwrap_or(first)
    }

    fn pause(&self, tid: u32) -> Result<(Paused, mvx_unwind::Registers), String> {
        // The variant wrote this id, and could have named any process.
        if !std::path::Path::new(&format!("/proc/{}/task/{tid}", self.pid)).exists() {
            return Err("its thread had ended".into());
        }
        Paused::new(tid)
            .map(|(paused, words)| (paused, registers::from_kernel(&words)))
            .map_err(|error| format!("it was computing, and ptrace fails: {}", error.desc()))
    }

    /// An emulator may keep its program's memory at an offset, which is returned too.
    fn as_the_variant_sees(&self, maps: Maps) -> (Maps, u64) {
        let (inode, offset, seen_at) = self.status_page;
        let is_page = |region: &&Region| region.is_deleted && region.inode == inode && region.offset == 0;
        let page = maps.0.iter().find(is_page).filter(|_| self.is_emulated);
        let base = page.and_then(|page| (page.addresses.start + offset).checked_sub(seen_at)).unwrap_or(0);
        let moved = maps.0.into_iter().filter_map(|region| {
            let addresses = region.addresses.start.checked_sub(base)?..region.addresses.end - base;
            Some(Region { addresses, ..region })
        });
        (Maps(moved.collect()), base)
    }

    /// Mapping code takes every variant's agreement, so a hijacked one cannot have just any file parsed. An emulator
    /// maps its program's code as data.
    fn code(&self, maps: &Maps) -> Vec<Mapping> {
        let is_code = |region: &&Region| region.inode != 0 && (region.is_executable || self.is_emulated);
        let mut reopened = 0..MAX_DELETED_FILES;
        let mapping = |region: &Region| {
            let file = (region.is_deleted && reopened.next().is_some()).then(|| self.reopen(region)).flatten();
            // What is at a deleted file's path now is another build, whose names would mislead.
            let path = match file {
                None if region.is_deleted => format!("{} (deleted)", region.path.display()).into(),
                _ => region.path.clone(),
            };
            Mapping { addresses: region.addresses.clone(), offset: region.offset, path, file }
        };
        maps.0.iter().filter(is_code).map(mapping).collect()
    }

    /// The shim, or a program that has been upgraded since it started. Only root may open `map_files`.
    fn reopen(&self, region: &Region) -> Option<File> {
        let (pid, std::ops::Range { start, end }) = (self.pid, &region.addresses);
        let is_it = |status: std::fs::Metadata| status.is_file() && status.ino() == region.inode;
        let shim = self.shim.as_ref().filter(|shim| shim.metadata().is_ok_and(is_it));
        let paths = [format!("/proc/{pid}/exe"), format!("/proc/{pid}/map_files/{start:x}-{end:x}")];
        let path = || paths.into_iter().find(|path| std::fs::metadata(path).is_ok_and(is_it));
        shim.map_or_else(|| File::open(path()?).ok(), |shim| shim.try_clone().ok())
    }
}
