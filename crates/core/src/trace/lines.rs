//! Records as lines, in the manner of `strace -f`.
//!
//! A call is one line if its result comes before anything else is printed. Otherwise it is `<unfinished ...>`, and
//! `<... resumed>` later. So at most one call is kept back, whatever the number of threads.

use std::fmt::Write;
use std::time::{Duration, Instant};

use mvx_abi::Call;
use mvx_abi::generated::constants::EFAULT;
use mvx_abi::record::{Frame, Tag};
use mvx_abi::table::{Handler, Spec, TABLE};

use super::arguments::Arguments;
use crate::model::LogId;
use crate::stream::text::{self, signal_name};

/// A call that blocks for this long is shown without its result.
const SLOW: Duration = Duration::from_millis(100);
/// The shim delivers each signal at most once in a record, unless its handler lets it in again.
const MAX_SIGNALS: usize = 1024;

/// One log, and the record that has begun in it.
pub struct Source {
    id: LogId,
    pub pid: u32,
    open: Option<Record>,
}

impl Source {
    pub fn new(id: LogId) -> Self {
        Self { id, pid: 0, open: None }
    }
}

struct Record {
    is_enter: bool,
    line: usize,
    spec: &'static Spec,
    tid: u32,
    /// The arguments, or the result.
    words: [u64; 6],
    arguments: Arguments,
    has_outcome: bool,
    signals: Vec<u32>,
}

#[derive(Default)]
pub struct Lines {
    text: String,
    kept_back: Option<(LogId, Record, Instant)>,
}

impl Lines {
    pub fn take(&mut self) -> String {
        std::mem::take(&mut self.text)
    }

    pub fn read(&mut self, source: &mut Source, frame: Frame<'_>) {
        match frame.head.tag() {
            Tag::Enter | Tag::Leave => {
                self.end_record(source);
                source.open = Record::begin(frame, source.pid);
            }
            Tag::End => self.end_record(source),
            _ => source.open.iter_mut().for_each(|record| record.add(frame)),
        }
    }

    /// The leader of this log is gone.
    pub fn close(&mut self, source: &mut Source) {
        self.end_record(source);
        if let Some((_, call, _)) = self.kept_back.take_if(|(id, ..)| *id == source.id) {
            self.print(call.tid, format_args!("{} = ?", call.text(None)));
        }
    }

    pub fn announce_if_slow(&mut self) {
        if self.kept_back.as_ref().is_some_and(|(.., since)| since.elapsed() >= SLOW) {
            self.announce();
        }
    }

    fn announce(&mut self) {
        if let Some((_, call, _)) = self.kept_back.take() {
            self.print(call.tid, format_args!("{} <unfinished ...>", call.text(None)));
        }
    }

    fn print(&mut self, tid: u32, line: std::fmt::Arguments<'_>) {
        self.announce();
        let _ = writeln!(self.text, "[pid {tid:>5}] {line}");
    }

    fn end_record(&mut self, source: &mut Source) {
        let Some(record) = source.open.take() else { return };
        match (record.line, record.is_enter) {
            (Call::FAULT, true) => {
                self.print(record.tid, format_args!("--- {} (fault) ---", signal_name(record.words[0] as i64)));
            }
            (Call::FAULT | Call::START | Call::LOCK | Call::INTERRUPT, _) => {}
            (_, true) if record.is_exit() => self.print(record.tid, format_args!("{} = ?", record.text(None))),
            (_, true) => {
                self.announce();
                return self.kept_back = Some((source.id, record, Instant::now()));
            }
            (_, false) if record.is_exit() && record.words[0] == 0 => {}
            (_, false) => self.print_result(source.id, &record),
        }
        for signal in &record.signals {
            self.print(record.tid, format_args!("--- {} ---", signal_name((*signal).into())));
        }
    }

    fn print_result(&mut self, log: LogId, leave: &Record) {
        let is_its_call =
            |(id, call, _): &mut (LogId, Record, _)| (*id, call.tid, call.line) == (log, leave.tid, leave.line);
        let call = match self.kept_back.take_if(is_its_call) {
            Some((_, call, _)) => call.text(Some(leave)),
            None => {
                let outputs =
                    leave.spec.arguments.iter().enumerate().filter_map(|(position, argument)| {
                        Some(format!(" {}={}", argument.name, leave.output(position)?))
                    });
                format!("<... {} resumed>{}", leave.spec.name, outputs.collect::<Vec<_>>().join(","))
            }
        };
        self.print(leave.tid, format_args!("{call} = {}", leave.result()));
    }
}

impl Record {
    fn begin(frame: Frame<'_>, pid: u32) -> Option<Self> {
        let (line, tid) = (frame.head.index(), frame.head.offset() as u32);
        Some(Self {
            is_enter: frame.head.tag() == Tag::Enter,
            line,
            spec: TABLE.get(line)?,
            tid: if tid == 0 { pid } else { tid },
            words: std::array::from_fn(|position| frame.word(position).unwrap_or(0)),
            arguments: Arguments::default(),
            has_outcome: false,
            signals: Vec::new(),
        })
    }

    fn add(&mut self, frame: Frame<'_>) {
        match frame.head.tag() {
            Tag::Signal if self.signals.len() < MAX_SIGNALS => {
                self.signals.extend(frame.payload.first_chunk().copied().map(u32::from_le_bytes));
            }
            // What `clone` logs as its result is the child's log. The first note holds the real one.
            Tag::Note if self.spec.handler == Handler::Clone && !self.has_outcome => {
                (self.words[0], self.has_outcome) = (frame.word(0).unwrap_or(0), true);
            }
            Tag::Fault if !self.is_enter => self.words[0] = EFAULT.canonical().wrapping_neg() as u64,
            _ => self.arguments.add(self.spec, frame),
        }
    }

    fn is_exit(&self) -> bool {
        matches!(self.spec.handler, Handler::ExitThread | Handler::ExitProcess)
    }

    fn output(&self, position: usize) -> Option<String> {
        self.arguments.text(self.spec, position).filter(|_| self.spec.arguments[position].kind().is_written())
    }

    /// The call, with what it wrote if `leave` is known.
    fn text(&self, leave: Option<&Self>) -> String {
        let arguments = self.spec.arguments.iter().zip(self.words).enumerate().map(|(position, (argument, word))| {
            let input = (argument.kind().is_pointer() && word != 0).then(|| self.arguments.text(self.spec, position));
            match (input.flatten(), leave.and_then(|leave| leave.output(position))) {
                (Some(input), Some(output)) if input != output => format!("{input} => {output}"),
                (input, output) => input.or(output).unwrap_or_else(|| text::scalar(&argument.kind(), word)),
            }
        });
        format!("{}({})", self.spec.name, arguments.collect::<Vec<_>>().join(", "))
    }

    fn result(&self) -> String {
        use Handler::*;
        let result = self.words[0] as i64;
        match self.spec.handler {
            // Each variant carries these out for itself, and the log holds only that it may.
            OnRange | SignalAction | SignalMask | SignalReturn | Map | Remap | Protect | AttachSegment
            | DetachSegment
                if result == 0 =>
            {
                "_".into()
            }
            Clone if result >= 0 && !self.has_outcome => "?".into(),
            _ => text::result(result),
        }
    }
}
