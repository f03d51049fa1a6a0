//! Walks a stack from its innermost frame outwards, and says why if it cannot reach the start.

use std::collections::HashMap;
use std::path::Path;

use crate::elf::Budget;
use crate::module::Module;
use crate::step::Step;
use crate::{Backtrace, Frame, Registers, Snapshot};

pub const MAX_FRAMES: usize = 64;
/// For all the files of one backtrace.
const MAX_BYTES: u64 = 512 << 20;

struct Walk<'a> {
    snapshot: &'a Snapshot,
    budget: &'a Budget,
    modules: HashMap<&'a Path, Result<Module<'a>, String>>,
    frames: Vec<Frame>,
}

impl Snapshot {
    /// Reads the mapped files, so it may take a while.
    pub fn backtrace(&self) -> Backtrace {
        let budget = Budget::of(MAX_BYTES);
        let mut walk = Walk { snapshot: self, budget: &budget, modules: HashMap::new(), frames: Vec::new() };
        let cut_short = walk.walk().err();
        Backtrace { frames: walk.frames, cut_short }
    }
}

impl Walk<'_> {
    fn walk(&mut self) -> Result<(), String> {
        let (mut registers, mut is_after_call) = (self.snapshot.registers, false);
        let stack_pointer = self.snapshot.machine.stack_pointer();
        while self.frames.len() < MAX_FRAMES {
            registers.pc = *self.snapshot.detours.get(&registers.pc).unwrap_or(&registers.pc);
            let callee = registers;
            (registers, is_after_call) = match self.visit(&callee, is_after_call)? {
                Step::Start => return Ok(()),
                Step::Caller(caller) if caller.pc == 0 => return Ok(()),
                Step::Caller(caller) => (caller, true),
                Step::Interrupted(interrupted) => (interrupted, false),
                Step::NoInformation => return Err("this code has no unwind information".into()),
                Step::Unreadable => return Err("the next frame is overwritten, or lies beyond what was copied".into()),
            };
            let position = |registers: &Registers| (registers.pc, registers.get(stack_pointer));
            if position(&registers) == position(&callee) {
                return Err("the next frame is this one again".into());
            }
        }
        Err(format!("only {MAX_FRAMES} frames are shown"))
    }

    /// Adds the frames at `registers`.
    fn visit(&mut self, registers: &Registers, is_after_call: bool) -> Result<Step, String> {
        // The instruction after a call may belong to the next line, or to the next function.
        let (snapshot, pc) = (self.snapshot, registers.pc.wrapping_sub(is_after_call.into()));
        let Some(mapping) = snapshot.mapping_at(pc) else {
            self.frames.push(Frame { address: format!("{:#x}", registers.pc), ..Frame::default() });
            let caller = (!is_after_call).then(|| self.caller_of_bad_pointer(registers)).flatten();
            return caller.map(Step::Caller).ok_or_else(|| "this address is in the code of no file".into());
        };
        let load = || Module::load(mapping, snapshot.machine, self.budget).map_err(|error| error.to_string());
        let module = self.modules.entry(&mapping.path).or_insert_with(load).as_ref();
        let address = module.ok().and_then(|module| module.own_address(mapping, pc));
        let offset = (pc - mapping.addresses.start).wrapping_add(mapping.offset);
        let frame = Frame {
            module: Some(mapping.path.display().to_string()),
            address: format!("{:#x}", address.unwrap_or(offset)),
            ..Frame::default()
        };
        let Some((module, address)) = module.ok().zip(address) else {
            self.frames.push(frame);
            let problem = module.err().map_or("it has changed", String::as_str);
            return Err(format!("cannot use {}: {problem}", mapping.path.display()));
        };
        self.frames.extend(module.describe(address, &frame, MAX_FRAMES - self.frames.len()));
        Ok(module.tables.step(address, registers, snapshot))
    }

    /// A call through a bad pointer faults before it has built a frame.
    fn caller_of_bad_pointer(&self, registers: &Registers) -> Option<Registers> {
        let (machine, mut caller) = (self.snapshot.machine, *registers);
        let pointer = match machine.link_register() {
            Some(link) => registers.get(link)?,
            None => {
                let top = registers.get(machine.stack_pointer())?;
                caller.set(machine.stack_pointer(), top.checked_add(machine.word().into()));
                self.snapshot.word_at(top)?
            }
        };
        caller.pc = machine.code_address(pointer);
        self.snapshot.mapping_at(caller.pc).map(|_| caller)
    }
}
