//! A peer's relaying: the supervisor's records into the follower's logs, and the follower's progress back.

use std::collections::HashMap;
use std::mem::offset_of;
use std::rc::Rc;
use std::sync::atomic::Ordering::Release;

use bytes::Bytes;
use mvx_abi::control::CallHistory;
use mvx_compact::{Backlog, Copies, Malformed};
use mvx_link::Receiver;
use mvx_ring::Urgency;
use mvx_ring::pages::{CursorPage, LOG_CAPACITY};

use super::offer::Offer;
use crate::os::shared::Feed;
use crate::site::{FIRST_LOG, Happening, Life, LogId, Site};
use crate::supervisor::clock::{Clock, Tick};
use crate::wire::{FromPeer, GuardNews, Launch, Outbox, ToPeer};

/// A log as this host has it.
struct Relayed {
    feed: Feed,
    backlog: Backlog,
    /// Set, to its last ticket, once the leader is gone. The log closes when the backlog is empty.
    closing: Option<u32>,
    /// The position, calls and phase last sent.
    told: (u64, u64, u32),
    /// The position at the last tick, and whether the trail has been sent since the follower stood there.
    stood: (u64, bool),
}

/// A follower's position, calls and phase, as `FromPeer::Progress` carries them.
fn progress(cursor: &CursorPage) -> (u64, u64, u32) {
    (cursor.side.position(), cursor.side.calls(), cursor.status.phase() as u32)
}

pub(super) struct Relay<'a> {
    site: &'a mut Site,
    outbox: &'a Outbox<FromPeer>,
    logs: HashMap<LogId, Relayed>,
    offer: Offer,
    copies: Copies,
    /// A backtrace is costly, so a run gets only one.
    has_unwound: bool,
}

fn malformed(_: Malformed) -> String {
    "the leader's host sent malformed records".into()
}

impl<'a> Relay<'a> {
    /// Takes on a site whose follower has been started.
    pub(super) fn new(site: &'a mut Site, outbox: &'a Outbox<FromPeer>, offer: Offer, launch: &Launch) -> Self {
        let copies = Copies::new(launch.digest_key);
        let mut relay = Self { site, outbox, logs: HashMap::new(), offer, copies, has_unwound: false };
        relay.relay(FIRST_LOG);
        relay
    }

    fn relay(&mut self, id: LogId) {
        if let Some((log, cursor)) = self.site.logs.get(&id).and_then(|log| Some((log, log.members[0].cursor.clone()?)))
        {
            self.logs.entry(id).or_insert_with(|| Relayed {
                feed: Feed::feed(log.page.clone(), cursor),
                backlog: Backlog::default(),
                closing: None,
                told: (0, 0, 0),
                stood: (0, false),
            });
        }
    }

    /// Relays until the supervisor hangs up.
    pub(super) async fn run(&mut self, receiver: &mut Receiver, launch: &Launch) -> Result<(), String> {
        let (mut clock, mut silent_ticks) = (Clock::new(launch.timeout), 0);
        loop {
            let tidies = self.site.needs_tidying();
            tokio::select! {
                message = receiver.recv() => match message.map_err(|error| error.to_string())? {
                    Some(message) => (silent_ticks, ()) = (0, self.obey(message)?),
                    None => return Ok(()),
                },
                happening = self.site.next() => self.pass_on(happening)?,
                tick = clock.next(tidies, false) => match tick {
                    Tick::Watch if clock.span(silent_ticks) >= launch.patience => return Err("the leader's host has gone silent".into()),
                    Tick::Watch => (silent_ticks, ()) = (silent_ticks + 1, self.send_news()),
                    _ => self.site.tidy(),
                },
            }
        }
    }

    fn obey(&mut self, message: ToPeer) -> Result<(), String> {
        match message {
            ToPeer::Records { log, pieces, calls } => {
                if let Some(relayed) = self.logs.get_mut(&log) {
                    for gap in relayed.backlog.expand(&pieces, calls, &self.copies).map_err(malformed)? {
                        self.outbox.send(FromPeer::Wanted { log, gap });
                    }
                    self.feed(log)?;
                }
            }
            ToPeer::File { number, path } => self.copies.name(number, path).map_err(malformed)?,
            ToPeer::Payload { log, bytes } => {
                if let Some(relayed) = self.logs.get_mut(&log) {
                    relayed.backlog.fill(&bytes).map_err(malformed)?;
                    self.feed(log)?;
                }
            }
            ToPeer::Open { log, parent, is_thread } => {
                self.site.open_log(log, parent, is_thread).map_err(|error| format!("cannot open a log: {error}"))?;
                self.relay(log);
            }
            ToPeer::Prepare { log, path } => {
                let own_build = self.site.variants[0].local.as_ref().map(|local| local.first_program.clone());
                let program =
                    path.map_or(Ok(own_build), |path| self.offer.find(&path).map(|program| Some(Rc::new(program))));
                self.outbox.send(FromPeer::Prepared { log, refusal: program.as_ref().err().cloned() });
                let process = self.site.process_of(log);
                self.site.logs.entry(process).and_modify(|log| log.members[0].program = program.ok().flatten());
            }
            ToPeer::Close { log, ticket } => {
                self.logs.entry(log).and_modify(|relayed| relayed.closing = Some(ticket));
                self.feed(log)?;
            }
            ToPeer::Backtrace { log } => {
                if !std::mem::replace(&mut self.has_unwound, true) {
                    let backtrace = crate::diagnosis::own_backtrace(self.site, log);
                    self.outbox.send_later(async { FromPeer::Backtrace(backtrace.await) });
                }
            }
            ToPeer::Heartbeat => {}
            ToPeer::Launch(_) => return Err("it asked for a second program".into()),
        }
        Ok(())
    }

    /// Hands the follower all that is whole.
    fn feed(&mut self, id: LogId) -> Result<(), String> {
        let Some(relayed) = self.logs.get_mut(&id) else { return Ok(()) };
        while let Some((bytes, calls)) = relayed.backlog.take() {
            if !relayed.feed.get().append(&bytes, calls) {
                return Err("the leader sent more than the window holds".into());
            }
            relayed.feed.get().publish(Urgency::Waiting);
        }
        self.acknowledge(id);
        self.close_if_fed(id);
        self.close_if_fed(self.site.process_of(id));
        Ok(())
    }

    /// A closed log's follower may be ended, so it must first have all that is left to check, in every thread.
    fn close_if_fed(&mut self, id: LogId) {
        let Some(ticket) = self.logs.get(&id).and_then(|relayed| relayed.closing) else { return };
        let mut waiting = self.logs.iter().filter(|(_, relayed)| !relayed.backlog.is_empty());
        if !waiting.any(|(other, _)| *other == id || self.site.process_of(*other) == id) {
            self.logs.entry(id).and_modify(|relayed| relayed.closing = None);
            self.site.logs.entry(id).and_modify(|log| log.page.status.ticket.store(ticket, Release));
            self.site.close(id);
        }
    }

    /// Tells the supervisor how far the follower is, and asks the follower to ring when that next matters.
    fn acknowledge(&mut self, id: LogId) {
        let Some((relayed, (_, cursor))) =
            self.logs.get_mut(&id).zip(self.site.logs.get(&id).and_then(|log| log.followers().next()))
        else {
            return;
        };
        loop {
            let (writer, (position, calls, _)) = (relayed.feed.get(), progress(cursor));
            // The leader waits for agreement, for room, or for all that it wrote to be acted on.
            let room = position + LOG_CAPACITY as u64 / 4;
            writer.ask_for(match writer.position() {
                end if calls < writer.calls() && end <= room => (0, writer.calls()),
                end if position < end => (end.min(room), 0),
                _ => (u64::MAX, 0),
            });
            if (position, calls) == (cursor.side.position(), cursor.side.calls()) {
                break;
            }
        }
        let now @ (position, calls, phase) = progress(cursor);
        if (position, calls) != (relayed.told.0, relayed.told.1) {
            relayed.told = now;
            self.outbox.send(FromPeer::Progress { log: id, position, calls, phase });
        }
    }

    /// What the supervisor's watchdog needs: each phase, and the trail of a follower that stands still.
    fn send_news(&mut self) {
        self.site.interrupt_followers();
        for (id, relayed) in &mut self.logs {
            let Some((_, cursor)) = self.site.logs.get(id).and_then(|log| log.followers().next()) else { continue };
            let now @ (position, calls, phase) = progress(cursor);
            let has_changed = std::mem::replace(&mut relayed.told, now) != now;
            if has_changed {
                self.outbox.send(FromPeer::Progress { log: *id, position, calls, phase });
            }
            let stands = relayed.stood.0 == position && !has_changed;
            if stands && !relayed.stood.1 {
                let bytes =
                    Bytes::copy_from_slice(&bytemuck::bytes_of(&*cursor.trail())[..offset_of!(CallHistory, disputed)]);
                self.outbox.send(FromPeer::CallHistory { log: *id, bytes });
            }
            relayed.stood = (position, stands);
        }
        self.outbox.send(FromPeer::Heartbeat);
    }

    fn send_trail(&self, id: LogId) {
        if let Some(cursor) = self.site.logs.get(&id).and_then(|log| log.members[0].cursor.as_ref()) {
            let (position, calls, phase) = progress(cursor);
            self.outbox.send(FromPeer::CallHistory {
                log: id,
                bytes: Bytes::copy_from_slice(bytemuck::bytes_of(&*cursor.trail())),
            });
            self.outbox.send(FromPeer::Progress { log: id, position, calls, phase });
        }
    }

    fn pass_on(&mut self, happening: Happening) -> Result<(), String> {
        match happening {
            Happening::Doorbell(log) => self.acknowledge(log),
            Happening::Diverged { log, corrupt, .. } => {
                self.send_trail(log);
                self.outbox.send(FromPeer::Diverged { log, corrupt });
            }
            Happening::Gone { log, .. } => {
                if let Some(Life::Gone(mishap)) = self.site.logs.get(&log).map(|log| &log.members[0].life) {
                    mishap.iter().for_each(|_| self.send_trail(log));
                    self.outbox.send(FromPeer::Gone { log, mishap: mishap.clone() });
                }
                self.logs.remove(&log);
                self.site.logs.remove(&log);
            }
            Happening::Warning(text) => self.outbox.send(FromPeer::Warning(text)),
            Happening::Failure { text, .. } => return Err(text),
            Happening::FromLeader(request) => {
                GuardNews::of(&request).into_iter().for_each(|news| self.outbox.send(FromPeer::Guard(news)))
            }
            Happening::Loaded(_) | Happening::Unauthorized { .. } | Happening::HandOver { .. } => {}
        }
        Ok(())
    }
}
