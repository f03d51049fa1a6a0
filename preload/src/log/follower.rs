//! A follower's side of a log: it compares its calls with the leader's, and reads their results.

use mvx_abi::canonical::{self, Replay, ReplayError};
use mvx_abi::control::{CallHistory, HISTORY, Mismatch, MismatchSide, WINDOW};
use mvx_abi::record::{DIGEST_START, Frame, Head, Sink, Tag};
use mvx_abi::request::Request;
use mvx_ring::pages::{Phase, Status};
use mvx_ring::{Mirror, Reader, Stop};

use super::note::Note;
use super::wait::WaitStrategy;
use crate::arch::signal::SignalInfo;
use crate::arch::uaccess::ProgramMemory;
use crate::prelude::*;
use crate::{monitor, sys};

/// How much of each argument is kept for the history, and for the call that diverged.
const PAST_BYTES: usize = 64;
const MISMATCH_BYTES: usize = 256;
/// After a lock-step call, for how many waits a follower stays awake.
const EAGERNESS: u32 = 8;

/// The log holds what no honest leader writes.
#[cold]
pub fn corrupt() -> ! {
    monitor::notify(Request::Diverged { is_corrupt: true });
    monitor::wait_to_be_killed()
}

pub struct FollowerLog {
    reader: Reader<'static, Mirror, WaitStrategy>,
    history: &'static mut CallHistory,
    status: &'static Status,
    digest_key: [u8; 32],
    /// The process has parallel threads, whose logs may not have ended with this one.
    pub has_siblings: bool,
}

impl FollowerLog {
    pub(super) fn new(
        reader: Reader<'static, Mirror, WaitStrategy>,
        history: &'static mut CallHistory,
        status: &'static Status,
        digest_key: [u8; 32],
    ) -> Self {
        Self { reader, history, status, digest_key, has_siblings: false }
    }

    #[inline]
    pub fn is_ready(&self) -> bool {
        self.reader.is_ready()
    }

    pub fn publish(&mut self) {
        self.reader.publish();
    }

    /// The head of the next frame, once the leader has logged it.
    #[inline]
    pub fn peek(&mut self) -> Head {
        self.reader.peek().unwrap_or_else(|stop| match stop {
            Stop::Corrupt => corrupt(),
            // A signal has killed the leader. That is no divergence, and its parent tells the rest.
            Stop::Closed if self.has_siblings => monitor::wait_to_be_killed(),
            Stop::Closed => {
                self.status.set(Phase::Ended);
                sys::exit(0)
            }
        })
    }

    #[inline]
    fn take_if(&mut self, wanted: impl FnOnce(Head) -> bool) -> Option<Frame<'_>> {
        let head = self.peek();
        wanted(head).then(|| self.reader.take(head))
    }

    /// At `call`: waits for the leader's next record, and returns its line if it is an `Enter`.
    #[inline]
    pub fn arrive(&mut self, call: &Call) -> Option<usize> {
        if !self.is_ready() {
            self.history.arrived = [call.line as u64 + 1, call.arguments[0]];
            self.status.set(Phase::Arrived);
        }
        Some(self.peek()).filter(|head| head.tag() == Tag::Enter).map(Head::index)
    }

    /// Agrees to the `Enter` record and returns its number; or else tells the core, and returns the last head read.
    #[inline]
    pub fn compare(&mut self, memory: ProgramMemory<'_>, call: &Call, tid: u32, lock_step: bool) -> Result<u64, Head> {
        let number = self.reader.calls();
        let slot = number as usize % HISTORY;
        self.history.calls[slot].record.clear();
        self.history.calls[slot].returned = 0;
        let mut comparison = Comparison { log: self, slot, differs: false };
        canonical::enter(&memory, call, tid, &mut comparison);
        if comparison.differs {
            return Err(self.report_mismatch());
        }
        self.status.set(Phase::InCall);
        // A send that the leader has held comes with its result.
        if lock_step && !self.is_ready() {
            self.reader.host.eager = EAGERNESS;
        }
        self.reader.agree();
        Ok(number)
    }

    /// First adds what the leader has logged of the rest of its call.
    #[cold]
    fn report_mismatch(&mut self) -> Head {
        let mut head = Head(self.history.mismatch.leader.head);
        // Reading on would let the leader overwrite the bytes behind a digest, which its core still needs.
        let is_digest = head.tag() == Tag::Digest;
        while !is_digest && head.tag() != Tag::End && self.is_ready() {
            head = self.peek();
            self.history.mismatch.leader.record.push(self.reader.take(head), MISMATCH_BYTES);
        }
        monitor::notify(Request::Diverged { is_corrupt: false });
        head
    }

    /// Agrees to a record that differed, of which `last` has been read, so that an outvoted leader stops waiting.
    pub fn skip_record(&mut self, mut last: Head) {
        while last.tag() != Tag::End {
            last = self.take_if(|_| true).map_or(Head::END, |frame| frame.head);
        }
        self.reader.agree();
    }

    /// The result and any ticket of the call with this line and number.
    #[inline]
    pub fn read_leave(&mut self, line: usize, number: u64) -> (i64, Option<u32>) {
        let frame = self.take_if(|head| head.tag() == Tag::Leave && head.index() == line).unwrap_or_else(|| corrupt());
        let (result, ticket) = (frame.word(0).unwrap_or_else(|| corrupt()) as i64, frame.word(1));
        if line != Call::START && self.reader.calls().wrapping_sub(number) <= HISTORY as u64 {
            let past = &mut self.history.calls[number as usize % HISTORY];
            (past.returned, past.result) = (1, result);
        }
        (canonical::translate_result(result, Arch::CANONICAL, Arch::NATIVE), ticket.map(|ticket| ticket as u32))
    }

    /// Copies what the leader's call wrote to this variant's buffers.
    #[inline]
    pub fn read_outputs(&mut self, memory: ProgramMemory<'_>, call: &Call, number: u64, result: i64) -> i64 {
        let (mut replay, mut fault) = (Replay::default(), None);
        let is_output = |head: Head| !matches!(head.tag(), Tag::End | Tag::Note | Tag::Signal | Tag::Fault);
        while let Some(frame) = self.take_if(is_output) {
            match replay.apply(&memory, call, frame) {
                Ok(()) => {}
                Err(ReplayError::Fault) => fault = Some(frame.head.argument()),
                Err(ReplayError::Malformed) => corrupt(),
            }
        }
        match (fault, self.take_if(|head| head.tag() == Tag::Fault).is_some()) {
            (None, false) => replay.result(Arch::NATIVE, result),
            (Some(_), true) => error(EFAULT),
            (own, _) => self.report_buffer(number, own),
        }
    }

    /// One of the two could not write a buffer that the other could.
    #[cold]
    fn report_buffer(&mut self, number: u64, own_fault: Option<usize>) -> ! {
        let fault = Frame::new(Head::new(Tag::Fault, own_fault.unwrap_or(0), 0, 0), &[]);
        let (leaders, own) = if own_fault.is_some() { (Frame::END, fault) } else { (fault, Frame::END) };
        let CallHistory { mismatch, calls, .. } = self.history;
        describe(mismatch, calls[number as usize % HISTORY].record.as_bytes(), leaders, own);
        monitor::notify(Request::Diverged { is_corrupt: false });
        monitor::wait_to_be_killed()
    }

    /// Takes the note if it comes next.
    #[inline]
    pub fn read_note(&mut self, note: Note) -> Option<&[u8]> {
        self.take_if(|head| head.tag() == Tag::Note && head.index() == note as usize).map(|frame| frame.payload)
    }

    #[inline]
    pub fn read_value<T: Pod>(&mut self, note: Note) -> Option<T> {
        self.read_note(note).map(|bytes| bytemuck::try_pod_read_unaligned(bytes).unwrap_or_else(|_| corrupt()))
    }

    #[inline]
    pub fn read_signal(&mut self) -> Option<SignalInfo> {
        let frame = self.take_if(|head| head.tag() == Tag::Signal)?;
        Some(bytemuck::try_pod_read_unaligned(frame.payload).unwrap_or_else(|_| corrupt()))
    }

    #[inline]
    pub fn read_end(&mut self) {
        self.take_if(|head| head == Head::END).unwrap_or_else(|| corrupt());
    }
}

/// Compares frames with the log's until one differs, and from then on collects this follower's own.
struct Comparison<'a> {
    log: &'a mut FollowerLog,
    slot: usize,
    differs: bool,
}

impl Sink for Comparison<'_> {
    #[inline]
    fn frame(&mut self, own: Frame<'_>) {
        if self.differs {
            return self.log.history.mismatch.follower.record.push(own, MISMATCH_BYTES);
        }
        let head = self.log.peek();
        let FollowerLog { reader, history, digest_key, .. } = self.log;
        let leaders = reader.take(head);
        if leaders == own || head.tag() == Tag::Digest && matches_digest(digest_key, leaders, own) {
            history.calls[self.slot].record.push(own, PAST_BYTES);
        } else {
            self.differs = true;
            describe(&mut history.mismatch, history.calls[self.slot].record.as_bytes(), leaders, own);
            if head.tag() == Tag::Digest {
                history.disputed.hash = hash_in(leaders).copied().unwrap_or_default();
                history.disputed.payload.iter_mut().zip(own.payload).for_each(|(place, byte)| *place = *byte);
            }
        }
    }
}

fn hash_in(digest: Frame<'_>) -> Option<&[u8; 32]> {
    digest.payload.get(DIGEST_START..)?.first_chunk()
}

/// A follower without a key reads the leader's own log, where no digest belongs.
#[inline(never)]
fn matches_digest(key: &[u8; 32], digest: Frame<'_>, own: Frame<'_>) -> bool {
    *key != [0; 32]
        && digest.head.with_tag(Tag::Bytes) == own.head
        && hash_in(digest) == Some(blake3::keyed_hash(key, own.payload).as_bytes())
}

#[cold]
fn describe(mismatch: &mut Mismatch, agreed: &[u8], leaders: Frame<'_>, own: Frame<'_>) {
    let difference = leaders.payload.iter().zip(own.payload).take_while(|(left, right)| left == right).count();
    let start = difference.saturating_sub(WINDOW / 4) & !7;
    (mismatch.difference, mismatch.window_start) = (difference as u64, start as u64);
    let record = |side: &mut MismatchSide, frame: Frame<'_>| {
        mvx_abi::record::frames(agreed).for_each(|frame| side.record.copy(frame));
        side.record.push(frame, MISMATCH_BYTES);
        side.head = frame.head.0;
        side.window.iter_mut().zip(&frame.payload[start..]).for_each(|(place, byte)| *place = *byte);
    };
    record(&mut mismatch.leader, leaders);
    record(&mut mismatch.follower, own);
}
