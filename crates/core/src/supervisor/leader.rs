//! Answers what only a leader asks: new logs, and whether it may exec.

mod guards;

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::rc::Rc;

use mvx_abi::request::{Inspection, Request as Ask};
use mvx_abi::table::{Call, TABLE};
use nix::errno::Errno;

use super::{Run, Stop};
use crate::job::Policy;
use crate::program::{self, Inspected, Program, Refusal};
use crate::site::{Line, LogId, Missing, Request};
use crate::wire::{GuardNews, ToPeer};

pub const PRIVILEGED: &str =
    "with an effective id that is not the real one, as for setuid, the loader would not load the shim";

/// An exec that waits until every other host has said whether it can follow.
pub struct Exec {
    line: Line,
    /// The places that have yet to answer.
    due: Vec<usize>,
    is_refused: bool,
}

/// A program for each variant of this host, and its name for other hosts unless it is the first program again.
struct Counterparts {
    local: Vec<Option<Rc<Program>>>,
    name: Option<PathBuf>,
}

pub type Execs = HashMap<LogId, Exec>;

impl Run<'_> {
    pub(super) async fn answer_leader(&mut self, mut request: Request) -> Result<(), Stop> {
        if let Some(news) = GuardNews::of(&request) {
            return self.hear_guard(request.place, news);
        }
        match request.ask {
            Ask::SharedCode if self.options.rules.policy == Policy::Strict => {
                self.warn(
                    "making data executable fails with EPERM: under same-data it has one address in all variants",
                )
                .await;
            }
            Ask::SharedCode => {
                self.note("some data was made executable, and under same-data has one address in all variants")
            }
            Ask::OpenLog { is_thread } => {
                request.line().into_iter().for_each(|line| self.open_log(request.log, is_thread, line))
            }
            Ask::InspectExec { is_privileged } => self.inspect(request, is_privileged).await,
            Ask::MappedShared => {
                let name = request
                    .attachment()
                    .map_or("a System V segment".into(), |file| program::path_of(&file).display().to_string());
                self.note(&format!("stores into the shared mapping of {name} are not checked"));
            }
            Ask::Refused { line, argument } => {
                if let Some(warning) = refusal(line as usize, argument.into()) {
                    self.warn(&warning).await;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn open_log(&mut self, parent: LogId, is_thread: bool, line: Line) {
        let id = self.next_log;
        if self.site.open_log(id, parent, is_thread).is_err() || self.books.tracer.attach(id, &mut self.site).is_err() {
            self.site.logs.remove(&id);
            return line.refuse(Errno::EAGAIN);
        }
        // An id names the holder of a turn, which has room for 30 bits.
        self.next_log = (id + 1..(1 << 29)).chain(2..).find(|next| !self.site.logs.contains_key(next)).unwrap_or(2);
        self.remotes.broadcast(|| ToPeer::Open { log: id, parent, is_thread });
        self.remotes.tap(id, &self.site);
        self.site.expect_child(id, 0, line);
    }

    async fn inspect(&mut self, mut request: Request, is_privileged: bool) {
        let Some((line, file)) = request.line().zip(request.attachment()) else { return };
        let sysroot = self.site.variants[0].local.as_ref().and_then(|local| local.first_program.sysroot.clone());
        let refusal = match program::inspect(&program::descriptor_path(&file), sysroot.as_slice()) {
            Ok(_) if !self.may_exec(&file) => {
                let warning = format!("{} is not on the exec allow-list", program::path_of(&file).display());
                self.warn(&warning).await;
                return line.refuse(Errno::EACCES);
            }
            Ok(Inspected::Script { interpreter, argument }) => {
                let words: Vec<_> = [interpreter.as_os_str()].into_iter().chain(argument.as_deref()).collect();
                return line.answer(Inspection::Script as u32, words.join("\0".as_ref()).as_bytes(), &[]);
            }
            Ok(Inspected::Program(_)) if is_privileged => Refusal::Unmonitorable(PRIVILEGED.into()),
            Ok(Inspected::Program(program)) => match self.counterparts(program).and_then(|it| self.check_placement(it))
            {
                Ok(programs) => return self.prepare_exec(request.log, programs, line),
                Err(problem) => Refusal::Unmonitorable(problem.into()),
            },
            Err(Refusal::Kernel(errno)) => return line.refuse(errno),
            Err(refusal) => refusal,
        };
        self.warn(&refusal.into_error(&program::path_of(&file)).to_string()).await;
        line.refuse(Errno::EACCES);
    }

    /// What each local variant runs where the leader execs `program`: its own build, if that is the first program again.
    fn counterparts(&self, program: Program) -> Result<Counterparts, String> {
        let firsts = self.site.variants.iter().map(|variant| Some(&variant.local.as_ref()?.first_program));
        if firsts.clone().next().flatten().is_some_and(|first| first.is(&program)) {
            return Ok(Counterparts { local: firsts.map(Option::<&_>::cloned).collect(), name: None });
        }
        let (name, program) = (program.name(), Rc::new(program));
        let counterpart = |first: &Rc<Program>| match &first.sysroot {
            _ if first.arch == program.arch => Ok(program.clone()),
            Some(sysroot) => sysroot.program(&name).map(Rc::new),
            None => Program::resolve(&name, Vec::new(), &[]).map(|(own, _)| Rc::new(own)).map_err(|it| it.to_string()),
        };
        let local = firsts.map(|first| first.map(counterpart).transpose()).collect::<Result<_, _>>()?;
        Ok(Counterparts { local, name: Some(name) })
    }

    /// The first program may always run again.
    fn may_exec(&self, file: &OwnedFd) -> bool {
        let (path, first) =
            (program::path_of(file), self.site.variants[0].local.as_ref().map(|local| &local.first_program));
        let holds = |allowed: &Vec<PathBuf>| {
            allowed.iter().chain(first.map(|first| &first.path)).any(|folder| path.starts_with(folder))
        };
        self.options.exec_allow.as_ref().is_none_or(holds)
    }

    fn check_placement(&mut self, programs: Counterparts) -> Result<Counterparts, String> {
        let leaders = programs.local.first().and_then(Option::as_ref);
        // A peer on this host runs the same file.
        let is_fixed = |own: &Option<Rc<Program>>| {
            let own = own.as_ref().or(leaders.filter(|_| self.options.followers.is_empty() && programs.name.is_some()));
            own.zip(leaders).is_some_and(|(own, leaders)| own.is_fixed_with(leaders))
        };
        if programs.local.iter().skip(1).any(is_fixed) {
            if self.options.rules.policy == Policy::Strict {
                return Err(format!("under the strict policy it lacks {}", Missing::MovableProgram.text()));
            }
            self.lack(0, Missing::MovableProgram);
        }
        Ok(programs)
    }

    fn prepare_exec(&mut self, id: LogId, Counterparts { local, name }: Counterparts, line: Line) {
        let process = self.site.process_of(id);
        let Some(log) = self.site.logs.get_mut(&process) else { return };
        log.members.iter_mut().zip(local).for_each(|(member, program)| member.program = program);
        self.remotes.broadcast(|| ToPeer::Prepare { log: id, path: name.clone() });
        let due = self.remotes.places().chain([0]).collect();
        self.execs.insert(id, Exec { line, due, is_refused: false });
        self.count_exec_answer(id, 0, true);
    }

    /// No exec waits for the answer of a follower that has been dropped.
    pub(super) fn excuse_from_execs(&mut self, place: usize) {
        for id in Vec::from_iter(self.execs.keys().copied()) {
            self.count_exec_answer(id, place, true);
        }
    }

    pub(super) fn count_exec_answer(&mut self, id: LogId, place: usize, can_follow: bool) {
        let Some(mut exec) = self.execs.remove(&id) else { return };
        exec.due.retain(|other| *other != place);
        exec.is_refused |= !can_follow;
        if !exec.due.is_empty() {
            self.execs.insert(id, exec);
        } else if exec.is_refused {
            exec.line.refuse(Errno::EACCES);
        } else {
            self.site.hand_over_program(id, 0, &exec.line, false);
        }
    }
}

fn refusal(line: usize, detail: u64) -> Option<String> {
    let spec = TABLE.get(line)?;
    let (reason, error) = spec.refusal?;
    let error = mvx_abi::generated::constants::ERRORS.name_of(error)?;
    Some(match spec.arguments.last() {
        _ if line == Call::UNKNOWN => format!("unknown system call {detail} fails with {error}"),
        Some(argument) => format!("{} with {} {detail:#x} fails with {error}: {reason}", spec.name, argument.name),
        None => format!("{} fails with {error}: {reason}", spec.name),
    })
}
