//! One log, and the process of each variant that belongs to it.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::fd::BorrowedFd;
use std::rc::Rc;

use mvx_ring::pages::{CursorPage, LogPage, Status};
use serde::{Deserialize, Serialize};

use crate::os::children::Child;
use crate::os::shared::Shared;
use crate::os::tether::Tether;
use crate::program::Program;
use crate::wire::Task;

pub type LogId = u32;
pub const FIRST_LOG: LogId = 1;

/// The end of a follower's process that the variants had not agreed on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Mishap {
    /// With its status, if the core is its parent.
    Died(Option<i32>),
    /// Before its shim ran, with what its loader said.
    CannotLoad(String),
}

pub enum Life {
    /// Not started yet, or on another host.
    Expected,
    /// Its parent has asked for the log, and is about to fork.
    Unborn(#[expect(dead_code, reason = "watches the lifeline")] Task),
    Running(Running),
    /// Has been killed, as its leader is gone.
    Ending(Running),
    Gone(Option<Mishap>),
}

pub struct Running {
    pub child: Child,
    pub _tether: Option<Tether>,
    pub _watch: Task,
}

/// One variant's part in a log.
pub struct Member {
    pub life: Life,
    /// Its variant has been dropped, so its process counts for nothing while it ends.
    pub is_dropped: bool,
    /// None for the leader.
    pub cursor: Option<Rc<Shared<CursorPage>>>,
    /// What it runs, or is about to exec.
    pub program: Option<Rc<Program>>,
    /// Its copies of shared files, which last as long as any process that could have them mapped.
    pub copies: HashMap<[u64; 2], Rc<File>>,
}

pub struct Log {
    pub page: Rc<Shared<LogPage>>,
    /// By the variant's place in the site.
    pub members: Vec<Member>,
    pub parent: LogId,
    /// For a parallel thread, the log of its process.
    pub process: Option<LogId>,
    /// The leader's process, for reports.
    pub pid: u32,
    /// After a hand-over, the id by which the program knows that process.
    pub known_pid: Option<u32>,
    /// The cursor of `mvx trace`, which reads the log as a follower would, and is no member.
    pub tracer: Option<Rc<Shared<CursorPage>>>,
}

impl Log {
    pub fn new(leads: impl Iterator<Item = bool>, parent: LogId, process: Option<LogId>) -> io::Result<Self> {
        let member = |leads: bool| {
            let cursor = (!leads).then(Shared::cursor).transpose()?.map(Rc::new);
            Ok(Member { life: Life::Expected, is_dropped: false, cursor, program: None, copies: HashMap::new() })
        };
        Ok(Self {
            page: Rc::new(Shared::log()?),
            members: leads.map(member).collect::<io::Result<_>>()?,
            parent,
            process,
            pid: 0,
            known_pid: None,
            tracer: None,
        })
    }

    /// The log, and every cursor for the leader or its own for a follower. Each can write only its own.
    pub fn files(&self, place: usize) -> Vec<BorrowedFd<'_>> {
        let leads = self.members[place].cursor.is_none();
        let members = if leads { &self.members } else { &self.members[place..=place] };
        [self.page.descriptor(leads)]
            .into_iter()
            .chain(members.iter().filter_map(|member| Some(member.cursor.as_ref()?.descriptor(!leads))))
            .chain(self.tracer.iter().filter(|_| leads).map(|cursor| cursor.descriptor(false)))
            .collect()
    }

    pub fn status(&self, place: usize) -> &Status {
        self.members[place].cursor.as_ref().map_or(&self.page.status, |cursor| &cursor.status)
    }

    /// Each follower that is neither gone nor dropped, with its place.
    pub fn followers(&self) -> impl Iterator<Item = (usize, &Rc<Shared<CursorPage>>)> {
        let members = self.members.iter().enumerate().filter(|(_, member)| !member.is_gone() && !member.is_dropped);
        members.filter_map(|(place, member)| Some((place, member.cursor.as_ref()?)))
    }

    pub fn is_over(&self) -> bool {
        self.members.iter().all(Member::is_gone)
    }
}

impl Member {
    pub fn is_gone(&self) -> bool {
        matches!(self.life, Life::Gone(_))
    }

    pub fn running(&self) -> Option<&Running> {
        match &self.life {
            Life::Running(running) | Life::Ending(running) => Some(running),
            _ => None,
        }
    }

    pub fn kill(&mut self) {
        self.life = match std::mem::replace(&mut self.life, Life::Expected) {
            Life::Running(running) => Life::Ending(Running { _tether: None, ..running }),
            other => other,
        };
    }
}
