//! The variants on one host: starts them, serves their shims, and notices when their processes end.

mod drain;
mod dropping;
mod guard;
mod interrupts;
mod lives;
mod log;
mod proc_files;
mod requests;
mod socket;
mod succession;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::rc::{Rc, Weak};
use std::task::Poll;

use mvx_abi::control::{Policy, Settings};
use mvx_ring::pages::{Phase, VariantPage};
use rustix::fs::SealFlags;
use tokio::sync::mpsc;

use crate::error::Doing;
use crate::os::seccomp::{Confinement, Listener};
use crate::os::shared::{Shared, memory_file};
use crate::os::spawn::{self, Role, Start};
use crate::program::Program;
use crate::report::variant_name;
use crate::{Error, ErrorKind};
pub use guard::{Missing, Post};
pub use log::{FIRST_LOG, Life, Log, LogId, Mishap, Running};
pub use socket::{Line, Request};

/// The shim of this architecture, as a shared object.
pub static SHIM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/shim.so"));

/// What the owner of a site must act on. A place is a variant's position in the site.
pub enum Happening {
    /// What only the supervisor can act on: a leader's requests, and news from the guards.
    FromLeader(Request),
    /// A leader's shim has started in a new program.
    Loaded(LogId),
    Doorbell(LogId),
    Diverged {
        log: LogId,
        place: usize,
        corrupt: bool,
    },
    /// With its status, if the core is its parent.
    Gone {
        log: LogId,
        place: usize,
        status: Option<i32>,
    },
    HandOver {
        place: usize,
        request: Request,
    },
    /// The gate has stopped a call.
    Unauthorized {
        log: LogId,
        place: usize,
        number: u32,
    },
    Warning(String),
    Failure {
        place: usize,
        text: String,
    },
}

/// A variant that runs here.
pub struct Local {
    socket: socket::Socket,
    shims_socket: Option<OwnedFd>,
    pub page: Shared<VariantPage>,
    pub first_program: Rc<Program>,
    copies: HashMap<[u64; 2], Weak<File>>,
    /// Turns on shared memory that processes took with them when they died.
    lost_tickets: Vec<u32>,
    /// A follower's standard error, which only its loader writes to.
    errors: File,
    pub guards: guard::Guards,
    /// Until it is launched.
    confinement: Option<Confinement>,
    listener: Option<Listener>,
}

pub struct Variant {
    pub index: usize,
    /// None for a follower on another host.
    pub local: Option<Local>,
    /// The run goes on without it.
    pub is_dropped: bool,
}

pub struct Site {
    pub variants: Vec<Variant>,
    pub logs: BTreeMap<LogId, Log>,
    pub shim: File,
    pub settings: Settings,
    pub drains: drain::PendingSends,
    pub gate: guard::Gate,
    happenings: VecDeque<Happening>,
    /// Logs whose leader is gone, and whose followers have been seen with nothing left to check.
    idle_followers: Vec<(LogId, usize)>,
    ends: (mpsc::UnboundedSender<lives::End>, mpsc::UnboundedReceiver<lives::End>),
}

impl Site {
    /// Each variant is its index, and its program if it runs here.
    pub fn new(settings: Settings, variants: Vec<(usize, Option<Rc<Program>>)>) -> io::Result<Self> {
        let local = |first_program| {
            let ((socket, shims_socket), errors) = (socket::Socket::new()?, memory_file("mvx-errors")?);
            let (page, shims_socket) = (Shared::variant()?, Some(shims_socket));
            io::Result::Ok(Local {
                socket,
                shims_socket,
                page,
                first_program,
                copies: HashMap::new(),
                lost_tickets: Vec::new(),
                errors,
                guards: Default::default(),
                confinement: None,
                listener: None,
            })
        };
        let variants = variants
            .into_iter()
            .map(|(index, program)| Ok(Variant { index, local: program.map(local).transpose()?, is_dropped: false }));
        let mut shim = memory_file("libmvx_preload.so")?;
        shim.write_all(SHIM)?;
        rustix::fs::fcntl_add_seals(&shim, SealFlags::WRITE | SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
        let mut site = Self {
            variants: variants.collect::<io::Result<_>>()?,
            logs: BTreeMap::new(),
            shim,
            settings,
            drains: Default::default(),
            gate: Default::default(),
            happenings: VecDeque::new(),
            idle_followers: Vec::new(),
            ends: mpsc::unbounded_channel(),
        };
        site.open_log(FIRST_LOG, 0, false)?;
        Ok(site)
    }

    pub fn open_log(&mut self, id: LogId, parent: LogId, is_thread: bool) -> io::Result<&mut Log> {
        let process = self.logs.get(&parent).filter(|_| is_thread).map(|log| log.process.unwrap_or(parent));
        let mut log = Log::new(self.variants.iter().map(|variant| variant.index == 0), parent, process)?;
        log.pid = process.and_then(|process| self.logs.get(&process)).map_or(0, |process| process.pid);
        log.leave_out_dropped(&self.variants);
        Ok(self.logs.entry(id).or_insert(log))
    }

    /// The log of the process that `id` belongs to.
    pub fn process_of(&self, id: LogId) -> LogId {
        self.logs.get(&id).and_then(|log| log.process).unwrap_or(id)
    }

    /// Chooses the guards of the variant at `place`, which `launch` then applies. Returns what it will lack.
    pub fn guard(&mut self, place: usize, post: &Post<'_>) -> Result<Vec<Missing>, Error> {
        let is_strict = self.settings.policy == Policy::Strict as u32;
        let (mut guards, confinement) = guard::Guards::plan(post, is_strict).doing("prepare a variant's guards")?;
        guards.missing.extend(post.has_fixed_twin.then_some(Missing::MovableProgram));
        if let Some(lack) = guards.essential_lack().filter(|_| is_strict) {
            let (variant, lack) = (variant_name(post.index), lack.text());
            let problem =
                format!("the strict policy needs every protection, and {variant} lacks {lack}; see `mvx doctor`");
            return Err(Error::new(ErrorKind::Unmonitorable, problem));
        }
        let missing = guards.missing.clone();
        if let Some(local) = &mut self.variants[place].local {
            (local.guards, local.confinement) = (guards, Some(confinement));
        }
        Ok(missing)
    }

    /// Starts a variant's first process.
    pub fn launch(
        &mut self,
        place: usize,
        (path, arguments, environment): (&std::path::Path, &[std::ffi::OsString], &[std::ffi::OsString]),
        role: Role<'_>,
    ) -> io::Result<u32> {
        let local = self.variants[place].local.as_mut().ok_or(io::ErrorKind::InvalidInput)?;
        let control = local.shims_socket.take().ok_or(io::ErrorKind::InvalidInput)?;
        let log = self.logs.get_mut(&FIRST_LOG).ok_or(io::ErrorKind::InvalidInput)?;
        log.members[place].program = Some(local.first_program.clone());
        log.status(place).set(Phase::Loading);
        let program = &local.first_program;
        let shim = program.sysroot.as_ref().map_or(&self.shim, |sysroot| &sysroot.shim);
        let confinement = local.confinement.take().ok_or(io::ErrorKind::InvalidInput)?;
        let (launcher, arena) = (program.launcher(false), local.guards.arena);
        let start = Start {
            program,
            launcher,
            path,
            arguments,
            environment,
            shim,
            control,
            errors: &local.errors,
            arena,
            confinement,
        };
        let pid;
        (pid, local.listener) = spawn::spawn(start, role)?;
        self.adopt(FIRST_LOG, place, pid)?;
        Ok(pid)
    }

    /// Cancel-safe.
    pub async fn next(&mut self) -> Happening {
        std::future::poll_fn(|context| {
            loop {
                self.advance_drains(context);
                self.advance_gate(context);
                if let Some(happening) = self.happenings.pop_front() {
                    return Poll::Ready(happening);
                }
                let mut sockets = self
                    .variants
                    .iter_mut()
                    .enumerate()
                    .filter_map(|(place, variant)| Some((place, variant.local.as_mut()?)));
                if let Poll::Ready(Some(end)) = self.ends.1.poll_recv(context) {
                    self.serve_waiting_requests();
                    self.note_end(end);
                } else if let Some((place, request)) =
                    sockets.find_map(|(place, local)| match local.socket.poll_next(context) {
                        Poll::Ready(request) => Some((place, request)),
                        Poll::Pending => None,
                    })
                {
                    self.serve(place, request);
                } else {
                    return Poll::Pending;
                }
            }
        })
        .await
    }

    /// A process's last words come before the news of its end. Bounded, so that a flood cannot hide that news.
    fn serve_waiting_requests(&mut self) {
        for place in 0..self.variants.len() {
            for _ in 0..1024 {
                let Some(request) = self.variants[place].local.as_ref().and_then(|local| local.socket.try_next())
                else {
                    break;
                };
                self.serve(place, request);
            }
        }
    }
}
