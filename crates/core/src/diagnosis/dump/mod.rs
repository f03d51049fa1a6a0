//! Copies a live process into a core file, whatever names, priority and mappings the program has chosen.

mod elf;

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;

use super::maps::{Maps, Region};
use super::registers::{self, NATIVE, Paused};
use elf::{Process, Thread};

/// The thread whose saved registers are at `context` comes first, and is shown where the program stood, not the shim.
pub fn write(pid: u32, context: Option<u64>, file: &File) -> io::Result<()> {
    let (mut paused, mut threads, mut refusal) = (Vec::new(), Vec::new(), nix::Error::ESRCH);
    for entry in fs::read_dir(format!("/proc/{pid}/task"))? {
        let Ok(id) = entry?.file_name().to_string_lossy().parse() else { continue };
        // A thread that has ended cannot be paused, and may be the first.
        match Paused::new(id) {
            Ok((pause, registers)) => {
                paused.push(pause);
                threads.push(Thread { id, registers });
            }
            Err(error) => refusal = error,
        }
    }
    let living = threads.first().ok_or_else(|| io::Error::other(format!("ptrace fails: {}", refusal.desc())))?;
    let directory = format!("/proc/{}", living.id);
    let (memory, maps) = (File::open(format!("{directory}/mem"))?, Maps::read(&directory)?);
    if let Some(context) = context {
        show_program(&mut threads, context, &memory);
    }
    let read = |name| fs::read(format!("{directory}/{name}"));
    let process = Process {
        id: pid,
        name: read("comm")?.trim_ascii_end().into(),
        arguments: read("cmdline")?,
        auxiliary_vector: read("auxv")?,
        threads,
        files: maps.0.iter().filter(|region| region.inode != 0 && !region.is_deleted).collect(),
        contents: worth_keeping(&maps),
    };
    process.write(&memory, file)
}

fn show_program(threads: &mut [Thread], context: u64, memory: &File) -> Option<()> {
    let read = |address, length| crate::os::proc::read_memory(memory, address, length);
    let is_it = |thread: &Thread| registers::is_in_shim(&registers::from_kernel(&thread.registers), context);
    threads.swap(0, threads.iter().position(is_it)?);
    let mut saved = registers::saved(NATIVE, context, read)?;
    saved.pc = registers::site_of(NATIVE, saved.pc, read).unwrap_or(saved.pc);
    registers::to_kernel(&saved, &mut threads[0].registers);
    Some(())
}

/// Every mapping except the data that a file still holds. Code is kept, since the shim has patched it.
fn worth_keeping(maps: &Maps) -> Vec<&Region> {
    let code: HashSet<_> = maps.0.iter().filter(|region| region.is_executable).map(|region| &region.path).collect();
    let is_kept = |region: &&Region| {
        let is_own = region.inode == 0 || region.is_deleted || region.is_writable && !region.is_shared;
        region.is_accessible && (is_own || code.contains(&region.path))
    };
    maps.0.iter().filter(is_kept).collect()
}
