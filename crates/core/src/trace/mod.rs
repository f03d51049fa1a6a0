//! `mvx trace`: reads every log as one more follower would, and prints its calls.
//!
//! It agrees to a call only once that is printed. So the leader cannot overwrite a record that is still to be shown,
//! and a call that waits for agreement comes after all that led to it, in any process.

mod arguments;
mod lines;

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::Path;
use std::rc::Rc;

use mvx_abi::record;
use mvx_ring::Rest;

use crate::error::Doing;
use crate::os::shared::{Shared, Tap};
use crate::outlet::{Outlet, is_out_of_room};
use crate::site::{LogId, Site};
use crate::{Error, ErrorKind};
use lines::{Lines, Source};

/// How often one log is asked for more before the core attends to anything else.
const MAX_ROUNDS: usize = 1024;

struct Reading {
    tap: Tap,
    position: u64,
    source: Source,
}

struct Output {
    outlet: Outlet,
    /// Once there has been no room, nothing more is written, so that the trace has no gap.
    no_room: Option<io::Error>,
}

impl Output {
    /// A full disk must not end the run, which would hide its status. A reader that has left does.
    fn write(&mut self, lines: &str) -> Result<(), Error> {
        if self.no_room.is_none() {
            match self.outlet.write_lines(lines.as_bytes()) {
                Err(error) if is_out_of_room(&error) => self.no_room = Some(error),
                written => written.doing("write the trace")?,
            }
        }
        Ok(())
    }
}

/// Does nothing, unless it was opened with a path.
#[derive(Default)]
pub struct Tracer {
    output: Option<Output>,
    logs: BTreeMap<LogId, Reading>,
    lines: Lines,
}

impl Tracer {
    pub fn open(path: Option<&Path>) -> Result<Self, Error> {
        let open = |path: &Path| {
            Outlet::open(path, File::options().write(true).truncate(true)).map_err(|error| {
                Error::new(ErrorKind::Options, format_args!("cannot write the trace to {path:?}: {error}"))
            })
        };
        let output = path.map(open).transpose()?.map(|outlet| Output { outlet, no_room: None });
        Ok(Self { output, ..Self::default() })
    }

    /// A warning, if the trace has ended before the run.
    pub fn loss(&self) -> Option<String> {
        self.output.as_ref()?.no_room.as_ref().map(|error| format!("the trace is cut short: {error}"))
    }

    /// Must come before the leader is given the log.
    pub fn attach(&mut self, id: LogId, site: &mut Site) -> io::Result<()> {
        if let Some(log) = site.logs.get_mut(&id).filter(|_| self.output.is_some()) {
            let tap = Tap::tap(log.page.clone(), log.tracer.insert(Rc::new(Shared::cursor()?)).clone());
            self.logs.insert(id, Reading { tap, position: 0, source: Source::new(id) });
        }
        Ok(())
    }

    /// Prints all that is new, and waits if the output is full.
    pub fn catch_up(&mut self, site: &Site) -> Result<(), Error> {
        self.read(site, false)
    }

    /// Prints the rest, once every process is gone.
    pub fn finish(&mut self, site: &Site) -> Result<(), Error> {
        self.read(site, true)
    }

    fn read(&mut self, site: &Site, is_end: bool) -> Result<(), Error> {
        let Some(output) = &mut self.output else { return Ok(()) };
        let mut over = Vec::new();
        for (id, reading) in &mut self.logs {
            let log = site.logs.get(id);
            reading.source.pid = log.map_or(reading.source.pid, |log| log.pid);
            let calls = reading.take(&mut self.lines).map_err(|_| {
                Error::new(
                    ErrorKind::System,
                    format_args!("cannot trace process {}: its log is corrupt", reading.source.pid),
                )
            })?;
            if is_end || log.is_none_or(|log| log.members[0].is_gone()) {
                self.lines.close(&mut reading.source);
                over.push(*id);
            }
            output.write(&self.lines.take())?;
            if let Some(calls) = calls {
                reading.tap.get().report(reading.position, calls);
            }
        }
        over.iter().for_each(|id| drop(self.logs.remove(id)));
        self.lines.announce_if_slow();
        output.write(&self.lines.take())
    }
}

impl Reading {
    /// Returns the leader's count of calls, if anything was new.
    fn take(&mut self, lines: &mut Lines) -> Result<Option<u64>, mvx_ring::Stop> {
        let (reader, mut latest) = (self.tap.get(), None);
        for _ in 0..MAX_ROUNDS {
            if reader.ask_for_more(Rest::Sleep) {
                break;
            }
            let (bytes, calls) = reader.take_all()?;
            // A copy, since a hijacked leader could change the bytes while they are parsed.
            let bytes = bytes.to_vec();
            record::frames(&bytes).for_each(|frame| lines.read(&mut self.source, frame));
            (self.position, latest) = (self.position + bytes.len() as u64, calls.or(latest));
        }
        Ok(latest)
    }
}
