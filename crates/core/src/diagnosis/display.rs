//! A divergence as a person reads it. Its texts were escaped when they were made.

use std::fmt::{self, Formatter};

use crate::report::{Divergence, Witness, variant_name};

fn label(witness: &Witness) -> String {
    format!("{:<12}", variant_name(witness.index).replace("the ", "") + ":")
}

impl fmt::Display for Divergence {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "variants diverged in process {}", self.pid)?;
        if let Some(tid) = self.tid.filter(|tid| *tid != self.pid) {
            write!(f, ", thread {tid}")?;
        }
        write!(f, ": {}", self.summary)?;
        if let Some(program) = &self.program {
            write!(f, "\n  {:<12} {program}", "program:")?;
            self.thread.iter().try_for_each(|thread| write!(f, ", thread \"{thread}\""))?;
        }
        for witness in &self.variants {
            write!(f, "\n  {} {}", label(witness), witness.call)?;
        }
        for descriptor in &self.descriptors {
            write!(f, "\n  {:<12} {}", format!("fd {}:", descriptor.number), descriptor.target)?;
        }
        self.write_values(f)?;
        if !self.history.is_empty() {
            write!(f, "\n  the calls before it:\n    {}", self.history.join("\n    "))?;
        }
        self.variants.iter().try_for_each(|witness| write_backtrace(witness, f))?;
        self.hint.iter().try_for_each(|hint| write!(f, "\n  hint: {hint}"))?;
        write!(f, "{}", self.response)
    }
}

impl Divergence {
    fn write_values(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Some(argument) = &self.argument else { return Ok(()) };
        write!(f, "\n  {argument}{}:", self.offset.map_or(String::new(), |offset| format!(", around byte {offset}")))?;
        let values: Vec<_> =
            self.variants.iter().filter_map(|witness| Some((witness, witness.value.as_ref()?))).collect();
        for (witness, value) in &values {
            write!(f, "\n    {} {value}", label(witness))?;
        }
        match values[..] {
            [(_, first), (_, second)] if first != second => {
                let common = first.chars().zip(second.chars()).take_while(|(a, b)| a == b).count();
                write!(f, "\n    {:<12} {}^", "", " ".repeat(common))
            }
            _ => Ok(()),
        }
    }
}

fn write_backtrace(witness: &Witness, f: &mut Formatter<'_>) -> fmt::Result {
    let (name, backtrace) = (variant_name(witness.index), &witness.backtrace);
    if backtrace.frames.is_empty() {
        return backtrace.cut_short.iter().try_for_each(|reason| write!(f, "\n  no backtrace of {name}: {reason}"));
    }
    write!(f, "\n  backtrace of {name}")?;
    match witness.calls_ahead {
        None => write!(f, ":")?,
        Some(0) => write!(f, ", which had gone on from that call:")?,
        Some(1) => write!(f, ", which had gone on by 1 call:")?,
        Some(calls) => write!(f, ", which had gone on by {calls} calls:")?,
    }
    for (number, frame) in backtrace.frames.iter().enumerate() {
        write!(f, "\n    #{number:<2} {frame}")?;
    }
    backtrace.cut_short.iter().try_for_each(|reason| write!(f, "\n    ends here: {reason}"))
}
