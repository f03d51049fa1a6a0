//! A variant that runs under this core, and the requests that the core serves from that variant's own data.

use std::cell::OnceCell;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::rc::Rc;

use mvx_abi::control::OWN_DESCRIPTOR;
use mvx_abi::request::Inspection;
use mvx_abi::request::ShimDescriptors;
use mvx_ring::pages::VariantPage;

use nix::sys::resource::{Resource, getrlimit};

use super::control::{ControlSocket, Replier};
use super::injection::{Target, inject};
use super::shim_image::{SHIM, ShimImage};
use crate::model::Start;
use crate::os::proc;
use crate::os::seccomp::{Confinement, Listener};
use crate::os::shared::{Shared, memory_file};
use crate::os::spawn::{self, CommandLine, Setup};
use crate::program::Program;
use crate::sandbox::{Sandbox, SandboxSpec};
use crate::stream::Member;

/// Above the numbers that programs choose, but low enough to keep the descriptor table small.
const CONTROL_NUMBER: u64 = 1024;

pub struct LocalVariant {
    pub page: Rc<Shared<VariantPage>>,
    pub first_program: Rc<Program>,
    pub(super) sandbox: Sandbox,
    pub(super) socket: ControlSocket,
    native_shim: Rc<File>,
    /// Made for the first program that needs it.
    image: OnceCell<ShimImage>,
    /// The shim's end of the socket, and what the first process applies to itself, until that process starts.
    for_spawn: Option<(OwnedFd, Confinement)>,

    /// A follower's standard error, which only its loader writes to.
    errors: File,
}

impl LocalVariant {
    pub(super) fn new(spec: &SandboxSpec<'_>, is_strict: bool, native_shim: Rc<File>) -> io::Result<Self> {
        let ((socket, control), errors) = (ControlSocket::new()?, memory_file("mvx-errors")?);
        let (page, first_program) = (Rc::new(Shared::variant()?), spec.program.clone());
        let (sandbox, confinement) = Sandbox::plan(spec, is_strict)?;
        let for_spawn = Some((control, confinement));
        Ok(Self { page, first_program, sandbox, socket, native_shim, image: OnceCell::new(), for_spawn, errors })
    }

    pub fn shim_for<'a>(&'a self, program: &'a Program) -> &'a File {
        program.sysroot.as_ref().map_or(&self.native_shim, |sysroot| &sysroot.shim)
    }

    pub(super) fn image(&self) -> io::Result<&ShimImage> {
        if let Some(image) = self.image.get() {
            return Ok(image);
        }
        let image = ShimImage::new(SHIM, self.sandbox.injected_shim)?;
        Ok(self.image.get_or_init(|| image))
    }

    pub(super) fn target(&self) -> io::Result<Target<'_>> {
        Ok(Target { image: self.image()?, shims_end: self.socket.shims_end, arena: self.sandbox.arena })
    }

    pub(super) fn spawn(
        &mut self,
        bare: CommandLine,
        setup: Setup<'_>,
        member: &mut Member,
    ) -> io::Result<(u32, Option<Listener>)> {
        let (control, confinement) = self.for_spawn.take().ok_or(io::ErrorKind::InvalidInput)?;
        let highest = getrlimit(Resource::RLIMIT_NOFILE)?.0.saturating_sub(1);
        let control = rustix::io::fcntl_dupfd_cloexec(control, CONTROL_NUMBER.min(highest) as RawFd)?;
        if member.rules.start != Start::Preloaded {
            let image = &self.image()?.file;
            let descriptors =
                ShimDescriptors { monitor_socket: control.as_raw_fd(), image: image.as_raw_fd(), state: -1 };
            let on_exec = &mut |tracee: &_| inject(tracee, descriptors, self.target()?, member);
            return spawn::spawn(
                bare,
                (setup, confinement),
                [control.as_fd(), image.as_fd()],
                &self.errors,
                Some(on_exec),
            );
        }
        let shim = self.shim_for(&self.first_program);
        let descriptors = format!("{},{},-1,-1,-1,{}", control.as_raw_fd(), shim.as_raw_fd(), self.sandbox.arena);
        let line = self.first_program.with_shim(bare, shim.as_raw_fd(), &descriptors);
        spawn::spawn(line, (setup, confinement), [control.as_fd(), shim.as_fd()], &self.errors, None)
    }

    pub(super) fn loader_message(&self) -> String {
        let mut text = [0; 512];
        let length = self.errors.read_at(&mut text, 0).unwrap_or(0);
        String::from_utf8_lossy(&text[..length]).trim().to_owned()
    }

    /// Sends a process the program that it is to exec, its shim, and the words that start it.
    pub fn send_program(&self, member: &Member, replier: &Replier, through_loader: bool) {
        let Some(program) = &member.program else { return };
        if member.rules.start != Start::Preloaded {
            let files = self
                .image()
                .and_then(|image| Ok(vec![program.file.try_clone()?.into(), image.file.try_clone()?.into()]));
            return replier.answer_with(Inspection::Injected as u32, &[], files);
        }
        let mut launcher = program.launcher(through_loader);
        if let Some((path, pid)) = launcher.last_mut().filter(|path| *path != OWN_DESCRIPTOR).zip(member.pid()) {
            *path = proc::from_root_of(pid, path.as_ref()).map_or(OWN_DESCRIPTOR.into(), Into::into);
        }
        let words: Vec<_> = launcher.iter().flat_map(|word| [word.as_bytes(), b"\0"].concat()).collect();
        replier.answer(Inspection::Program as u32, &words, &[program.file.as_fd(), self.shim_for(program).as_fd()]);
    }
}
