//! Puts the shim into a program that ignores `LD_PRELOAD`, between its exec and its first instruction.
//!
//! The program may have more privileges than the process that exec'd it, so nothing that the process says is trusted.

use std::io;
use std::rc::Rc;
use std::task::Context;

use mvx_abi::control::Injection;
use mvx_abi::request::ShimDescriptors;

use super::bootstrap;
use super::control::Replier;
use super::shim_image::ShimImage;
use crate::broker::destinations::identity;
use crate::model::{LogId, Start, VariantId};
use crate::os::proc;
use crate::os::tracee::{Stop, Tracee};
use crate::stream::Member;

/// A thread that is on its way through an exec.
pub(super) struct Pending {
    pub tracee: Tracee,
    pub process: LogId,
    pub variant: VariantId,
    pub descriptors: ShimDescriptors,
    /// Set once the exec has failed.
    pub cancellation: Option<Replier>,
}

#[derive(Default)]
pub(super) struct Injections(Vec<Pending>);

impl Injections {
    pub fn add(&mut self, pending: Pending) {
        self.0.push(pending);
    }

    pub fn cancel(&mut self, pid: u32, replier: Replier) {
        if let Some(pending) = self.0.iter_mut().find(|pending| pending.tracee.pid == pid) {
            pending.cancellation = Some(replier);
            pending.tracee.interrupt();
        }
    }

    pub fn forget(&mut self, process: LogId, variant: VariantId) {
        self.0.retain(|it| (it.process, it.variant) != (process, variant));
    }

    /// The next one whose exec has succeeded.
    pub fn poll(&mut self, context: &Context<'_>) -> Option<Pending> {
        for index in (0..self.0.len()).rev() {
            match (self.0[index].tracee.poll(Some(context.waker())), &self.0[index].cancellation) {
                (None, _) => {}
                (Some(Stop::Exec), _) => return Some(self.0.remove(index)),
                (Some(Stop::Interrupt), None) => self.0[index].tracee.go_on(),
                (Some(Stop::Interrupt), Some(_)) => {
                    let Pending { tracee, cancellation, .. } = self.0.remove(index);
                    drop(tracee);
                    cancellation.inspect(|replier| replier.finish(Ok(0)));
                }
            }
        }
        None
    }
}

/// What a variant's processes get.
pub(super) struct Target<'a> {
    pub image: &'a ShimImage,
    /// The device and inode of their socket to the core.
    pub shims_end: Option<(u64, u64)>,
    pub arena: u64,
}

/// For a process that is stopped after its exec. If this fails, the process must be killed before it is let go.
pub(super) fn inject(
    tracee: &Tracee,
    descriptors: ShimDescriptors,
    Target { image, shims_end, arena }: Target<'_>,
    member: &mut Member,
) -> io::Result<()> {
    let pid = tracee.pid;
    // The exec has left the process one thread and a descriptor table of its own, so these cannot change any more.
    let has = |number: i32, file| {
        rustix::fs::stat(format!("/proc/{pid}/fd/{number}")).is_ok_and(|it| Some((it.st_dev, it.st_ino)) == file)
    };
    if !has(descriptors.image, identity(&image.file)) || !has(descriptors.monitor_socket, shims_end) {
        return Err(io::Error::other("its descriptors are not those of the shim"));
    }
    if let Some(vector) = proc::secure_vector(pid)? {
        let is_expected = |program: &Rc<crate::program::Program>| {
            program.is_at(format!("/proc/{pid}/exe").as_ref())
                && (program.privilege.is_none() || member.rules.start == Start::Privileged)
        };
        if !member.program.as_ref().is_some_and(is_expected) {
            return Err(io::Error::other("it is not the program that was inspected"));
        }
        member.secure_vector = Some(vector);
    }
    member.started_with = Some(member.rules.clone());
    divert(tracee, (descriptors, arena), image)
}

/// Has the process map `image` and jump to its entry.
fn divert(tracee: &Tracee, (descriptors, arena): (ShimDescriptors, u64), image: &ShimImage) -> io::Result<()> {
    let (mut registers, page_size) = (tracee.registers()?, rustix::param::page_size() as u64);
    let (entry, stack) = bootstrap::position(&registers);
    let (page, below) = (entry / page_size * page_size, stack - size_of::<Injection>() as u64);
    let overwritten = bytemuck::cast([tracee.read(page)?, tracee.read(page + 8)?]);
    let injection =
        Injection { entry, stack, overwritten, arena, descriptors, page_size: page_size as u32, unused: [0; 2] };
    let (protection, flags) = (libc::PROT_READ | libc::PROT_EXEC, libc::MAP_PRIVATE | libc::MAP_FIXED_NOREPLACE);
    let mapping = [image.start, image.length, protection as u64, flags as u64, descriptors.image as u64, 0];
    bootstrap::prepare(&mut registers, (page, below), mapping, image.entry);
    tracee.write(page, &bootstrap::CODE)?;
    tracee.write(below, bytemuck::bytes_of(&injection))?;
    Ok(tracee.set_registers(registers)?)
}
