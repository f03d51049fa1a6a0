//! What a follower takes over from its leader at the start of a program.

use linux_raw_sys::general::{MAP_PRIVATE, RLIMIT_STACK};
use mvx_abi::address_plan::DataRange;
use mvx_state::signals::signals_in;

use super::initial_stack::{Auxiliary, Vectors};
use super::{injected, libc_thread};
use crate::arch::signal::{Action, IGNORE};
use crate::arch::uaccess::{copy_to_user, get_user, put_user};
use crate::check::{CallError, Checker, Role};
use crate::log::Note;
use crate::monitor::OrFail;
use crate::patch::library;
use crate::prelude::*;
use crate::syscalls::memory::limits;
use crate::syscalls::process::{clone, repeated};
use crate::task::name;
use crate::{mm, sys};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Identity {
    pub pid: u64,
    pub mask: u64,
    ignored: u64,
    /// Of the leader's `DataRange`.
    pub data_start: u64,
    pub common_random: u64,
    random: [u8; 16],
    ids: [u64; 5],
    stack_limit: u64,
    thread_stack_size: u64,
    pub arch: u32,
    pub is_mixed: u32,
    pub has_gnulib_names: u16,
    pub is_one_build: u16,
    pub is_one_host: u16,
    pub has_memory_limit: u16,
}

/// What libc gives a thread if the stack has no limit.
const UNLIMITED_THREAD_STACK: u64 = 2 << 20;

const IDS: [Auxiliary; 5] =
    [Auxiliary::Uid, Auxiliary::EffectiveUid, Auxiliary::Gid, Auxiliary::EffectiveGid, Auxiliary::Secure];

/// `mask` and `ignored` are this variant's signals, and `stack_limit` what the last program had.
pub fn share(
    checker: &mut Checker<'_>,
    vectors: &Vectors,
    [mask, ignored]: [u64; 2],
    stack_limit: Option<u64>,
) -> Result<Identity, CallError> {
    let (process, settings) = (checker.process, &checker.process.settings);
    let (stack_limit, thread_stack_size) = match stack_limit.filter(|_| settings.code.moves_libraries()) {
        Some(limit) => (limit, if limit == u64::MAX { UNLIMITED_THREAD_STACK } else { limit }),
        None if settings.is_injected != 0 => (sys::limit(RLIMIT_STACK)[0], 0),
        None => (sys::limit(RLIMIT_STACK)[0], libc_thread::thread_stack_size(None) as u64),
    };
    let random = vectors.get(Auxiliary::Random).unwrap_or(0);
    let own = Identity {
        pid: process.role.known_pid(sys::real_pid()).into(),
        mask,
        ignored,
        data_start: DataRange::choose_start(vectors.arguments, mm::page_size(), sys::random()),
        common_random: sys::random(),
        random: get_user(random).unwrap_or_default(),
        ids: IDS.map(|id| vectors.get(id).unwrap_or(0)),
        stack_limit,
        thread_stack_size,
        arch: Arch::NATIVE as u32,
        is_mixed: settings.is_mixed,
        is_one_build: settings.is_one_build as u16,
        is_one_host: settings.is_one_host as u16,
        has_memory_limit: (checker.leads() && limits::has_any()).into(),
        has_gnulib_names: settings.same_stack as u16,
    };
    checker.check_and_leave(&Call::event(Call::START, 0), Class::Input)?;
    let (identity, name) =
        (checker.share(Note::Start, own), checker.memory().path(vectors.get(Auxiliary::ProgramName).unwrap_or(0)));
    match &mut checker.role {
        Role::Leader(leader) => leader.log.write_note(Note::ProgramName, name),
        Role::Follower(follower) => {
            let name = follower.log.read_note(Note::ProgramName).unwrap_or_default();
            take_name(vectors, name, settings.variant).or_fail("take the leader's name");
        }
    }
    checker.end_record();

    if settings.code.moves_libraries() {
        // The limit was raised for the exec alone.
        sys::set_limit(RLIMIT_STACK, &[identity.stack_limit, u64::MAX]).or_fail("restore the stack's limit");
        (settings.is_injected == 0).then(|| libc_thread::thread_stack_size(Some(identity.thread_stack_size as usize)));
    }
    if settings.is_injected != 0 && !injected::needs_random_at_once(settings, vectors) {
        injected::share_random_later(identity.random).or_fail("keep the leader's random bytes");
    } else {
        // libc has taken its canary from these bytes already, so that stays each variant's own.
        let _ = put_user(random, &identity.random);
    }
    IDS.into_iter().zip(identity.ids).for_each(|(id, value)| vectors.set(id, value));
    // A daemon that runs as root may follow a leader that is not root, and cannot become root again.
    let [user, effective_user, _, group, _] = identity.ids;
    if !checker.leads() && settings.may_lead == 0 && user != 0 && effective_user != 0 && sys::geteuid() == Ok(0) {
        repeated::become_user(effective_user, group);
    }
    clone::set_pid(checker.thread, identity.pid as u32);
    signals_in(identity.ignored)
        .for_each(|it| process.signals.set(it, Action { handler: IGNORE, ..Action::default() }));
    Ok(identity)
}

/// Run from a descriptor, a follower would have that number for its name, in `ps` and in `AT_EXECFN`.
fn take_name(vectors: &Vectors, name: &[u8], variant: u32) -> Result<(), Errno> {
    let copy = mm::map_anonymous(0, name.len() as u64 + 1, MAP_PRIVATE)?;
    copy_to_user(copy, name)?;
    vectors.set(Auxiliary::ProgramName, copy);
    name::show_as_follower(library::file_name(name), variant);
    Ok(())
}
