//! One step from a function to its caller, by the call frame information of `.eh_frame` or `.debug_frame`.

use std::io;

use gimli::{
    BaseAddresses, CfaRule, DebugFrame, EhFrame, EhFrameHdr, EvaluationResult, FrameDescriptionEntry, Location,
    ParsedEhFrameHdr, RegisterRule, UnwindContext, UnwindExpression, UnwindSection, Value, Vendor,
};
use object::{Object, ObjectSection};

use crate::elf::{Elf, Reader};
use crate::exidx::Index;
use crate::step::Step;
use crate::{Machine, Registers, Snapshot};

/// An expression may loop.
const MAX_OPERATIONS: u32 = 1000;

pub struct Tables {
    eh_frame: EhFrame<Reader>,
    /// Finds an entry of `eh_frame` without reading all before it.
    eh_index: Option<ParsedEhFrameHdr<Reader>>,
    debug_frame: Option<DebugFrame<Reader>>,
    bases: BaseAddresses,
    exidx: Index,
}

impl Tables {
    /// `described` is the file with the debug information, and may be `elf` itself.
    pub fn load(elf: &Elf<'_>, described: &Elf<'_>, machine: Machine) -> io::Result<Self> {
        let object = elf.parse()?;
        let address = |name| object.section_by_name(name).map_or(0, |section| section.address());
        let bases = BaseAddresses::default().set_eh_frame(address(".eh_frame")).set_text(address(".text"));
        let bases = bases.set_got(address(".got")).set_eh_frame_hdr(address(".eh_frame_hdr"));
        let eh_index = EhFrameHdr::from(elf.section(".eh_frame_hdr")?).parse(&bases, machine.word()).ok();
        let vendor = if machine == Machine::Aarch64 { Vendor::AArch64 } else { Vendor::Default };
        let mut eh_frame = EhFrame::from(elf.section(".eh_frame")?);
        eh_frame.set_address_size(machine.word());
        eh_frame.set_vendor(vendor);
        let mut debug_frame = described.section(".debug_frame").ok().map(DebugFrame::from);
        if let Some(debug_frame) = &mut debug_frame {
            debug_frame.set_address_size(machine.word());
            debug_frame.set_vendor(vendor);
        }
        Ok(Self { eh_frame, eh_index, debug_frame, bases, exidx: Index::load(elf)? })
    }

    /// `address` is the module's own for the place where `registers` stand.
    pub fn step(&self, address: u64, registers: &Registers, snapshot: &Snapshot) -> Step {
        let frame = Callee { address, registers, snapshot };
        let entry = match self.eh_index.as_ref().and_then(ParsedEhFrameHdr::table) {
            Some(index) => index.fde_for_address(&self.eh_frame, &self.bases, address, EhFrame::cie_from_offset),
            None => self.eh_frame.fde_for_address(&self.bases, address, EhFrame::cie_from_offset),
        };
        let step = entry.ok().and_then(|entry| frame.step(&self.eh_frame, &self.bases, &entry)).or_else(|| {
            let section = self.debug_frame.as_ref()?;
            let entry = section.fde_for_address(&self.bases, address, DebugFrame::cie_from_offset).ok()?;
            frame.step(section, &self.bases, &entry)
        });
        step.or_else(|| self.exidx.step(address, registers, snapshot)).unwrap_or(Step::NoInformation)
    }
}

struct Callee<'a> {
    address: u64,
    registers: &'a Registers,
    snapshot: &'a Snapshot,
}

impl Callee<'_> {
    /// `None` if the entry is damaged.
    fn step(
        &self,
        section: &impl UnwindSection<Reader>,
        bases: &BaseAddresses,
        entry: &FrameDescriptionEntry<Reader>,
    ) -> Option<Step> {
        let mut context = UnwindContext::new();
        let row = entry.unwind_info_for_address(section, bases, &mut context, self.address).ok()?;
        let (machine, returns_through) = (self.snapshot.machine, entry.cie().return_address_register());
        if row.register(returns_through) == Some(RegisterRule::Undefined) {
            return Some(Step::Start);
        }
        let evaluate = |expression: &UnwindExpression<usize>, frame| {
            self.evaluate(expression.get(section).ok()?.evaluation(entry.cie().encoding()), frame)
        };
        let frame = match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                self.registers.get(register.0).map(|base| base.wrapping_add_signed(*offset))
            }
            CfaRule::Expression(expression) => evaluate(expression, None),
        };
        let Some(frame) = frame else { return Some(Step::Unreadable) };
        let mut caller = *self.registers;
        caller.set(machine.stack_pointer(), Some(frame));
        for (register, rule) in row.registers() {
            let value = match rule {
                RegisterRule::SameValue => continue,
                RegisterRule::Offset(offset) => self.snapshot.word_at(frame.wrapping_add_signed(*offset)),
                RegisterRule::ValOffset(offset) => Some(frame.wrapping_add_signed(*offset)),
                RegisterRule::Register(other) => self.registers.get(other.0),
                RegisterRule::Expression(expression) => {
                    evaluate(expression, Some(frame)).and_then(|at| self.snapshot.word_at(at))
                }
                RegisterRule::ValExpression(value) => evaluate(value, Some(frame)),
                RegisterRule::Undefined | RegisterRule::Architectural | RegisterRule::Constant(_) => None,
            };
            caller.set(register.0, value);
        }
        let Some(pc) = caller.get(returns_through.0) else { return Some(Step::Unreadable) };
        caller.pc = machine.code_address(pc);
        Some(if entry.is_signal_trampoline() { Step::Interrupted(caller) } else { Step::Caller(caller) })
    }

    fn evaluate(&self, mut evaluation: gimli::Evaluation<Reader>, frame: Option<u64>) -> Option<u64> {
        evaluation.set_max_iterations(MAX_OPERATIONS);
        frame.into_iter().for_each(|frame| evaluation.set_initial_value(frame));
        let mut state = evaluation.evaluate();
        loop {
            state = match state.ok()? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresMemory { address, size, .. } => {
                    evaluation.resume_with_memory(Value::Generic(self.snapshot.read(address, size)?))
                }
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(Value::Generic(self.registers.get(register.0)?))
                }
                _ => return None,
            };
        }
        match evaluation.as_result().first()?.location {
            Location::Address { address } => Some(address),
            _ => None,
        }
    }
}
