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

use mvx_abi::record;
use mvx_ring::Rest;

use crate::model::{Doing, Error, ErrorKind, LogId};
use crate::os::output_file::{OutputFile, is_out_of_room};
use crate::os::shared::{Batch, LogReader};
use crate::stream::{Log, Logs};
use lines::{Lines, Source};

/// How often one log is asked for more before the core attends to anything else.
const MAX_ROUNDS: usize = 1024;

struct Reading {
    reader: LogReader,
    position: u64,
    source: Source,
}

/// Does nothing, unless it was opened with a path.
#[derive(Default)]
pub struct Tracer {
    file: Option<OutputFile>,
    /// Once there has been no room, nothing more is written, so that the trace has no gap.
    no_room: Option<io::Error>,
    logs: BTreeMap<LogId, Reading>,
    lines: Lines,
}

impl Tracer {
    pub fn open(path: Option<&Path>) -> Result<Self, Error> {
        let open = |path: &Path| {
            OutputFile::open(path, File::options().write(true).truncate(true))
                .map_err(|error| Error::options(format_args!("cannot write the trace to {path:?}: {error}")))
        };
        Ok(Self { file: path.map(open).transpose()?, ..Self::default() })
    }

    /// A warning, if the trace has ended before the run.
    pub fn loss(&self) -> Option<String> {
        self.no_room.as_ref().map(|error| format!("the trace is cut short: {error}"))
    }

    /// Must come before the leader is given the log.
    pub fn attach(&mut self, id: LogId, log: &mut Log) -> io::Result<()> {
        if self.file.is_some() {
            self.logs.insert(id, Reading { reader: log.attach_reader()?, position: 0, source: Source::new(id) });
        }
        Ok(())
    }

    /// Prints all that is new, and waits if the output is full. With `is_end`, also prints the unfinished calls.
    pub fn catch_up(&mut self, logs: &Logs, is_end: bool) -> Result<(), Error> {
        let Some(file) = &self.file else { return Ok(()) };
        // A full disk must not end the run, which would hide its status. A reader that has left does end it.
        let mut write = |lines: String| match self.no_room.is_none().then(|| file.write_lines(lines.as_bytes())) {
            Some(Err(error)) if is_out_of_room(&error) => {
                self.no_room = Some(error);
                Ok(())
            }
            written => written.unwrap_or(Ok(())).doing("write the trace"),
        };
        let mut over = Vec::new();
        for (id, reading) in &mut self.logs {
            let log = logs.get(id);
            reading.source.pid = log.map_or(reading.source.pid, |log| log.pid);
            let calls = reading.take(&mut self.lines).map_err(|_| {
                let pid = reading.source.pid;
                Error::new(ErrorKind::System, format_args!("cannot trace process {pid}: its log is corrupt"))
            })?;
            if is_end || log.is_none_or(|log| log.leader().is_none()) {
                self.lines.close(&mut reading.source);
                over.push(*id);
            }
            write(self.lines.take())?;
            if let Some(calls) = calls {
                reading.reader.acknowledge(reading.position, calls);
            }
        }
        over.iter().for_each(|id| drop(self.logs.remove(id)));
        self.lines.announce_if_slow();
        write(self.lines.take())
    }
}

impl Reading {
    /// Returns the leader's count of calls, if anything was new.
    fn take(&mut self, lines: &mut Lines) -> Result<Option<u64>, mvx_ring::Stop> {
        let mut latest = None;
        for _ in 0..MAX_ROUNDS {
            let Some(Batch { bytes, calls }) = self.reader.read(Rest::Sleep)? else { break };
            record::frames(&bytes).for_each(|frame| lines.read(&mut self.source, frame));
            (self.position, latest) = (self.position + bytes.len() as u64, calls.or(latest));
        }
        Ok(latest)
    }
}
