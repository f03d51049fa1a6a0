//! Answers what shims ask. A shim may be hijacked, so a request that makes no sense gets no answer.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::rc::Rc;

use mvx_abi::control::{BUILD, OWN_DESCRIPTOR, Settings};
use mvx_abi::request::{FileId, Inspection, Request as Ask};
use mvx_ring::pages::Phase;
use nix::errno::Errno;

use super::{FIRST_LOG, Happening, Line, LogId, Request, Site, proc_files};
use crate::os::shared::memory_file;

impl Site {
    pub(super) fn serve(&mut self, place: usize, mut request: Request) {
        let (log, leads) = (request.log, self.variants[place].index == 0);
        request.place = place;
        let happening = match request.ask {
            Ask::Approve { .. } | Ask::WithdrawApproval { .. } | Ask::Faulted { .. } if leads => None,
            Ask::Approve { .. }
            | Ask::WithdrawApproval { .. }
            | Ask::Faulted { .. }
            | Ask::CodeMisplaced
            | Ask::Unconfined => Some(Happening::FromLeader(request)),
            Ask::Doorbell => Some(Happening::Doorbell(log)),
            Ask::Resign | Ask::DeclineHandover { .. } | Ask::Rejoin | Ask::HandoverDone | Ask::ForwardSignal { .. } => {
                Some(Happening::HandOver { place, request })
            }
            Ask::Warning => Some(Happening::Warning(request.text)),
            Ask::Failure => Some(Happening::Failure { place, text: request.text }),
            Ask::Diverged { is_corrupt } if !leads => Some(Happening::Diverged { log, place, corrupt: is_corrupt }),
            Ask::Hello { build } if build != BUILD => Some(Happening::Failure {
                place,
                text: "a sysroot's shim is from another version of mvx; build it again with `tests/lab/sysroot`".into(),
            }),
            Ask::Hello { .. } => self.greet(place, &mut request).filter(|_| leads),
            Ask::ProcessStarted => self
                .welcome_child(place, &mut request)
                .err()
                .map(|error| Happening::Failure { place, text: format!("cannot watch a new process: {error}") }),
            Ask::ThreadExited => {
                if self.process_of(log) != log {
                    self.set_gone(log, place, None, None);
                }
                None
            }
            Ask::FinishSend { .. } | Ask::RetrySend { .. } if leads => self.serve_drain(place, &mut request).and(None),
            Ask::ExamineFile { pid } if leads => proc_files::examine(&mut request, pid, None).and(None),
            Ask::RefreshFile { file } if leads => proc_files::examine(&mut request, 0, Some(file)).and(None),
            Ask::PathOf if leads => proc_files::tell_path(&mut request).and(None),
            Ask::OpenProcFile { kind } => proc_files::open_own(&mut request, kind).and(None),
            Ask::OpenFdDirectory => proc_files::open_descriptors(&mut request).and(None),
            Ask::OpenMem => self.hand_over_memory(place, &mut request).and(None),
            _ if leads => Some(Happening::FromLeader(request)),
            Ask::JoinLog { id } => self.join(place, &mut request, id).and(None),
            Ask::GetProgram { through_loader } => {
                request.line().and_then(|line| self.hand_over_program(log, place, &line, through_loader)).and(None)
            }
            Ask::CodePlaced => {
                self.allow_moving(self.process_of(log), place, false);
                None
            }
            Ask::OpenSharedCopy { file, create } => self.hand_over_copy(place, &mut request, file, create).and(None),
            _ => None,
        };
        self.happenings.extend(happening);
    }

    fn greet(&mut self, place: usize, request: &mut Request) -> Option<Happening> {
        let id = request.log.max(FIRST_LOG);
        let (variant, process) = (&self.variants[place], self.process_of(id));
        let member = &mut self.logs.get_mut(&process)?.members[place];
        member.running().filter(|running| running.child.0 == request.sender)?;
        member.copies.clear();
        let settings = Settings {
            variant: variant.index as u32,
            same_stack: member.program.as_ref().is_some_and(|program| program.needs_same_stack).into(),
            is_emulated: member.program.as_ref().is_some_and(|program| program.sysroot.is_some()).into(),
            core_pid: std::process::id(),
            bare_parent: if process == FIRST_LOG { self.settings.bare_parent } else { 1 },
            ..variant.local.as_ref()?.guards.settings(self.settings)
        };
        let files = [variant.local.as_ref()?.page.as_fd()].into_iter().chain(self.logs.get(&id)?.files(place));
        request.line()?.answer(id, bytemuck::bytes_of(&settings), &files.collect::<Vec<_>>());
        self.end_other_threads(id, place);
        self.allow_moving(process, place, true);
        Some(Happening::Loaded(id))
    }

    fn join(&mut self, place: usize, request: &mut Request, id: LogId) -> Option<()> {
        let inherited = self.logs.get(&self.process_of(request.log))?.members[place].copies.clone();
        self.logs.get_mut(&id).filter(|log| log.parent == request.log)?.members[place].copies = inherited;
        self.expect_child(id, place, request.line()?)
    }

    fn welcome_child(&mut self, place: usize, request: &mut Request) -> io::Result<()> {
        let is_expected =
            self.logs.get(&request.log).is_some_and(|log| matches!(log.members[place].life, super::Life::Unborn(_)));
        if let Some(line) = request.line().filter(|_| is_expected) {
            self.adopt(request.log, place, request.sender)?;
            line.answer(0, &[], &[]);
        }
        Ok(())
    }

    /// Gives a variant the program that it is to exec, its shim, and the words that start it.
    pub fn hand_over_program(&self, id: LogId, place: usize, line: &Line, through_loader: bool) -> Option<()> {
        let member = &self.logs.get(&self.process_of(id))?.members[place];
        let program = member.program.as_ref()?;
        let shim = program.sysroot.as_ref().map_or(&self.shim, |sysroot| &sysroot.shim);
        let mut launcher = program.launcher(through_loader);
        if let Some((path, process)) = launcher.last_mut().filter(|path| *path != OWN_DESCRIPTOR).zip(member.running())
        {
            *path = proc_files::from_root_of(process.child.0, path.as_ref()).map_or(OWN_DESCRIPTOR.into(), Into::into);
        }
        let words: Vec<_> = launcher.iter().flat_map(|word| [word.as_bytes(), b"\0"].concat()).collect();
        line.answer(Inspection::Program as u32, &words, &[program.file.as_fd(), shim.as_fd()]);
        Some(())
    }

    /// Only for as long as it is starting.
    fn hand_over_memory(&self, place: usize, request: &mut Request) -> Option<()> {
        let log =
            self.logs.get(&self.process_of(request.log)).filter(|log| log.status(place).phase() == Phase::Loading);
        log?.members[place].running().filter(|running| running.child.0 == request.sender)?;
        let memory = std::fs::File::options().write(true).open(format!("/proc/{}/mem", request.sender)).ok()?;
        request.line()?.answer(0, &[], &[memory.as_fd()]);
        Some(())
    }

    fn hand_over_copy(
        &mut self,
        place: usize,
        request: &mut Request,
        FileId([high, low]): FileId,
        create: bool,
    ) -> Option<()> {
        let line = request.line()?;
        let process = self.process_of(request.log);
        let copies = &mut self.variants[place].local.as_mut()?.copies;
        copies.retain(|_, copy| copy.strong_count() > 0);
        let copy = match copies.get(&[high, low]).and_then(std::rc::Weak::upgrade) {
            Some(copy) => Ok(copy),
            None if create => memory_file("mvx-copy").map(Rc::new).map_err(|_| Errno::ENOMEM),
            None => Err(Errno::ENOENT),
        };
        let copy = copy.map_err(|error| line.refuse(error)).ok()?;
        line.answer(0, &[], &[copy.as_fd()]);
        if create {
            copies.insert([high, low], Rc::downgrade(&copy));
            self.logs.get_mut(&process)?.members[place].copies.insert([high, low], copy);
        }
        Some(())
    }
}
