//! Puts the parts together: polls them for events, and routes each request of a shim to the part that serves it.
//!
//! A shim may be hijacked, so a request that makes no sense gets no reply.

use std::collections::BTreeMap;
use std::fs::File;
use std::future::poll_fn;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use mvx_abi::control::{BUILD, Policy, Settings};
use mvx_abi::request::Request;
use mvx_ring::own_bytes::MARK_SIZE;
use mvx_ring::pages::Phase;
use nix::errno::Errno;

use super::injection::{self, Injections, Pending};
use super::lifecycle::Lifecycle;
use super::local::LocalVariant;
use super::mappings::Mappings;
use super::{Message, SandboxEvent, VariantEvent, proc_files, shim_image};
use crate::broker::destinations::{self, Destinations};
use crate::broker::{Gate, PendingSends};
use crate::model::{Doing, Error, ErrorKind, FIRST_LOG, ProgramRules, Roster, Start, VariantId, variant_name};
use crate::os::spawn::{CommandLine, Setup};
use crate::os::tracee::Tracee;
use crate::os::{children, proc, signal};
use crate::sandbox::{Missing, SandboxSpec};
use crate::stream::{Logs, Member, ProcessState};

const STALE_SHIM: &str = "a sysroot's shim is from another version of mvx; build it again with `tests/lab/sysroot`";

pub struct VariantSet {
    pub logs: Logs,
    pub locals: BTreeMap<VariantId, LocalVariant>,
    pub lifecycle: Lifecycle,
    pub gate: Gate,
    pub pending_sends: PendingSends,
    pub destinations: Destinations,
    pub mappings: Mappings,
    pub settings: Settings,
    injections: Injections,
    shim: Rc<File>,
}

impl VariantSet {
    pub fn new(settings: Settings, roster: Roster) -> io::Result<Self> {
        let (shim, mut logs) = (shim_image::sealed(shim_image::SHIM)?, Logs::new(roster));
        logs.open(FIRST_LOG, 0, false)?;
        let (lifecycle, (locals, gate, pending_sends, destinations, mappings)) =
            (Lifecycle::new()?, Default::default());
        Ok(Self {
            logs,
            locals,
            lifecycle,
            gate,
            pending_sends,
            destinations,
            mappings,
            settings,
            injections: Injections::default(),
            shim: Rc::new(shim),
        })
    }

    /// Prepares a local variant for `launch`, and returns the protections that it will lack.
    pub fn prepare(&mut self, spec: &SandboxSpec<'_>) -> Result<Vec<Missing>, Error> {
        let is_strict = self.settings.policy == Policy::Strict as u32;
        let local = LocalVariant::new(spec, is_strict, self.shim.clone()).doing("prepare a variant's sandbox")?;
        if let Some(lack) = local.sandbox.essential_lack().filter(|_| is_strict) {
            let name = variant_name(spec.variant.0);
            let problem =
                format!("the strict policy needs every protection, and {name} lacks {lack}; see `mvx doctor`");
            return Err(Error::new(ErrorKind::Unmonitorable, problem));
        }
        self.mappings.files.pages.extend(local.sandbox.may_lead.then(|| local.page.clone()));
        Ok(self.locals.entry(spec.variant).or_insert(local).sandbox.missing.clone())
    }

    /// Starts a variant's first process, and returns its pid.
    pub fn launch(
        &mut self,
        variant: VariantId,
        (line, rules): (CommandLine, Rc<ProgramRules>),
        setup: Setup<'_>,
    ) -> io::Result<u32> {
        let (local, log) =
            self.locals.get_mut(&variant).zip(self.logs.get_mut(FIRST_LOG)).ok_or(io::ErrorKind::InvalidInput)?;
        (log[variant].program, log[variant].rules) = (Some(local.first_program.clone()), rules);
        log.status(variant).set(Phase::Loading);
        let (pid, listener) = local.spawn(line, setup, &mut log[variant])?;
        self.gate.add_variant(variant, local.sandbox.clone(), listener);
        self.lifecycle.adopt(FIRST_LOG, log, variant, pid).map(|()| pid)
    }

    /// Stops a follower's processes, and lets the leader go on without its agreement.
    pub fn suspend(&mut self, variant: VariantId) {
        self.logs.freeze(variant);
        self.logs.set_dropped(variant);
        self.lifecycle.lost_tickets.remove(&variant);
        self.mappings.drop_follower(variant);
    }

    /// Cleans up after the leader's dead processes.
    pub fn tidy(&mut self) {
        self.lifecycle.kill_idle_followers(&mut self.logs, self.settings.parallel_threads != 0);
        self.lifecycle.skip_lost_turns(&self.locals);
    }

    /// Kills every process and waits until they are gone, so that none acts after the outcome is reported.
    pub async fn shut_down(&mut self) {
        self.logs.kill_all();
        let wait = async {
            while self.logs.values().flat_map(|log| &log.members).any(|member| member.process().is_some())
                && let Some(exit) = poll_fn(|context| self.lifecycle.poll_exit(context)).await
            {
                self.lifecycle.note_exit(&mut self.logs, &self.locals[&exit.variant], exit);
            }
        };
        // A process that is stuck in the kernel runs no more of the program either.
        let _ = tokio::time::timeout(Duration::from_secs(5), wait).await;
        children::reap();
    }

    /// Cancel-safe.
    pub async fn next(&mut self) -> VariantEvent {
        poll_fn(|context| self.poll_next(context)).await
    }

    fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<VariantEvent> {
        loop {
            let messages = self.mappings.take_messages();
            if !messages.is_empty() {
                return Poll::Ready(VariantEvent::AboutFiles(messages));
            }
            while let Some(pending) = self.injections.poll(context) {
                self.inject(&pending);
            }
            self.pending_sends.poll(context, self.logs.is_empty());
            let stopped = self.gate.poll(&self.logs, context);
            self.lifecycle.events.extend(stopped.into_iter().map(VariantEvent::Unauthorized));
            if let Some(event) = self.lifecycle.events.pop_front() {
                if let VariantEvent::Gone(log, variant, _) = event {
                    self.mappings.files.forget((log, variant));
                    self.injections.forget(log, variant);
                }
                return Poll::Ready(event);
            }
            if let Poll::Ready(Some(exit)) = self.lifecycle.poll_exit(context) {
                // What a process has sent comes before its exit.
                Vec::from_iter(self.logs.roster().all()).into_iter().for_each(|it| self.serve_queued_requests(it));
                self.lifecycle.note_exit(&mut self.logs, &self.locals[&exit.variant], exit);
                continue;
            }
            let poll = |variant| match self.locals.get_mut(&variant)?.socket.poll_next(context) {
                Poll::Ready(message) => Some((variant, message)),
                Poll::Pending => None,
            };
            let Some((variant, message)) = self.logs.roster().all().find_map(poll) else { return Poll::Pending };
            self.serve(variant, message);
        }
    }

    /// For a process that is stopped after its exec.
    fn inject(&mut self, &Pending { ref tracee, process, variant, descriptors, .. }: &Pending) {
        // What the last program has sent must not pass for a request of the new one.
        self.serve_requests(variant, self.locals[&variant].socket.backlog());
        let member = self.logs.member_mut(process, variant).ok_or(io::ErrorKind::NotFound.into());
        if let Err(error) =
            member.and_then(|member| injection::inject(tracee, descriptors, self.locals[&variant].target()?, member))
        {
            signal::kill(tracee.pid, libc::SIGKILL);
            self.lifecycle.events.push_back(VariantEvent::Warning(format!(
                "a process was killed at its exec, since the shim could not be put into it: {error}"
            )));
        }
    }

    /// Serves all that a variant has sent so far. Bounded, so that a flood cannot hold other events up.
    fn serve_queued_requests(&mut self, variant: VariantId) {
        self.serve_requests(variant, 1024);
    }

    fn serve_requests(&mut self, variant: VariantId, most: u64) {
        for _ in 0..most {
            let Some(message) = self.locals.get(&variant).and_then(|local| local.socket.try_next()) else { break };
            self.serve(variant, message);
        }
    }

    fn serve(&mut self, variant: VariantId, mut message: Message) {
        let (log, leads) = (message.log, variant == self.logs.roster().leader());
        if !leads && matches!(message.request, Request::Diverged { .. }) {
            // A new leader sends `HandoverDone` before the call in dispute, and the policy must see them in that order.
            self.serve_queued_requests(self.logs.roster().leader());
        }
        if leads && matches!(message.request, Request::MapFile { .. }) {
            // A copy that every follower has unmapped must not be used again: an outsider may have changed the file.
            Vec::from_iter(self.logs.roster().local_followers())
                .into_iter()
                .for_each(|it| self.serve_queued_requests(it));
        }
        let sandbox = |event| VariantEvent::Sandbox(variant, event);
        let approval = |call, withdraws| sandbox(SandboxEvent::Approval { log, call: bytemuck::cast(call), withdraws });
        let event = match message.request {
            _ if message.lacks_descriptors => failure(variant, "mvx has run out of descriptors; raise `ulimit -n`"),
            _ if message.has_descriptors() && !self.may_ask(variant, &message) => return,
            Request::OpenLog { is_thread: true }
                if self.logs.member(log, variant).is_some_and(Member::awaits_privileged_exec) =>
            {
                return message.replier().map_or((), |replier| replier.refuse(Errno::EAGAIN));
            }
            Request::Approve { call } if !leads => approval(call, false),
            Request::WithdrawApproval { call } if !leads => approval(call, true),
            Request::Faulted { signal } if !leads => sandbox(SandboxEvent::Faulted { log, signal: signal.into() }),
            Request::Diverged { is_corrupt: false } if !leads => VariantEvent::Mismatch(log, variant),
            Request::Diverged { is_corrupt: true } if !leads => VariantEvent::Corrupt(log, variant),
            Request::CodeMisplaced => sandbox(SandboxEvent::Lacks(Missing::DisjointCode)),
            Request::Unconfined => sandbox(SandboxEvent::Lacks(Missing::ProgramsSandbox)),
            Request::Doorbell => VariantEvent::Doorbell(log),
            Request::Warning => VariantEvent::Warning(String::from_utf8_lossy(&message.text).into()),
            Request::Failure => failure(variant, &String::from_utf8_lossy(&message.text)),
            Request::Hello { build } if build != BUILD => failure(variant, STALE_SHIM),
            Request::Resign
            | Request::DeclineHandover { .. }
            | Request::Rejoin
            | Request::HandoverDone
            | Request::ForwardSignal { .. } => VariantEvent::HandOver(variant, message),
            Request::OpenLog { .. } | Request::InspectExec { .. } if leads => VariantEvent::FromLeader(message),
            Request::MappedShared | Request::SharedCode if leads => VariantEvent::FromLeader(message),
            Request::Refused { .. } | Request::Relaxed { .. } | Request::ChannelLeaves { .. } if leads => {
                VariantEvent::FromLeader(message)
            }
            _ => return self.answer(variant, leads, &mut message).unwrap_or(()),
        };
        self.lifecycle.events.push_back(event);
    }

    /// The processes of a variant share its socket, though they may belong to different users. So one may ask only about
    /// its own log.
    fn may_ask(&self, variant: VariantId, message: &Message) -> bool {
        matches!(message.request, Request::ProcessStarted { .. })
            || self.logs.pid(message.log.max(FIRST_LOG), variant) == Some(message.sender)
    }

    /// Serves the requests that need no supervisor.
    fn answer(&mut self, variant: VariantId, leads: bool, message: &mut Message) -> Option<()> {
        let Self { logs, lifecycle, .. } = self;
        let (id, local) = (message.log, self.locals.get_mut(&variant)?);
        match message.request {
            Request::Hello { .. } => self.greet(variant, leads, message)?,
            Request::ProcessStarted { secret } => {
                let is_awaited =
                    |member: &Member| matches!(member.state, ProcessState::Forking(_)) && member.secret == secret;
                let inherited =
                    logs.member(logs.get(&id)?.parent, variant).and_then(|parent| parent.secure_vector.clone());
                let log = logs.get_mut(id).filter(|log| is_awaited(&log[variant]))?;
                log[variant].secure_vector = inherited;
                let replier = message.replier()?;
                match lifecycle.adopt(id, log, variant, message.sender).doing("watch a new process") {
                    Ok(()) => replier.answer(0, &[], &[]),
                    Err(error) => lifecycle.events.push_back(VariantEvent::Failed(variant, error)),
                }
            }
            Request::ThreadExited if logs.process_of(id) != id => lifecycle.set_gone(logs, id, variant, None),
            Request::OpenProcFile { kind } => proc_files::open_own(message, logs.member(id, variant)?, kind)?,
            Request::OpenFdDirectory => proc_files::open_descriptors(message, logs.member(id, variant)?)?,
            // Only while the process is starting.
            Request::OpenMem if logs.get(&id)?.status(variant).phase() == Phase::Loading => {
                proc_files::open_memory(message, logs.member(id, variant)?)?
            }
            Request::Inject { tid, descriptors } if logs.member(id, variant)?.rules.start != Start::Preloaded => {
                let replier = message.replier()?;
                match Tracee::seize(message.sender, proc::thread_of(message.sender, tid)?) {
                    Ok(tracee) => {
                        self.injections.add(Pending {
                            tracee,
                            process: logs.process_of(id),
                            variant,
                            descriptors,
                            cancellation: None,
                        });
                        replier.finish(Ok(0));
                    }
                    Err(error) => {
                        let text = format!(
                            "cannot monitor a program that ignores LD_PRELOAD, since ptrace of the process that execs it fails: {}",
                            error.desc()
                        );
                        lifecycle.events.push_back(VariantEvent::Warning(text));
                        replier.refuse(Errno::EACCES);
                    }
                }
            }
            Request::CancelInjection => self.injections.cancel(message.sender, message.replier()?),
            Request::FinishSend { length } if leads => {
                let (replier, socket) = (message.replier()?, message.attachment().ok_or(Errno::EMFILE));
                let bytes = logs.get(&id).and_then(|log| log.page.pending_send.get(..length as usize));
                let add = |socket| self.pending_sends.add(socket, bytes.ok_or(Errno::EINVAL)?, &local.page);
                replier.finish(socket.and_then(add).map(u32::from));
            }
            Request::RetrySend { then } if leads => {
                let (replier, socket) = (message.replier()?, message.attachment().ok_or(Errno::EMFILE));
                replier.finish(socket.and_then(|socket| self.pending_sends.retry(socket, then)).map(u32::from));
            }
            Request::ExamineFile { pid } if leads => proc_files::examine(message, pid, None)?,
            Request::RefreshFile { file } if leads => proc_files::examine(message, 0, Some(file))?,
            Request::TargetOf { streams } if leads => {
                let (replier, file, rules) = (message.replier()?, message.attachment(), logs.rules(id));
                let judge = |file: OwnedFd| {
                    self.destinations.judge(file.as_fd(), (message.sender, streams), &message.text, &rules).ok()
                };
                let target = file.and_then(judge);
                target
                    .map_or_else(|| replier.refuse(Errno::EBADF), |it| replier.answer(0, bytemuck::bytes_of(&it), &[]));
            }
            Request::Peek { skipped } if leads => {
                let (replier, file) = (message.replier()?, message.attachment()?);
                replier.answer(
                    0,
                    &destinations::peek(file.as_fd(), skipped as usize, MARK_SIZE).unwrap_or_default(),
                    &[],
                );
            }
            Request::PathOf if leads => proc_files::send_path(message)?,
            Request::JoinLog { id: child } if !leads => {
                let parent = logs.process_of(id);
                let member = logs.member(id, variant)?;
                let is_privileged = member.started_with.as_ref().is_some_and(|rules| rules.start == Start::Privileged);
                let may_be_thread = !member.awaits_privileged_exec()
                    && (!is_privileged || logs.is_for_privileged_program(child, variant));
                let log =
                    logs.get_mut(child).filter(|log| log.parent == id && (log.process.is_none() || may_be_thread))?;
                log.process.is_none().then(|| self.mappings.files.inherit((parent, variant), (child, variant)));
                lifecycle.expect_child(child, log, variant, message.replier()?);
            }
            Request::GetProgram { through_loader } if !leads => {
                local.send_program(logs.member(id, variant)?, &message.replier()?, through_loader)
            }

            Request::CodePlaced if !leads => self.gate.allow_moving(logs.process_of(id), variant, false),
            _ => self.mappings.serve(logs, variant, message),
        }
        Some(())
    }

    /// Sends a shim that has started in a new program its settings, its variant's page and its log.
    fn greet(&mut self, variant: VariantId, leads: bool, message: &mut Message) -> Option<()> {
        let (id, local) = (message.log.max(FIRST_LOG), &self.locals[&variant]);
        let (process, number) = (self.logs.process_of(id), self.logs.roster().number(variant));
        let member = self.logs.member_mut(id, variant).filter(|member| member.pid() == Some(message.sender))?;
        self.mappings.files.unmap_all((process, variant));
        let settings = Settings {
            variant: number as u32,
            same_stack: member.program.as_ref().is_some_and(|program| program.needs_same_stack).into(),
            is_emulated: member.program.as_ref().is_some_and(|program| program.sysroot.is_some()).into(),
            core_pid: std::process::id(),
            bare_parent: if process == FIRST_LOG { self.settings.bare_parent } else { 1 },
            ..member.rules.settings(local.sandbox.settings(self.settings))
        };
        // So that it says nothing of an earlier program.
        member.started_with.take_if(|_| member.rules.start == Start::Preloaded);
        let rules = member.rules.clone();
        self.logs.get_mut(process).filter(|_| leads).into_iter().for_each(|log| log.rules = rules.clone());
        let log = self.logs.get(&id)?;
        let files =
            local.page.open(true).and_then(|page| Ok([page.into()].into_iter().chain(log.files(variant)?).collect()));
        message.replier()?.answer_with(id, bytemuck::bytes_of(&settings), files);
        self.lifecycle.end_other_threads(&mut self.logs, id, variant);
        if leads {
            self.lifecycle.events.push_back(VariantEvent::Loaded(id));
        } else {
            self.gate.allow_moving(process, variant, true);
        }
        Some(())
    }
}

fn failure(variant: VariantId, text: &str) -> VariantEvent {
    VariantEvent::Failed(variant, Error::new(ErrorKind::System, text))
}
