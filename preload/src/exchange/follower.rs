//! A follower's half: compare a call with the log, and take the leader's result.

use core::sync::atomic::Ordering::Relaxed;

use linux_raw_sys::errno::EFAULT;
use mvx_abi::canonical::{self, Replay, ReplayError};
use mvx_abi::control::{HISTORY, Mismatch, MismatchSide, WINDOW};
use mvx_abi::record::{DIGEST_START, Frame, Head, Sink, Tag};
use mvx_abi::request::Request;
use mvx_abi::{Arch, Call};
use mvx_ring::pages::Phase;
use mvx_ring::{Mirror, Reader, Stop};

use crate::channel::{End, Follower, Patience};
use crate::memory::ProgramMemory;
use crate::thread::Thread;
use crate::{arch, control, handover, sys};

/// How much of each argument is kept for the history, and for the call that diverged.
const PAST_BYTES: usize = 64;
const EVIDENCE_BYTES: usize = 256;
/// After a lock-step call, for how many waits a follower stays awake.
const EAGERNESS: u32 = 8;

/// The log holds what no honest leader writes.
#[cold]
pub fn corrupt() -> ! {
    control::tell(Request::Diverged { is_corrupt: true }, arch::current_block().process.channel.pages.id);
    control::await_end()
}

#[inline]
fn peek(reader: &mut Reader<'static, Mirror, Patience>) -> Head {
    reader.peek().unwrap_or_else(|stop| match stop {
        Stop::Corrupt => corrupt(),
        // A signal has killed the leader. That is no divergence, and its parent tells the rest.
        Stop::Closed if arch::current_block().process.orders_locks.load(Relaxed) => control::await_end(),
        Stop::Closed => {
            arch::current_block().process.channel.pages.status.set(Phase::Ended);
            sys::exit(0)
        }
    })
}

#[inline]
fn is_interrupt(head: Head) -> bool {
    head.tag() == Tag::Enter && head.index() == Call::INTERRUPT
}

/// Compares frames with the log's until one differs, and from then on collects this follower's side of the story.
struct Comparison<'a> {
    follower: &'a mut Follower,
    digest_key: &'a [u8; 32],
    slot: usize,
    differs: bool,
}

impl Sink for Comparison<'_> {
    #[inline]
    fn frame(&mut self, own: Frame<'_>) {
        let Follower { reader, trail } = &mut *self.follower;
        if self.differs {
            return trail.mismatch.follower.record.push(own, EVIDENCE_BYTES);
        }
        let head = peek(reader);
        let leaders = reader.take(head);
        if leaders == own || head.tag() == Tag::Digest && matches_digest(self.digest_key, leaders, own) {
            trail.calls[self.slot].record.push(own, PAST_BYTES);
        } else {
            self.differs = true;
            testify(&mut trail.mismatch, trail.calls[self.slot].record.as_bytes(), leaders, own);
            if head.tag() == Tag::Digest {
                trail.disputed.hash = hash_in(leaders).copied().unwrap_or_default();
                trail.disputed.payload.iter_mut().zip(own.payload).for_each(|(place, byte)| *place = *byte);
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
fn testify(evidence: &mut Mismatch, agreed: &[u8], leaders: Frame<'_>, own: Frame<'_>) {
    let difference = leaders.payload.iter().zip(own.payload).take_while(|(left, right)| left == right).count();
    let start = difference.saturating_sub(WINDOW / 4) & !7;
    (evidence.difference, evidence.window_start) = (difference as u64, start as u64);
    let record = |side: &mut MismatchSide, frame: Frame<'_>| {
        mvx_abi::record::frames(agreed).for_each(|frame| side.record.copy(frame));
        side.record.push(frame, EVIDENCE_BYTES);
        side.head = frame.head.0;
        side.window.iter_mut().zip(&frame.payload[start..]).for_each(|(place, byte)| *place = *byte);
    };
    record(&mut evidence.leader, leaders);
    record(&mut evidence.follower, own);
}

impl Thread {
    #[inline]
    pub(super) fn compare_enter(&mut self, call: &Call, lock_step: bool) {
        self.use_up_ticket();
        let (tid, status, digest_key) = (self.tid(), self.pages.status, &self.process.settings.digest_key);
        let End::Follower(follower) = self.end() else { return };
        if !follower.reader.is_ready() {
            follower.trail.arrived = [call.line as u64 + 1, call.arguments[0]];
            status.set(Phase::Arrived);
        }
        let next = peek(&mut follower.reader);
        if is_interrupt(next) && call.line != Call::INTERRUPT {
            crate::signals::interrupt_call(self, call);
        } else if next.index() == Call::PAUSE && next.tag() == Tag::Enter {
            handover::join(self, call);
        }
        let End::Follower(follower) = self.end() else { return };
        let number = follower.reader.calls();
        let slot = number as usize % HISTORY;
        let past = &mut follower.trail.calls[slot];
        past.record.clear();
        past.returned = 0;
        let mut comparison = Comparison { follower, digest_key, slot, differs: false };
        canonical::enter(&ProgramMemory, call, tid, &mut comparison);
        if comparison.differs {
            self.diverge(call);
        }
        status.set(Phase::InCall);
        // A send that the leader has held comes with its result.
        if lock_step && !follower.reader.is_ready() {
            follower.reader.host.eager = EAGERNESS;
        }
        follower.reader.agree();
        self.call_number = number;
    }

    pub fn is_interrupt_next(&mut self) -> bool {
        let End::Follower(follower) = self.end() else { return false };
        follower.reader.is_ready() && is_interrupt(peek(&mut follower.reader))
    }

    /// Adds what the leader has logged of the rest of its call to the evidence, and reports.
    #[cold]
    fn diverge(&mut self, call: &Call) -> ! {
        let mut head = Head::END;
        if let End::Follower(Follower { reader, trail }) = self.end() {
            head = Head(trail.mismatch.leader.head);
            // Reading on would let the leader overwrite the bytes behind a digest, which its core still needs.
            let is_digest = head.tag() == Tag::Digest;
            while !is_digest && head.tag() != Tag::End && reader.is_ready() {
                head = peek(reader);
                trail.mismatch.leader.record.push(reader.take(head), EVIDENCE_BYTES);
            }
        }
        control::tell(Request::Diverged { is_corrupt: false }, self.pages.id);
        if self.process.settings.may_lead != 0 {
            handover::await_verdict(self, call, head);
        }
        control::await_end()
    }

    /// The head of the next frame, once the leader has logged it.
    #[inline]
    pub(super) fn next_head(&mut self) -> Head {
        match self.end() {
            End::Follower(follower) => peek(&mut follower.reader),
            End::Leader(_) => Head::END,
        }
    }

    #[inline]
    pub fn take_if(&mut self, wanted: impl FnOnce(Head) -> bool) -> Option<Frame<'_>> {
        let End::Follower(follower) = self.end() else { return None };
        let head = peek(&mut follower.reader);
        wanted(head).then(|| follower.reader.take(head))
    }

    #[inline]
    pub(super) fn await_leave(&mut self, line: usize) -> i64 {
        self.await_own_record();
        let frame = self.take_if(|head| head.tag() == Tag::Leave && head.index() == line).unwrap_or_else(|| corrupt());
        let (result, ticket) = (frame.word(0).unwrap_or_else(|| corrupt()) as i64, frame.word(1));
        let number = self.call_number;
        if let End::Follower(follower) = self.end()
            && line != Call::START
            && follower.reader.calls() - number <= HISTORY as u64
        {
            let past = &mut follower.trail.calls[number as usize % HISTORY];
            (past.returned, past.result) = (1, result);
        }
        if let Some(ticket) = ticket {
            self.await_ticket(ticket as u32);
        }
        canonical::translate_result(result, Arch::CANONICAL, Arch::NATIVE)
    }

    #[inline]
    pub(super) fn replay_outputs(&mut self, call: &Call, result: i64) -> i64 {
        if call.spec.written == 0 {
            return result;
        }
        let (mut replay, mut fault) = (Replay::default(), None);
        let is_output = |head: Head| !matches!(head.tag(), Tag::End | Tag::Note | Tag::Signal | Tag::Fault);
        while let Some(frame) = self.take_if(is_output) {
            match replay.apply(&ProgramMemory, call, frame) {
                Ok(()) => {}
                Err(ReplayError::Fault) => fault = Some(frame.head.argument()),
                Err(ReplayError::Malformed) => corrupt(),
            }
        }
        match (fault, self.take_if(|head| head.tag() == Tag::Fault).is_some()) {
            (None, false) => replay.result(Arch::NATIVE, result),
            (Some(_), true) => sys::error(EFAULT),
            (own, _) => self.diverge_on_buffer(own),
        }
    }

    /// One of the two could not write a buffer that the other could.
    #[cold]
    fn diverge_on_buffer(&mut self, own_fault: Option<usize>) -> ! {
        let slot = self.call_number as usize % HISTORY;
        if let End::Follower(Follower { trail, .. }) = self.end() {
            let fault = Frame::new(Head::new(Tag::Fault, own_fault.unwrap_or(0), 0, 0), &[]);
            let (leaders, own) = if own_fault.is_some() { (Frame::END, fault) } else { (fault, Frame::END) };
            testify(&mut trail.mismatch, trail.calls[slot].record.as_bytes(), leaders, own);
        }
        control::tell(Request::Diverged { is_corrupt: false }, self.pages.id);
        control::await_end()
    }
}
