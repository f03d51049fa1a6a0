//! The leader's side of a log: it writes records, and waits for the followers to agree.

use mvx_abi::canonical::{self, Replay};
use mvx_abi::record::{Frame, Head, Sink, Tag};
use mvx_abi::relaxation::DataCheck;
use mvx_ring::pages::{Checking, LogPage, Phase};
use mvx_ring::{Mirror, Urgency, Writer};
use mvx_state::held_queue::HeldQueue;

use super::note::Note;
use super::wait::WaitStrategy;
use crate::arch::signal::SignalInfo;
use crate::arch::uaccess::ProgramMemory;
use crate::prelude::*;

pub struct LeaderLog {
    pub writer: Writer<'static, Mirror, WaitStrategy>,
    /// Output that waits for agreement to calls of this log.
    pub held: HeldQueue,
    page: &'static LogPage,
}

impl LeaderLog {
    pub(super) fn new(writer: Writer<'static, Mirror, WaitStrategy>, page: &'static LogPage) -> Self {
        Self { writer, held: HeldQueue::default(), page }
    }

    /// The record is yet to be published.
    #[inline]
    pub fn write_enter(&mut self, memory: ProgramMemory<'_>, call: &Call, tid: u32, how: (Checking, DataCheck)) {
        let (checking, data_check) = how;
        self.page.status.set(Phase::InCall);
        canonical::enter(&memory, call, tid, &mut |frame: Frame<'_>| match (data_check, frame.head.tag()) {
            (DataCheck::Exact, _) => self.writer.push(frame),
            (_, Tag::Enter) => self.writer.push(Frame { head: data_check.mark(frame.head), ..frame }),
            (DataCheck::Unchecked, Tag::Bytes) => {}
            _ => self.writer.push(frame),
        });
        self.writer.count_call();
        self.page.count(checking);
    }

    /// `ticket` is for a process that takes turns with others.
    #[inline]
    pub fn write_leave(&mut self, line: usize, tid: u32, result: i64, ticket: Option<u32>) {
        let words =
            [canonical::translate_result(result, Arch::NATIVE, Arch::CANONICAL) as u64, ticket.unwrap_or(0).into()];
        let head = Head::new(Tag::Leave, 0, line, tid as usize);
        (|frame: Frame<'_>| self.writer.push(frame)).words(head, &words[..1 + usize::from(ticket.is_some())]);
    }

    /// Logs what the call that `ran` has written, and copies that to the buffers that were `asked` for.
    #[inline]
    pub fn write_outputs(&mut self, memory: ProgramMemory<'_>, asked: &Call, ran: &Call, result: i64) -> i64 {
        let (mut copy_back, mut faulted) = (Replay::default(), false);
        canonical::outputs(&memory, asked, ran, result, &mut |frame: Frame<'_>| {
            self.writer.push(frame);
            if asked.arguments[frame.head.argument()] != ran.arguments[frame.head.argument()] {
                faulted |= copy_back.apply(&memory, asked, frame).is_err();
            }
        });
        if faulted {
            self.writer.push(Frame::new(Head::new(Tag::Fault, 0, 0, 0), &[]));
            return error(EFAULT);
        }
        result
    }

    /// At most a frame.
    pub fn write_note(&mut self, note: Note, bytes: &[u8]) {
        self.writer.push(Frame::new(Head::new(Tag::Note, 0, note as usize, 0), bytes));
    }

    pub fn write_value<T: Pod>(&mut self, note: Note, value: &T) {
        self.write_note(note, bytemuck::bytes_of(value));
    }

    pub fn write_signal(&mut self, info: &SignalInfo) {
        self.writer.push(Frame::new(Head::new(Tag::Signal, 0, 0, 0), bytemuck::bytes_of(info)));
    }

    #[inline]
    pub fn write_end(&mut self) {
        self.writer.push(Frame::END);
        self.writer.publish(Urgency::Batched);
    }
}
