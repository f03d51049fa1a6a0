//! The calls that need more than comparison and replication, one file for each family.

mod clone;
mod descriptors;
mod directories;
mod emulated_vfork;
mod events;
mod exec;
mod exec_inspection;
mod exec_words;
mod exit;
mod file_copies;
pub mod filters;
mod futex;
mod irregular;
mod landlock;
pub mod lock_order;
mod mappings;
pub mod mixed;
mod open;
mod own_files;
mod passing;
mod proc_files;
mod remap;
mod repeated;
mod root;
mod select_limit;
mod unread;
mod values;

use core::sync::atomic::Ordering::Relaxed;

use linux_raw_sys::errno::{EINVAL, ENOSYS};
use mvx_abi::canonical::translate_result;
use mvx_abi::generated::numbers;
use mvx_abi::request::Request;
use mvx_abi::table::Handler;
use mvx_abi::{Arch, Call, Class};

use crate::guard::{self, arena};
use crate::signals::{state, values as signal_values};
use crate::space::SPACE;
use crate::sys::{self, raw};
use crate::thread::Thread;
use crate::{arch, control};
pub use clone::{Birth, become_process, begin_child};
pub use descriptors::{Descriptors, Special};
pub use exec::{Carried, resume_after_exec, start_again};
pub use file_copies::FileId;
pub use filters::{Filters, OldCall};
pub use own_files::{Loading, note_libc, note_loader};
pub use proc_files::open_own;
pub use repeated::take_leaders_ids;
pub use values::{Key, Values};

/// Carries the call out, and returns its result unless it has finished the call itself.
#[inline(always)]
pub fn run(thread: &mut Thread, call: &mut Call) -> Option<i64> {
    if let Some(result) = own_files::run_locally(thread, call) {
        return Some(result);
    }
    if mixed::is_on() {
        mixed::limit_count(call);
        if let Some(result) = mixed::run_locally(thread, call) {
            return Some(result);
        }
    }
    if call.spec.handler == Handler::SignalReturn {
        state::end_handler(thread, call);
        return None;
    }
    state::note_waiting_mask(thread, call);
    if call.spec.is_gated && !matches!(call.spec.handler, Handler::Exec | Handler::Clone) {
        guard::consent(thread, call);
    }
    let is_plain = thread.leads && is_plain_input(thread, call);
    let result = if is_plain { thread.lead_input(call) } else { by_handler(thread, call) };
    if !thread.leads {
        repeated::take_changes(thread);
        if call.spec.is_repeated && result >= 0 {
            repeated::repeat(thread, call);
        } else if result == 0 && [numbers::unshare, numbers::setns].contains(&call.spec.number) {
            root::tell_unconfined(thread);
        }
    }
    if call.spec.returns_descriptor && result >= 0 {
        if !matches!(call.spec.handler, Handler::Duplicate | Handler::DuplicateOnto | Handler::SignalDescriptor) {
            thread.process.descriptors.private.set(result as i32, true);
        }
        descriptors::keep_clear_of(thread, result as i32);
    }
    Some(result)
}

/// Whether `by_handler` would do no more than replicate an input call.
#[inline(always)]
fn is_plain_input(thread: &Thread, call: &Call) -> bool {
    let is_regular = match call.spec.handler {
        Handler::Regular => true,
        Handler::Read => thread.process.descriptors.special(call.arguments[0] as i32).is_none(),
        _ => false,
    };
    is_regular && call.spec.class == Class::Input && !mixed::is_on()
}

#[inline(always)]
fn by_handler(thread: &mut Thread, call: &mut Call) -> i64 {
    let [first, second, ..] = call.arguments;
    match call.spec.handler {
        Handler::Regular | Handler::SignalReturn => match call.spec.class {
            Class::Local => sys::forward(call),
            Class::Refused => refuse(thread, call),
            _ => mixed::replicate(thread, call),
        },
        Handler::OnRange => {
            let on_range = |_: &mut Thread, call: &Call| {
                raw(arena::keep_out(first, second).and_then(|()| sys::checked(sys::forward(call))))
            };
            if call.spec.class == Class::Local { on_range(thread, call) } else { agreed(thread, call, on_range) }
        }
        Handler::Seccomp => filters::install(thread, call),
        Handler::SeccompMode => thread.block.filters.mode().into(),
        Handler::Landlock => landlock::run(thread, call),
        Handler::Absent => sys::error(ENOSYS),

        Handler::Open | Handler::OpenAsDescribed => open::open(thread, call),
        Handler::OpenFileState => descriptors::change_open_file(thread, call),
        Handler::FileLock => descriptors::lock(thread, call),
        Handler::PassDescriptors => passing::run(thread, call),
        Handler::Close => descriptors::close(thread, call),
        Handler::CloseRange => descriptors::close_range(thread, call),
        Handler::Duplicate => descriptors::duplicate(thread, call),
        Handler::DuplicateOnto => descriptors::duplicate_onto(thread, call),
        Handler::MakePair => descriptors::make_pair(thread, call),
        Handler::Read => descriptors::read(thread, call),
        Handler::ListDirectory => directories::list(thread, call),
        Handler::SignalDescriptor => descriptors::signal_descriptor(thread, call),
        Handler::OpenFlags => descriptors::open_flags(thread, call),
        Handler::Limit => descriptors::set_limit(thread, call),
        Handler::WriteFile => file_copies::write(thread, call),
        Handler::Truncate => file_copies::truncate(thread, call),
        Handler::ChangeDirectory => root::change_directory(thread, call),
        Handler::ChangeRoot => root::change_root(thread, call),

        Handler::EpollControl => events::register(thread, call),
        Handler::EpollWait => events::wait(thread, call),
        Handler::SelectWithMask => {
            select_limit::apply(thread, call);
            events::select(thread, call)
        }
        Handler::Clock => thread.replicate_with(call, Class::Input, events::read_clock),
        Handler::Futex => futex::futex(thread, call),
        Handler::Yield if thread.process.shares_turn() => thread.replicate(call),
        Handler::Yield => sys::forward(call),

        Handler::Map => mappings::map(thread, call),
        Handler::Protect => mappings::protect(thread, call),
        Handler::Unmap => mappings::unmap(thread, first, second),
        Handler::Remap => remap::remap(thread, call),
        Handler::Break => SPACE.lock().set_break(first) as i64,
        Handler::AttachSegment => mappings::attach_segment(thread, call),
        Handler::DetachSegment => agreed(thread, call, |thread, _| raw(mappings::detach_segment(thread, first))),

        Handler::Clone => clone::clone(thread, call),
        Handler::Exec => exec::exec(thread, call),
        Handler::ExitThread | Handler::ExitProcess => exit::exit(thread, call),
        Handler::TidAddress => {
            thread.clear_tid = first;
            thread.tid().into()
        }
        Handler::RobustList => raw(exit::robust_list(thread, call)),
        Handler::ParentId => thread.replicate_with(call, Class::Input, irregular::parent_id),
        Handler::ArchControl if arch::allows_control(first) => sys::forward(call),
        Handler::ArchControl => sys::error(EINVAL),
        Handler::Personality => irregular::personality(thread, call),
        Handler::Capabilities => irregular::capabilities(thread, call),
        Handler::AllSemaphores => irregular::all_semaphores(thread, call),
        Handler::SetTimes => irregular::set_times(thread, call),
        Handler::TakeTerminal => irregular::take_terminal(thread, call),
        Handler::ReceiveMany => irregular::receive_many(thread, call),
        Handler::SourceFilter => irregular::source_filter(thread, call),
        Handler::GroupFilter => unread::group_filter(thread, call),
        Handler::SignatureKey => unread::signature_key(thread, call),
        Handler::PacketMembership => unread::packet_membership(thread, call),
        Handler::NameOption => unread::name_option(thread, call),
        Handler::AdjustClock => unread::adjust_clock(thread, call),
        Handler::Mount => unread::mount(thread, call),

        Handler::SignalAction => {
            let comparable = state::comparable_action(thread, call);
            agreed(thread, &comparable, |thread, _| raw(state::action(thread, call)))
        }
        Handler::SignalMask => agreed(thread, call, |thread, call| raw(state::mask(thread, call))),
        Handler::SignalStack => raw(state::stack(thread, call)),
        Handler::SignalWait => signal_values::wait(thread, call),
        Handler::SignalsPending => thread.replicate_with(call, call.spec.class, signal_values::pending),
        Handler::ChildInfo => signal_values::wait_for_child(thread, call),
        Handler::SignalQueue => signal_values::queue(thread, call),
        Handler::SignalEvent => signal_values::register_event(thread, call),
        Handler::DeleteTimer => {
            let result = thread.replicate(call);
            thread.process.values.lock().remove(Key::Timer(first as u32));
            result
        }
    }
}

/// Compares the call, and then has every variant carry it out for itself.
fn agreed(thread: &mut Thread, call: &Call, work: impl FnOnce(&mut Thread, &Call) -> i64) -> i64 {
    thread.agree(call).map_or_else(|result| result, |()| work(thread, call))
}

#[cold]
fn refuse(thread: &mut Thread, call: &Call) -> i64 {
    thread.replicate_with(call, Class::Input, |thread, call| {
        let last = call.spec.arguments.len().checked_sub(1).map_or(0, |last| call.arguments[last] as u32);
        control::tell(Request::Refused { line: call.line as u32, argument: last }, thread.pages.id);
        call.spec
            .refusal
            .map_or(sys::error(ENOSYS), |(_, error)| translate_result(-error, Arch::CANONICAL, Arch::NATIVE))
    })
}

/// Whether `pid` in a call's arguments means the caller.
fn is_own_pid(thread: &Thread, pid: u64) -> bool {
    [0, thread.process.pid.load(Relaxed)].contains(&(pid as u32))
}
