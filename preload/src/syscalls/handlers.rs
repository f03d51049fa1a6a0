//! Gives each call to the handler that its line of the table names.

use mvx_abi::canonical::translate_result;
use mvx_abi::request::Request;

use super::fs::{self, descriptors};
use super::ioctl::{ethtool, family, unpack};
use super::process::{clone, exec, exit, futex, repeated, robust, settings};
use super::{attributes, emulated, memory, net, sandbox, signal as signals};
use crate::arch::Context;
use crate::arch::uaccess::get_optional;
use crate::check::{Checker, Outcome};
use crate::mm::ADDRESS_SPACE;
use crate::prelude::*;
use crate::task::{Key, ThreadLocal};
use crate::{monitor, sys};

#[inline(always)]
pub fn run(checker: &mut Checker<'_>, context: &Context, local: &mut ThreadLocal, call: &mut Call) -> Outcome {
    let spec = call.spec;
    // A handler that ends the wait starts with the mask of the wait.
    for position in positions(spec.masks) {
        local.signals.mask.waiting = get_optional(call.arguments[position]).ok().flatten();
    }
    if spec.is_gated && !matches!(spec.handler, Handler::Exec | Handler::Clone) {
        checker.follower().inspect(|follower| follower.approve(call));
    }
    let is_plain = spec.class == Class::Input && matches!(spec.handler, Handler::Regular | Handler::Read);
    let result = if is_plain { checker.replicate_input(call) } else { by_handler(checker, context, local, call) }?;
    if result > 0 {
        fs::own_bytes::after_call(checker, call, result);
    }
    if !checker.leads() {
        repeated::after_call(checker.thread, checker.scratch, &mut local.scheduling_seen, call, result);
    }
    if spec.returns_descriptor && result >= 0 {
        descriptors::note_new(checker, spec.handler, result as i32);
    }
    Ok(result)
}

#[inline(always)]
fn by_handler(checker: &mut Checker<'_>, context: &Context, local: &mut ThreadLocal, call: &mut Call) -> Outcome {
    let (thread, [first, second, ..]) = (checker.thread, call.arguments);
    let forward = |call: &Call| Ok(raw(sys::program::forward(call)));
    match call.spec.handler {
        Handler::Regular | Handler::Read | Handler::SignalReturn => match call.spec.class {
            Class::Local => forward(call),
            Class::Refused => refuse(checker, call),
            _ => fs::write::output(checker, call),
        },
        Handler::Absent => Ok(error(ENOSYS)),
        Handler::Seccomp => sandbox::seccomp::install(checker, call),
        Handler::SeccompMode => Ok(thread.filters.mode().into()),
        Handler::Landlock => sandbox::landlock::run(checker, call),

        Handler::Open | Handler::OpenAsDescribed => fs::open::open(checker, call),
        Handler::OpenFileState => descriptors::change_open_file(checker, call),
        Handler::FileLock => descriptors::lock(checker, call),
        Handler::Close => descriptors::close(checker, call),
        Handler::CloseRange => descriptors::close_range(checker, call),
        Handler::Duplicate => descriptors::duplicate(checker, call),
        Handler::DuplicateOnto => descriptors::duplicate_onto(checker, call),
        Handler::MakePair => descriptors::make_pair(checker, call),
        Handler::OpenFlags => descriptors::open_flags(checker, call),
        Handler::ListDirectory => fs::directories::list(checker, call),
        Handler::WriteFile => fs::write::write(checker, call),
        Handler::Truncate => fs::write::truncate(checker, call),
        Handler::SetTimes => fs::write::set_times(checker, call),
        Handler::Mount => fs::root::mount(checker, call),
        Handler::ChangeDirectory => fs::root::change_directory(checker, call),
        Handler::ChangeRoot => fs::root::change_root(checker, call),
        Handler::AttributeAt => attributes::get(checker, call),
        Handler::Unpack | Handler::Ethtool | Handler::ByFamily => unpacked_ioctl(checker, call),
        Handler::Emulated => emulated::run(checker, call, &mut |checker, call| run_step(checker, context, local, call)),

        Handler::PassDescriptors => net::messages::run(checker, call),
        Handler::ReceiveMany => net::messages::receive_many(checker, call),
        Handler::Discard => net::discard::receive(checker, call),
        Handler::EpollControl => net::epoll::register(checker, call),
        Handler::EpollWait => net::epoll::wait(checker, call),
        Handler::SelectWithMask => net::select::select(checker, &mut local.signals.mask, call),
        Handler::SourceFilter => net::options::source_filter(checker, call),
        Handler::GroupFilter => net::options::group_filter(checker, call),
        Handler::SignatureKey => net::options::signature_key(checker, call),
        Handler::PacketMembership => net::options::packet_membership(checker, call),
        Handler::NameOption => net::options::name_option(checker, call),

        Handler::Map => memory::map::map(checker, call),
        Handler::Protect => memory::map::protect(checker, context.caller(), call),
        Handler::Unmap => memory::map::unmap(checker, first, second),
        Handler::Remap => memory::remap::remap(checker, call),
        Handler::OnRange if call.spec.class == Class::Local => forward(call),
        Handler::OnRange => checker.agree(call).and_then(|()| forward(call)),
        Handler::Break => ADDRESS_SPACE.lock().set_break(first).map_or_else(|| forward(call), |end| Ok(end as i64)),
        Handler::AttachSegment => memory::segments::attach(checker, call),
        Handler::DetachSegment => checker.agree(call).and_then(|()| memory::segments::detach(first)),

        Handler::Clone => clone::clone(checker, context, &mut local.signals, call),
        Handler::Exec => exec::exec(checker, &mut local.signals.mask, call),
        Handler::ExitThread | Handler::ExitProcess => exit::exit(checker, &mut local.signals.mask, &local.exit, call),
        Handler::UnshareFiles => settings::unshare_files(checker, call),
        Handler::TidAddress => {
            local.exit.clear_tid = first;
            Ok(thread.tid().into())
        }
        Handler::RobustList => robust::robust_list(thread.tid(), &mut local.exit, call),
        Handler::Futex => futex::futex(checker, call),
        Handler::Yield if checker.process.shares_turn() => checker.replicate(call),
        Handler::Yield => forward(call),
        Handler::Clock => checker.replicate_with(call, Class::Input, settings::read_clock),
        Handler::AdjustClock => settings::adjust_clock(checker, call),
        Handler::ParentId => checker.replicate_with(call, Class::Input, settings::parent_id),
        Handler::ArchControl => settings::arch_control(call),
        Handler::Limit => settings::set_limit(checker, call),
        Handler::Personality => settings::personality(checker, call),
        Handler::Capabilities => settings::capabilities(checker, call),
        Handler::AllSemaphores => settings::all_semaphores(checker, call),
        Handler::TakeTerminal => settings::take_terminal(checker, call),

        Handler::SignalAction => signals::action(checker, call),
        Handler::SignalMask => checker.agree(call).and_then(|()| signals::change_mask(&mut local.signals.mask, call)),
        Handler::SignalStack => signals::alt_stack(&mut local.signals.stack, context.stack_pointer(), call),
        Handler::SignalDescriptor => signals::signalfd(checker, call),
        Handler::SignalWait => signals::wait(checker, &mut local.signals.mask, call),
        Handler::SignalsPending => checker.replicate_with(call, call.spec.class, signals::pending),
        Handler::SignalQueue => signals::queue(checker, call),
        Handler::SignalEvent => signals::register_event(checker, call),
        Handler::DeleteTimer => {
            checker.replicate(call).inspect(|_| checker.process.values.lock().remove(Key::Timer(first as u32)))
        }
    }
}

/// For a call that the shim makes in the place of the program's.
#[cold]
#[inline(never)]
fn run_step(checker: &mut Checker<'_>, context: &Context, local: &mut ThreadLocal, call: &mut Call) -> Outcome {
    fs::special::run(checker, context, call).unwrap_or_else(|| run(checker, context, local, call))
}

#[cold]
fn unpacked_ioctl(checker: &mut Checker<'_>, call: &mut Call) -> Outcome {
    match call.spec.handler {
        Handler::Ethtool => ethtool::choose(checker, call)?,
        Handler::ByFamily => family::choose(checker, call)?,
        _ => unpack::choose(checker, call)?,
    }
    match call.spec.handler {
        _ if call.spec.class == Class::Refused => refuse(checker, call),
        Handler::Ethtool => ethtool::run(checker, call),
        _ => unpack::run(checker, call),
    }
}

#[cold]
fn refuse(checker: &mut Checker<'_>, call: &Call) -> Outcome {
    checker.replicate_with(call, Class::Input, |_, call| {
        let argument = call.spec.arguments.len().checked_sub(1).map_or(0, |last| call.arguments[last] as u32);
        monitor::notify(Request::Refused { line: call.line as u32, argument });
        call.spec.refusal.map_or(error(ENOSYS), |(_, error)| translate_result(-error, Arch::CANONICAL, Arch::NATIVE))
    })
}
