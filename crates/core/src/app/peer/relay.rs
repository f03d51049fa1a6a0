//! A peer's loop: relays the supervisor's records into the follower's logs, and the follower's progress back.

use std::collections::HashSet;
use std::collections::hash_map::{Entry, HashMap};
use std::mem::offset_of;
use std::rc::Rc;
use std::sync::atomic::Ordering::Release;

use bytes::Bytes;
use mvx_abi::control::CallHistory;
use mvx_compact::{Backlog, Copies, Malformed};

use mvx_ring::pages::CursorPage;

use super::busy_poll::BusyPoll;
use super::offer::Offer;
use crate::model::{Doing, FIRST_LOG, LogId, VariantId};
use crate::os::clock::{Clock, Tick};
use crate::os::proc;
use crate::os::shared::{LogWriter, Shared, Waker};
use crate::program::start;
use crate::remote::wire::{FromPeer, Inbox, Launch, Outbox, ToPeer};
use crate::stream::ProcessState;
use crate::variants::{SandboxEvent, VariantEvent, VariantSet};

const SILENT: &str = "the leader's host has gone silent";

/// This host's copy of a log.
struct Replica {
    writer: LogWriter,
    cursor: Rc<Shared<CursorPage>>,
    backlog: Backlog,
    /// Set, to its last ticket, once the leader is gone. The log closes when the backlog is empty.
    closing: Option<u32>,
    /// The position, calls and phase last sent.
    sent: (u64, u64, u32),
    /// The position at the last tick, and whether the history has been sent since the follower stood there.
    stood: (u64, bool),
    /// The count of calls in the last answer that was sent.
    answered: u64,
}

impl Replica {
    /// The follower's position, calls and phase.
    fn progress(&self) -> (u64, u64, u32) {
        (self.cursor.side.position(), self.cursor.side.calls(), self.cursor.status.phase() as u32)
    }

    /// Sends `progress`, after any answer that the follower has given before it came so far.
    fn send_progress(&mut self, log: LogId, progress: (u64, u64, u32), outbox: &Outbox<FromPeer>) {
        let (answer, (position, calls, phase)) = (&self.cursor.answer, progress);
        if std::mem::replace(&mut self.answered, answer.calls()) != self.answered {
            let spans = answer.spans().map(bytemuck::cast).collect();
            outbox.send(FromPeer::Answer { log, calls: self.answered, covered: answer.covered(), spans });
        }
        self.sent = progress;
        outbox.send(FromPeer::Progress { log, position, calls, phase });
    }

    /// The first `length` bytes of the follower's call history.
    fn history(&self, log: LogId, length: usize) -> FromPeer {
        let bytes = Bytes::copy_from_slice(&bytemuck::bytes_of(&*self.cursor.history())[..length]);
        FromPeer::CallHistory { log, bytes }
    }
}

pub struct Relay<'a> {
    variants: &'a mut VariantSet,
    follower: VariantId,
    outbox: &'a Outbox<FromPeer>,
    logs: HashMap<LogId, Replica>,
    offer: Offer,
    copies: Copies,

    polling: BusyPoll,
    /// The logs whose progress it looks at while that is on.
    polled: HashSet<LogId>,
}

fn malformed(_: Malformed) -> String {
    "the leader's host sent malformed records".into()
}

impl<'a> Relay<'a> {
    /// The follower has been started.
    pub fn new(variants: &'a mut VariantSet, outbox: &'a Outbox<FromPeer>, offer: Offer, launch: &Launch) -> Self {
        let (follower, copies) = (launch.variant, Copies::new(launch.digest_key));
        let mut relay = Self {
            variants,
            follower,
            outbox,
            logs: HashMap::new(),
            offer,
            copies,

            polling: BusyPoll::default(),
            polled: HashSet::new(),
        };
        relay.add_replica(FIRST_LOG);
        relay
    }

    fn add_replica(&mut self, id: LogId) {
        let Some(log) = self.variants.logs.get(&id) else { return };
        let Some(cursor) = log[self.follower].cursor.clone() else { return };
        if let Entry::Vacant(entry) = self.logs.entry(id) {
            let writer = LogWriter::new((log.page.clone(), cursor.clone()));
            let (backlog, closing, sent, stood, answered) = Default::default();
            entry.insert(Replica { writer, cursor, backlog, closing, sent, stood, answered });
        }
    }

    /// Relays until the supervisor hangs up.
    pub async fn run(&mut self, inbox: &mut Inbox<ToPeer>, launch: &Launch) -> Result<(), String> {
        let (mut clock, mut silent_ticks) = (Clock::new(launch.timeout), 0);
        loop {
            let tidies = self.variants.lifecycle.needs_tidying(&self.variants.logs);
            tokio::select! {
                message = inbox.recv() => match message.transpose()? {
                    Some(message) => (silent_ticks, ()) = (0, self.obey(message)?),
                    None => return Ok(()),
                },
                event = self.variants.next() => self.pass_on(event)?,
                () = tokio::task::yield_now(), if !self.polled.is_empty() => self.poll(),
                tick = clock.next(tidies, false) => match tick {
                    Tick::Watch if clock.span(silent_ticks) >= launch.silence_limit => return Err(SILENT.into()),
                    Tick::Watch => (silent_ticks, ()) = (silent_ticks + 1, self.send_status()),
                    _ => self.variants.tidy(),
                },
            }
        }
    }

    fn obey(&mut self, message: ToPeer) -> Result<(), String> {
        match message {
            ToPeer::Records { log, pieces, calls } => {
                let Some(replica) = self.logs.get_mut(&log) else {
                    // Another log may refer to its payloads.
                    return Backlog::default().expand(&pieces, calls, &mut self.copies).map(drop).map_err(malformed);
                };
                for gap in replica.backlog.expand(&pieces, calls, &mut self.copies).map_err(malformed)? {
                    self.outbox.send(FromPeer::Wanted { log, gap });
                }
                self.polling.note_work();
                if self.polling.is_on() && self.polled.insert(log) {
                    replica.writer.ask_for_nothing();
                }
                self.feed(log)?;
            }
            ToPeer::File { number, path } => self.copies.name(number, path).map_err(malformed)?,
            ToPeer::Payload { log, bytes } => {
                let Some(replica) = self.logs.get_mut(&log) else { return Ok(()) };
                replica.backlog.fill(&bytes).map_err(malformed)?;
                self.feed(log)?;
            }
            ToPeer::Open { log, parent, is_thread } => {
                self.variants.logs.open(log, parent, is_thread).doing("open a log").map_err(|it| it.to_string())?;
                self.add_replica(log);
            }
            ToPeer::Prepare { log, path, rules } => {
                let own_build = self.variants.locals.get(&self.follower).map(|local| local.first_program.clone());
                let program = path.map_or(Ok(own_build), |path| self.offer.find(&path).map(Some));
                let program = program.and_then(|own| {
                    own.iter().try_for_each(|own| start::check_follower(own, rules.start)).map(|()| own)
                });
                self.outbox.send(FromPeer::Prepared { log, refusal: program.as_ref().err().cloned() });
                if let Some(member) = self.variants.logs.member_mut(log, self.follower) {
                    (member.program, member.rules) = (program.ok().flatten(), Rc::new(rules));
                }
            }
            ToPeer::AboutFile(mut message) => {
                message.contents().map(|contents| contents.expand(&self.copies));
                let VariantSet { mappings, logs, .. } = self.variants;
                let stored = mappings.receive_from_leader(logs, self.follower, message);
                stored.doing("fill a copy of a mapped file").map_err(|error| error.to_string())?;
            }
            ToPeer::Close { log, ticket } => {
                self.logs.entry(log).and_modify(|replica| replica.closing = Some(ticket));
                self.feed(log)?;
            }
            ToPeer::Backtrace { log } => {
                let backtrace = crate::diagnosis::own_backtrace(self.variants, log, self.follower);
                self.outbox.send_later(async { FromPeer::Backtrace(backtrace.await) });
            }
            ToPeer::Excuse { log } => self.variants.logs.excuse(log, self.follower),
            ToPeer::Abandon { log, tickets } => {
                let VariantSet { logs, lifecycle, .. } = self.variants;
                lifecycle.abandon(logs, log, self.follower, tickets);
            }
            ToPeer::Heartbeat => {}
            ToPeer::Launch(_) => return Err("it asked for a second program".into()),
        }
        Ok(())
    }

    /// Writes to the log all records that have no gaps left.
    fn feed(&mut self, id: LogId) -> Result<(), String> {
        let Some(replica) = self.logs.get_mut(&id) else { return Ok(()) };
        while let Some((bytes, calls)) = replica.backlog.take() {
            if !replica.writer.write(&bytes, calls) {
                return Err("the leader sent more than the window holds".into());
            }
        }
        self.acknowledge(id);
        self.close_if_fed(id);
        self.close_if_fed(self.variants.logs.process_of(id));
        Ok(())
    }

    /// A closed log's follower may be ended, so it must first have all that is left to check, in every thread.
    fn close_if_fed(&mut self, id: LogId) {
        let Some(ticket) = self.logs.get(&id).and_then(|replica| replica.closing) else { return };
        let mut waiting = self.logs.iter().filter(|(_, replica)| !replica.backlog.is_empty());
        if !waiting.any(|(other, _)| *other == id || self.variants.logs.process_of(*other) == id) {
            self.logs.entry(id).and_modify(|replica| replica.closing = None);
            if let Some(log) = self.variants.logs.get(&id) {
                log.page.status.ticket.store(ticket, Release);
                log.page.side.close(&mut Waker);
            }
        }
    }

    /// Tells the supervisor how far the follower is, and asks the follower to ring when that next matters.
    fn acknowledge(&mut self, id: LogId) {
        let is_alive = self.variants.logs.get(&id).is_some_and(|log| log.follower(self.follower).is_some());
        let Some(replica) = self.logs.get_mut(&id).filter(|_| is_alive) else { return };
        let now = loop {
            let (position, calls, _) = replica.progress();
            if !self.polled.contains(&id) {
                replica.writer.ask_for_progress(position, calls);
            }
            let now = replica.progress();
            if (now.0, now.1) == (position, calls) {
                break now;
            }
        };
        if (now.0, now.1) != (replica.sent.0, replica.sent.1) {
            replica.send_progress(id, now, self.outbox);
        }
    }

    fn poll(&mut self) {
        let has_moved = |id: &LogId| self.logs.get(id).is_some_and(|replica| replica.progress().1 != replica.sent.1);
        if !self.polled.iter().any(has_moved) {
            self.polling.note_no_work();
        }
        let polled = Vec::from_iter(self.polled.iter().copied());
        // From now on the followers must ring again.
        self.polled.retain(|id| {
            self.polling.is_on() && self.variants.logs.get(id).is_some_and(|log| log.follower(self.follower).is_some())
        });
        polled.into_iter().for_each(|id| self.acknowledge(id));
    }

    /// Sends what the supervisor's watchdog needs: each phase, and the history of a follower that stands still.
    fn send_status(&mut self) {
        self.variants.logs.interrupt_followers();
        let is_alive = |id: &LogId| self.variants.logs.get(id).is_some_and(|log| log.follower(self.follower).is_some());
        for (id, replica) in self.logs.iter_mut().filter(|(id, _)| is_alive(id)) {
            let now @ (position, ..) = replica.progress();
            let has_changed = replica.sent != now;
            if has_changed {
                replica.send_progress(*id, now, self.outbox);
            }
            let stands = replica.stood.0 == position && !has_changed;
            if stands && !replica.stood.1 {
                self.outbox.send(replica.history(*id, offset_of!(CallHistory, disputed)));
            }
            let is_behind = self.variants.logs[id].page.side.position() > position;
            if let Some(usage) = self.variants.logs.pid(*id, self.follower).filter(|_| is_behind).and_then(proc::usage)
            {
                self.outbox.send(FromPeer::Usage { log: *id, usage });
            }
            replica.stood = (position, stands);
        }
        self.outbox.send(FromPeer::Heartbeat);
    }

    fn send_history(&mut self, id: LogId) {
        if let Some(replica) = self.logs.get_mut(&id) {
            self.outbox.send(replica.history(id, size_of::<CallHistory>()));
            replica.send_progress(id, replica.progress(), self.outbox);
        }
    }

    fn pass_on(&mut self, event: VariantEvent) -> Result<(), String> {
        match event {
            VariantEvent::Doorbell(log) => self.acknowledge(log),
            VariantEvent::Mismatch(log, _) | VariantEvent::Corrupt(log, _) => {
                self.send_history(log);
                self.outbox.send(FromPeer::Diverged { log, is_corrupt: matches!(event, VariantEvent::Corrupt(..)) });
            }
            VariantEvent::Gone(log, variant, _) => {
                if let Some(ProcessState::Gone(exit)) = self.variants.logs.get(&log).map(|log| &log[variant].state) {
                    let exit = exit.clone();
                    exit.iter().for_each(|_| self.send_history(log));
                    self.outbox.send(FromPeer::Gone { log, exit });
                }
                self.logs.remove(&log);
                self.variants.logs.remove(log);
            }
            VariantEvent::AboutFiles(all) => {
                all.into_iter().for_each(|(_, it)| self.outbox.send(FromPeer::AboutFile(it)))
            }
            VariantEvent::Warning(text) => self.outbox.send(FromPeer::Warning(text)),
            VariantEvent::Sandbox(_, event) => {
                // The supervisor judges a fault by how far the follower had come.
                if let SandboxEvent::Faulted { log, .. } = event {
                    self.acknowledge(log);
                }
                self.outbox.send(FromPeer::Sandbox(event));
            }
            VariantEvent::Failed(_, error) => return Err(error.to_string()),
            // The rest concern a leader or a vote.
            _ => {}
        }
        Ok(())
    }
}
