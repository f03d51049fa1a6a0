//! The change of roles, while every thread is paused.

use core::sync::atomic::Ordering::{Acquire, Relaxed};

use linux_raw_sys::errno::EPROTO;
use linux_raw_sys::general::*;
use mvx_abi::handover::{ForwardedSignal, PidAlias};
use mvx_abi::request::Request;

use super::estate::{self, Estate};
use super::line::Line;
use crate::channel::Channel;
use crate::control::{self, OrFail};
use crate::signals::{SignalInfo, transfer};
use crate::sys::{self, Errno, Fd};
use crate::thread::{Block, OwnedChannel, Thread};

/// A variant's part from now on.
struct Part {
    variant: u32,
    alias: PidAlias,
    channel: Channel,
    /// For the old leader and its successor, the way to each other.
    line: Line,
}

fn rejoin(thread: &Thread) -> Result<Part, Errno> {
    let mut answer = control::ask(Request::Rejoin, thread.pages.id, None)?;
    let (variant, alias) = (answer.reply.value, bytemuck::try_pod_read_unaligned(answer.text()));
    let mut files = answer.descriptors();
    let to_successor: Option<Fd> = if thread.leads { files.next() } else { None };
    let channel = Channel::map(thread.pages.id, variant == 0, files)?;
    Ok(Part {
        variant,
        alias: alias.map_err(|_| Errno(EPROTO))?,
        channel,
        line: Line(to_successor.unwrap_or(answer.line)),
    })
}

#[allow(unsafe_code)]
fn assume(thread: &mut Thread, variant: u32, alias: PidAlias, channel: Channel) {
    thread.process.standing.assume(variant, alias);
    // SAFETY: every other thread sleeps with its signals blocked, and takes the new channel when it wakes.
    let _old = unsafe { thread.process.channel.replace(OwnedChannel::new(channel)) };
    thread.rebind();
}

/// In the leader, once the old log has ended.
pub(super) fn step_down(thread: &mut Thread, estate: Estate) {
    let is_deposed = thread.pages.log.handover.is_outvoted();
    // The program's limits are in the estate, and would only hinder a follower.
    for resource in [RLIMIT_NOFILE, RLIMIT_FSIZE] {
        let [_, hard] = sys::limit(resource);
        let _ = sys::set_limit(resource, [hard, hard]);
    }
    let _ = sys::set_limit(RLIMIT_CORE, [0, sys::limit(RLIMIT_CORE)[1]]);
    let Part { variant, alias, channel, line } = rejoin(thread).or_fail("join the new leader's log");
    estate::bequeath(thread, estate, &line).or_fail("hand the leader's descriptors over");
    if is_deposed {
        control::await_end();
    }
    assume(thread, variant, alias, channel);
    if is_known(thread) {
        transfer::catch_all();
    }
}

/// In a local follower, once the old log has ended.
pub(super) fn follow_hand_over(thread: &mut Thread) {
    let Part { variant, alias, channel, line } = rejoin(thread).or_fail("join the new leader's log");
    assume(thread, variant, alias, channel);
    if !thread.leads {
        return;
    }
    transfer::obey_program(thread, is_known(thread));
    estate::inherit(thread, line).or_fail("take the leader's descriptors over");
    thread.pages.log.turn.reset(thread.tid());
    control::tell(Request::HandoverDone, thread.pages.id);
    let threads = thread.process.threads.lock();
    // One that has ended in a follower has no id.
    let is_paused =
        |block: &&Block| block.alive.load(Acquire) != 0 && ![0, thread.tid()].contains(&block.tid.load(Relaxed));
    threads.iter().map(|home| home.block).filter(is_paused).for_each(Block::pass_baton);
}

/// Whether this is the process whose id the program knows, and so the one that others send its signals to.
fn is_known(thread: &Thread) -> bool {
    thread.process.standing.alias().known == sys::real_pid()
}

pub(super) fn listen_if_known(thread: &Thread) {
    if is_known(thread) {
        sys::set_mask(0);
    }
}

/// At the start of a program.
pub fn begin(thread: &Thread) {
    if !thread.leads && thread.process.settings.may_lead != 0 && is_known(thread) {
        transfer::catch_all();
        listen_if_known(thread);
    }
}

/// For the signal handler of a follower.
pub fn forward(block: &Block, info: &SignalInfo) {
    if block.process.standing.alias().known == sys::real_pid() {
        let (sender, user) = info.origin();
        let signal = ForwardedSignal { signal: info.signal, code: info.code, sender, user, value: info.value };
        control::tell(Request::ForwardSignal { signal }, 0);
    }
}
