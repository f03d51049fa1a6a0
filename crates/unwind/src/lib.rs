//! Backtraces from a copy of a thread's registers and stack, for any architecture that mvx knows, on any host.
//!
//! The copy comes from a process that may be hijacked. Whatever it holds, the work and the memory are bounded.

mod cfi;
pub mod elf;
mod exidx;
mod module;
mod snapshot;
mod step;
mod walk;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use snapshot::{Machine, Mapping, Registers, Snapshot};
pub use walk::MAX_FRAMES;

/// Where a thread stood.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Backtrace {
    /// Innermost first.
    pub frames: Vec<Frame>,
    /// Why there are no frames, or no more, unless they reach the thread's start.
    pub cut_short: Option<String>,
}

/// One call in a backtrace. A function that was inlined has a frame of its own, with its caller's address.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Frame {
    /// The program or library.
    pub module: Option<String>,
    /// In hexadecimal. Within a module it is the address that `addr2line` takes, which tells nothing of the layout.
    pub address: String,
    pub function: Option<String>,
    /// The source, as `file:line`.
    pub source: Option<String>,
}

impl Backtrace {
    pub fn missing(reason: impl fmt::Display) -> Self {
        Self { frames: Vec::new(), cut_short: Some(reason.to_string()) }
    }

    /// Keeps at most `MAX_FRAMES` frames, and passes every text through `clean`.
    pub fn cleaned(mut self, clean: impl Fn(&str) -> String) -> Self {
        self.frames.truncate(MAX_FRAMES);
        let of_frames = self.frames.iter_mut().flat_map(|frame| {
            let optional = [&mut frame.module, &mut frame.function, &mut frame.source];
            optional.into_iter().flatten().chain([&mut frame.address])
        });
        of_frames.chain(&mut self.cut_short).for_each(|text| *text = clean(text));
        self
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.function.as_deref().unwrap_or("??"))?;
        self.source.iter().try_for_each(|source| write!(f, " at {source}"))?;
        match self.module.as_ref().and_then(|module| module.rsplit('/').next()) {
            Some(module) => write!(f, " ({module}+{})", self.address),
            None => write!(f, " ({})", self.address),
        }
    }
}
