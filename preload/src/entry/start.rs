//! Joins the run and takes over the process: in a constructor that runs before any other, or before the program's first
//! instruction if the core has injected the shim.
#![allow(unsafe_code)]

use alloc::boxed::Box;

use bytemuck::Contiguous;
use mvx_abi::address_plan::DataRange;
use mvx_abi::control::{BUILD, Injection, Layout, Settings};
use mvx_abi::request::Request;
use mvx_ring::pages::VariantPage;
use mvx_state::signals::RESERVED;

use super::{events, libc_start_main, pthread};
use crate::arch::uaccess::{self, address_of, put_optional};
use crate::arch::{self, Context};
use crate::check::{CallError, Checker};
use crate::loader::initial_stack::{Auxiliary, Inherited, Vectors};
use crate::loader::{
    identity, injected, libc_thread, libraries, main_stack, placement, privileged, reload, standalone,
};
use crate::log::{Log, corrupt};
use crate::mm::{self, ADDRESS_SPACE, Mapping};
use crate::monitor::{self, OrFail};
use crate::patch::library::{self, Library};
use crate::prelude::*;
use crate::sys::{self, Lock};
use crate::syscalls::memory::code;
use crate::syscalls::process::exec;
use crate::syscalls::process::exec_state::{ExecState, Lists};
use crate::task::{Key, Process, Thread, ThreadAllocation, ThreadGroup, ThreadLocal};
use crate::{compat, handover, patch, sched, signal};

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: unsafe extern "C" fn(i32, usize, usize) = start;

unsafe extern "C" fn start(_: i32, arguments: usize, environment: usize) {
    let vectors = Vectors::new(arguments as u64, environment as u64);
    let Some(inherited) = Inherited::take(&vectors) else { standalone::exec_monitor(&vectors) };
    // SAFETY: the constructor runs once, before the program.
    unsafe { begin(&vectors, &inherited, None) };
}

/// Where the entry code of an injected shim passes control. The program then starts at the `entry` and `stack` that
/// this leaves in `injection`.
#[cfg_attr(target_pointer_width = "64", unsafe(no_mangle))]
#[cfg_attr(not(target_pointer_width = "64"), expect(dead_code))]
unsafe extern "C" fn mvx_start_injected(injection: &mut Injection) {
    let Some(own) = injected::protect_own_image(injection.page_size.into()) else { sys::exit(125) };
    #[cfg(target_arch = "aarch64")]
    arch::do_without_slot();
    // SAFETY: the core sends a process here once, before the program.
    unsafe { begin(&Vectors::at(injection.stack), &Inherited::injected(injection), Some((injection, own))) };
}

/// What only an injected shim has: the core's word, and its own image.
type Injected<'a> = Option<(&'a mut Injection, Library)>;

/// # Safety
/// The process has one thread, which is new to the shim.
unsafe fn begin(vectors: &Vectors, inherited: &Inherited, injected: Injected<'_>) {
    vectors.get(Auxiliary::PageSize).inspect(|size| mm::PAGE_SIZE.store(*size as u32, Relaxed));
    // SAFETY: the caller's promise, and no call enters the shim before this returns. The group is never dropped, and the
    // thread only once it has ended.
    unsafe {
        // Until this is done, the variant's filter takes only the loader's calls. Only a 64-bit variant has an arena.
        #[cfg(target_pointer_width = "64")]
        (inherited.arena != 0).then(|| mm::call_page::begin(inherited.arena).or_fail("map the page of calls"));
        let first_mask = sys::set_mask(!RESERVED);
        monitor::connect(inherited.monitor_socket, 0);
        let (state, lists) = inherited.unpack().or_fail("read what the last program left").unzip();
        monitor::connect(inherited.monitor_socket, state.map_or(0, |state| state.log));
        let group = &*Box::leak(Box::new(join(inherited.monitor_socket).or_fail("join the run")));
        let log = group.process.log.lock().clone();
        let thread =
            ThreadAllocation::new(group, log, Context::zeroed(), ThreadLocal::default()).or_fail("join the run");
        thread.adopt();
        let Lists { filters, registrations } = lists.unwrap_or_default();
        // Like a real one, a filter that the shim enforces could make a privileged program's calls fail.
        if filters.is_some() && group.process.settings.is_privileged != 0 && sys::has_no_new_privs() != Ok(1) {
            monitor::fail(format_args!(
                "a program with a seccomp filter cannot exec a privileged one, unless it has set no_new_privs"
            ));
        }
        thread.filters.set(filters);
        registrations.into_iter().for_each(|[token, data]| group.process.values.lock().set(Key::Epoll(token), data));
        group.threads.lock().push(thread);
        let statics = Thread::with_current(|thread| {
            let (context, scratch, local) = thread.private();
            let checker = &mut Checker::new(thread, scratch, true);
            take_over(checker, local, (vectors, inherited.end), injected, (state, first_mask)).unwrap_or_else(
                |failure| {
                    // Only an outvoted leader pauses here, and it never goes on.
                    events::recover(checker, context, &mut local.signals, failure);
                    corrupt()
                },
            )
        });
        mm::pkeys::close(statics, [address_of(&sched::lock_order::LOCK_MODE), address_of(&pthread::REAL_FUNCTIONS)]);
    }
}

fn join(monitor_socket: i32) -> Result<ThreadGroup, Errno> {
    let mut reply = monitor::request(Request::Hello { build: BUILD }, None)?;
    let settings: Settings = reply.text_as()?;
    let variant = Box::leak(Box::new(Mapping::of_file(&reply.next_descriptor()?, size_of::<VariantPage>(), true)?));
    let log = Log::map(reply.value, settings.variant == 0, &settings, &mut reply)?;
    Ok(ThreadGroup { threads: Lock::default(), process: Process::new(settings, variant.page(), monitor_socket, log) })
}

/// `state` is what the last program left. Returns where the shim's own statics are.
fn take_over(
    checker: &mut Checker<'_>,
    local: &mut ThreadLocal,
    (vectors, environment_end): (&Vectors, Option<u64>),
    mut injected: Injected<'_>,
    (state, first_mask): (Option<ExecState>, u64),
) -> Result<Range<u64>, CallError> {
    let (thread, process, settings) = (checker.thread, checker.process, &checker.process.settings);
    let ignored = signal::actions::take_over(thread.leads(), settings.is_emulated != 0);
    process.root.store(state.map_or(-1, |state| state.root), Relaxed);
    state.filter(|_| thread.leads()).inspect(|state| exec::log_success(checker, state, vectors.arguments));
    *process.descriptor_limit.lock() = state.unwrap_or_default().descriptor_limit;
    thread.tid.store(0, Relaxed);
    if settings.is_privileged != 0 && state.is_some() {
        privileged::leave_old_log(checker)?;
    }
    let mut loaded = match &mut injected {
        Some((injection, _)) => {
            injected::restore_entry(injection).or_fail("restore the program's first instructions");
            // While there is still room near it.
            vectors.get(Auxiliary::Vdso).map_or(Ok(()), patch::redirect_vdso).or_fail("patch the vDSO");
            placement::move_images(checker, vectors, &injected::images(vectors), &mut injection.entry);
            injected::images(vectors)
        }
        None => library::all(),
    };
    loaded.first().inspect(|program| code::note_program(&program.extent));
    if injected.is_none() {
        placement::place_program(checker, state.unwrap_or_default(), [vectors.arguments, vectors.environment])?;
    }
    let fingerprint = reload::fingerprint(&loaded);
    let (statics, libc_tid) = match &injected {
        Some((_, own)) => {
            uaccess::IMAGE.set(own.extent.start..mm::whole_pages(own.extent.end));
            injected::take_over(settings, vectors, &loaded).or_fail("patch the program");
            (own.statics.clone(), 0)
        }
        None => take_over_libc(process, local, vectors, &mut loaded),
    };
    thread.clear_alive_at_exit().or_fail("watch the first thread");
    environment_end.and_then(|end| vectors.tidy(end));
    let signals = state.map_or([first_mask, ignored], |state| [state.mask, ignored | state.ignored]);
    let identity = identity::share(checker, vectors, signals, state.map(|state| state.stack_limit))?;
    local.signals.mask.set(identity.mask);
    local.signals.mask.end_checked_call();
    local.signals.mask.is_stale = false;
    put_optional(libc_tid, &thread.tid()).or_fail("give libc the leader's id");
    vectors.name_process(identity.pid as u32);

    let layout = Layout::from_integer(settings.layout).unwrap_or(Layout::Shifted);
    // Builds for two architectures make different requests, so one allocator would not keep their addresses in step.
    let data_start = if identity.arch == Arch::NATIVE as u32 { identity.data_start } else { 0 };
    let is_control = settings.variant == settings.control.into();
    let place = [if is_control { 0 } else { settings.variant }, settings.followers];
    // The variants of a Go program have to know each other's ranges.
    let random = if settings.is_go != 0 { identity.common_random } else { sys::random() };
    let new_range = if settings.is_go != 0 { DataRange::for_go } else { DataRange::new };
    let data = new_range(layout, place, data_start, random);
    data.inspect(|data| ADDRESS_SPACE.lock().use_range(*data));
    if let Some(program) = loaded.first().filter(|_| settings.is_go != 0) {
        let range_of = |variant| new_range(layout, [variant, settings.followers], data_start, random);
        compat::on_go_program(checker, program, &Vec::from_iter((0..=settings.followers).filter_map(range_of)))?;
    }
    // The control follower is to share all data addresses with the leader, and the others to allocate as those two do.
    let moves_all_data = data.is_some() && (layout == Layout::SameData || settings.control != 0);
    let common = match moves_all_data {
        true => data,
        false => {
            DataRange::new(Layout::Shifted, [0, settings.followers], data_start, 0).filter(|_| settings.same_stack != 0)
        }
    };
    #[cfg(target_pointer_width = "64")]
    if moves_all_data && injected.is_none() {
        crate::loader::tls::relocate(&mut local.exit).or_fail("move the first thread's TLS");
    }
    libc_start_main::STACK_TOP.store(common.map_or(0, DataRange::stack_top), Relaxed);
    compat::gnulib::IS_PRESENT.store(identity.has_gnulib_names != 0, Relaxed);
    process.is_mixed.store(identity.is_mixed != 0, Relaxed);
    process.is_one_build.store(identity.is_one_build != 0, Relaxed);
    process.is_one_host.store(identity.is_one_host != 0, Relaxed);
    if identity.has_memory_limit != 0 {
        process.check_allocations();
    }
    mm::heap::end_start_up();
    code::HAS_BACKSTOP
        .store(arch::arm_backstop().or_fail("arm Syscall User Dispatch, which needs Linux 5.11"), Relaxed);
    if !code::HAS_BACKSTOP.load(Relaxed) || thread.filters.is_on() || identity.has_memory_limit != 0 {
        patch::deferred::apply();
    }
    if thread.leads() {
        thread.set_kernel_mask(identity.mask);
    }
    // Another architecture has no such instruction to match it.
    arch::trap_counter(!process.is_mixed());
    let reloads = state.map_or(0, |state| state.reloads);
    reload::agree(checker, &mut local.signals.mask, vectors, (&loaded, fingerprint), reloads)?;
    if let Some((injection, _)) = injected {
        let lists = [vectors.arguments, vectors.environment];
        let moved = common.map(|common| {
            main_stack::make(common.stack_top(), lists, vectors.auxiliary_words()).or_fail("make the stack")
        });
        injection.stack = moved.unwrap_or(injection.stack);
        injected::FIRST_STACK.store(injection.stack, Relaxed);
    }
    handover::forward_if_known(thread);
    Ok(statics)
}

/// For a preloaded shim. Returns where its own statics are, and where libc keeps the thread's id.
fn take_over_libc(
    process: &Process,
    local: &mut ThreadLocal,
    vectors: &Vectors,
    loaded: &mut [Library],
) -> (Range<u64>, u64) {
    let libc_tid =
        libc_thread::take_over(&mut local.exit).or_fail("find the thread's id in libc, which needs glibc 2.34");
    libc_thread::unregister_rseq().or_fail("unregister libc's rseq area");
    libc_start_main::find_real_function();
    pthread::find_real_functions();
    if process.settings.hides_loader_variables != 0 {
        vectors.reveal_loader_variables();
    }
    (libraries::at_start(process, vectors, loaded).or_fail("patch the program's calls"), libc_tid)
}
