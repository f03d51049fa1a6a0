//! A follower's side of a log: it compares its calls with the leader's, and reads their results.

use mvx_abi::canonical::{self, Replay, ReplayError};
use mvx_abi::control::{CallHistory, HISTORY};
use mvx_abi::record::{DIGEST_START, Frame, Head, Sink, Tag};
use mvx_abi::relaxation::{DataCheck, Span};
use mvx_abi::request::Request;
use mvx_abi::table::TABLE;
use mvx_ring::pages::{CursorPage, Phase};
use mvx_ring::{Mirror, Reader, Stop};

use super::evidence::{self, MISMATCH_BYTES, describe};
use super::note::Note;
use super::wait::WaitStrategy;
use crate::arch::signal::SignalInfo;
use crate::arch::uaccess::ProgramMemory;
use crate::prelude::*;
use crate::{monitor, sys};

/// How much of each argument is kept for the history.
const PAST_BYTES: usize = 64;
/// After a lock-step call, for how many waits a follower stays awake.
const EAGERNESS: u32 = 8;
/// And for how many it keeps in step.
const IN_STEP: u32 = 64;

/// The log holds what no honest leader writes.
#[cold]
pub fn corrupt() -> ! {
    monitor::notify(Request::Diverged { is_corrupt: true });
    monitor::wait_to_be_killed()
}

/// A call that does not differ, or only in bytes that are yet to be disputed.
pub struct Compared {
    /// In its log.
    pub number: u64,
    pub is_agreed: bool,
}

pub struct FollowerLog {
    reader: Reader<'static, Mirror, WaitStrategy>,
    history: &'static mut CallHistory,
    cursor: &'static CursorPage,
    digest_key: [u8; 32],
    /// The process has parallel threads, whose logs may not have ended with this one.
    pub has_siblings: bool,
}

impl FollowerLog {
    pub(super) fn new(
        reader: Reader<'static, Mirror, WaitStrategy>,
        history: &'static mut CallHistory,
        cursor: &'static CursorPage,
        digest_key: [u8; 32],
    ) -> Self {
        Self { reader, history, cursor, digest_key, has_siblings: false }
    }

    #[inline]
    pub fn is_ready(&self) -> bool {
        self.reader.is_ready()
    }

    /// The leader is likely to wait for this follower soon.
    #[inline]
    fn stay_awake(&mut self) {
        self.reader.host.eager = EAGERNESS;
    }

    /// The leader's turn has passed to another thread or process.
    #[inline]
    pub fn keep_in_step(&mut self) {
        (self.reader.host.in_step, self.reader.host.follows_turns) = (IN_STEP, true);
    }

    /// As `peek`, for what follows a call's `Enter`.
    #[inline(always)]
    pub fn peek_after(&mut self, line: usize) -> Head {
        if self.reader.host.in_step == 0 {
            return self.peek();
        }
        self.reader.host.awaits_blocked = TABLE[line].blocks;
        let head = self.peek();
        self.reader.host.awaits_blocked = false;
        head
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
                self.cursor.status.set(Phase::Ended);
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
            self.cursor.status.set(Phase::Arrived);
        }
        Some(self.peek()).filter(|head| head.tag() == Tag::Enter).map(Head::index)
    }

    /// Agrees to the `Enter` record if it can. At a mismatch, tells the core and returns the last head read.
    #[inline]
    pub fn compare(
        &mut self,
        memory: ProgramMemory<'_>,
        call: &Call,
        tid: u32,
        (lock_step, data_check): (bool, DataCheck),
    ) -> Result<Compared, Head> {
        let number = self.reader.calls();
        let slot = number as usize % HISTORY;
        self.history.calls[slot].record.clear();
        self.history.calls[slot].returned = 0;
        let mut comparison = Comparison { log: self, slot, data_check, likeness: Likeness::Equal };
        canonical::enter(&memory, call, tid, &mut comparison);
        match comparison.likeness {
            Likeness::Different(last) => return Err(self.report_mismatch(last)),
            Likeness::OtherBytes => return Ok(Compared { number, is_agreed: false }),
            Likeness::Equal if data_check == DataCheck::Disputed => {
                // If the dispute fails, this is the call that the report shows.
                let CallHistory { mismatch, calls, .. } = self.history;
                describe(mismatch, calls[slot].record.as_bytes(), Frame::END, Frame::END);
                return Ok(Compared { number, is_agreed: false });
            }
            Likeness::Equal => {}
        }
        // A send that the leader has held comes with its result.
        if lock_step && !self.is_ready() {
            self.stay_awake();
        } else if lock_step && self.reader.host.crowded == 0 {
            self.reader.host.in_step = IN_STEP;
        }
        self.agree();
        Ok(Compared { number, is_agreed: true })
    }

    #[inline]
    pub fn agree(&mut self) {
        self.cursor.status.set(Phase::InCall);
        self.reader.agree();
    }

    /// The arguments of the next record, if it has come and is a proposal of this line.
    pub fn proposal(&mut self, line: usize) -> Option<Arguments> {
        let head = self.is_ready().then(|| self.peek()).filter(|it| (it.tag(), it.index()) == (Tag::Enter, line))?;
        Some(core::array::from_fn(|index| self.reader.look(head).word(index).unwrap_or(0)))
    }

    /// Answers the proposal that comes next, and returns whether every follower has consented.
    #[cold]
    pub fn respond(&mut self, consents: bool) -> bool {
        let (head, number) = (self.peek(), self.reader.calls());
        let past = &mut self.history.calls[number as usize % HISTORY].record;
        past.clear();
        past.push(self.reader.take(head), PAST_BYTES);
        self.read_end();
        self.stay_awake();
        if consents {
            self.agree()
        } else {
            self.object()
        }
        let (verdict, _) = self.read_leave(head.index(), number);
        self.read_end();
        if !consents {
            self.agree();
        }
        self.cursor.status.set(Phase::Computing);
        consents && verdict != 0
    }

    /// Lets the leader take its next step in a dispute.
    pub fn object(&mut self) {
        self.cursor.status.set(Phase::Disputing);
        self.stay_awake();
        self.reader.publish_without_agreeing();
    }

    /// See `Answer::set`.
    pub fn answer(&mut self, covered: usize, spans: &[Span]) {
        self.cursor.answer.set(self.reader.calls() + 1, covered as u32, spans);
        self.object();
    }

    /// See `evidence::point_at`.
    pub fn point_at(&mut self, argument: usize, data: [&[u8]; 2], at: usize) {
        evidence::point_at(&mut self.history.mismatch, argument, data, at);
    }

    /// First adds what the leader has logged of the rest of its call, which has been read as far as `last`.
    #[cold]
    pub fn report_mismatch(&mut self, mut last: Head) -> Head {
        // Reading on would let the leader overwrite the bytes behind a digest, which its core still needs.
        let is_digest = last.tag() == Tag::Digest;
        while !is_digest && last.tag() != Tag::End && self.is_ready() {
            last = self.peek();
            self.history.mismatch.leader.record.push(self.reader.take(last), MISMATCH_BYTES);
        }
        monitor::notify(Request::Diverged { is_corrupt: false });
        last
    }

    /// After a mismatch: waits until the core lets it go on, and agrees. Returns the call's number.
    pub fn take_leaders_side(&mut self, last: Head) -> u64 {
        let number = self.reader.calls();
        self.cursor.wait_for_excuse::<sys::Futex>();
        self.history.mismatch.follower.record.clear();
        self.cursor.status.set(Phase::InCall);
        self.skip_record(last);
        number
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

#[derive(Clone, Copy, PartialEq, Eq)]
enum Likeness {
    Equal,
    /// Only the bytes of a write differ, and the leader lets them be disputed.
    OtherBytes,
    /// Something else differs. The log has been read as far as this head.
    Different(Head),
}

/// Compares frames with the log's, and from the first that differs collects this follower's own.
struct Comparison<'a> {
    log: &'a mut FollowerLog,
    slot: usize,
    data_check: DataCheck,
    likeness: Likeness,
}

impl Sink for Comparison<'_> {
    #[inline]
    fn frame(&mut self, own: Frame<'_>) {
        if let Likeness::Different(_) = self.likeness {
            return self.log.history.mismatch.follower.record.push(own, MISMATCH_BYTES);
        } else if self.data_check == DataCheck::Unchecked && own.head.tag() == Tag::Bytes {
            return;
        }
        let head = self.log.peek();
        let FollowerLog { reader, history, digest_key, .. } = self.log;
        let leaders = reader.take(head);
        let own =
            if own.head.tag() == Tag::Enter { Frame { head: self.data_check.mark(own.head), ..own } } else { own };
        let is_equal = leaders == own || head.tag() == Tag::Digest && matches_digest(digest_key, leaders, own);
        if self.likeness == Likeness::OtherBytes {
            history.mismatch.leader.record.push(leaders, MISMATCH_BYTES);
            history.mismatch.follower.record.push(own, MISMATCH_BYTES);
        } else if !is_equal {
            describe(&mut history.mismatch, history.calls[self.slot].record.as_bytes(), leaders, own);
            if head.tag() == Tag::Digest {
                history.disputed.hash = hash_in(leaders).copied().unwrap_or_default();
                history.disputed.payload.iter_mut().zip(own.payload).for_each(|(place, byte)| *place = *byte);
            }
        }
        history.calls[self.slot].record.push(own, PAST_BYTES);
        if !is_equal {
            let is_data = matches!(head.tag(), Tag::Bytes | Tag::Digest) && head.with_tag(Tag::Bytes) == own.head;
            let may_dispute = is_data && self.data_check.may_be_disputed();
            self.likeness = if may_dispute { Likeness::OtherBytes } else { Likeness::Different(head) };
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
