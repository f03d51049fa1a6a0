//! The constructor, which runs before any other: it joins the run and takes over the process.
#![allow(unsafe_code)]

pub mod environment;
mod libc_thread;

use alloc::boxed::Box;
use core::sync::atomic::{AtomicI32, Ordering::Relaxed};

use bytemuck::{Contiguous, Pod, Zeroable};
use linux_raw_sys::errno::EPROTO;
use linux_raw_sys::general::RLIMIT_STACK;
use linux_raw_sys::prctl::PR_SET_NAME;
use mvx_abi::canonical::Memory;
use mvx_abi::control::{BUILD, Layout, Settings};
use mvx_abi::generated::numbers;
use mvx_abi::request::Request;
use mvx_abi::table::kinds::PATH_MAX;
use mvx_abi::{Arch, Call, Class};
use mvx_ring::pages::VariantPage;

use crate::calls::{self, Carried};
use crate::channel::{self, Channel};
use crate::control::{self, OrFail};
use crate::exchange::Note;
use crate::guard::{arena, keys, territory};
use crate::memory::ProgramMemory;
use crate::process::Process;
use crate::signals::{self, Action, IGNORE, RESERVED};
use crate::space::SPACE;
use crate::sys::{self, Errno, Mapping};
use crate::thread::{self, Home, OwnedChannel, Thread};
use crate::{arch, heap, intercept, interpose, libraries};
use environment::{Auxiliary, Inherited, Vectors};
use mvx_abi::address_plan::DataRange;

/// The socket to the core, until there is a process to keep it.
pub static FIRST_SOCKET: AtomicI32 = AtomicI32::new(-1);

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn(i32, usize, usize) = start;

/// What a follower takes over from its leader at the start of a program.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Identity {
    pid: u64,
    mask: u64,
    ignored: u64,
    data_base: u64,
    random: [u8; 16],
    ids: [u64; 4],
    stack_limit: u64,
    thread_stack_size: u64,
    arch: u32,
    is_mixed: u16,
    has_gnulib_names: u16,
}

/// What libc gives a thread if the stack has no limit.
const UNLIMITED_THREAD_STACK: u64 = 2 << 20;

const IDS: [Auxiliary; 4] = [Auxiliary::Uid, Auxiliary::EffectiveUid, Auxiliary::Gid, Auxiliary::EffectiveGid];

extern "C" fn start(_: i32, arguments: usize, environment: usize) {
    let vectors = Vectors::new(arguments as u64, environment as u64);
    vectors.get(Auxiliary::PageSize).inspect(|size| sys::PAGE_SIZE.store(*size as u32, Relaxed));
    let Some(inherited) = Inherited::take(&vectors) else {
        crate::standalone::hand_over(arguments as u64, environment as u64)
    };
    // Until this is done, the variant's filter takes only the loader's calls.
    if inherited.arena != 0 {
        arch::move_calls_to(inherited.arena).or_fail("map the page of calls");
        arena::begin(inherited.arena);
        keys::allocate();
    }
    let first_mask = sys::set_mask(!RESERVED);
    FIRST_SOCKET.store(inherited.control, Relaxed);
    let carried = inherited.unpack().or_fail("read what the last program left");
    let thread = join(inherited.control, carried.as_ref()).or_fail("join the run");
    thread.adopt();
    let ignored = signals::take_over(thread.leads, thread.process.settings.is_emulated != 0);
    if let Some(carried) = &carried {
        calls::resume_after_exec(thread, carried, vectors.arguments());
    }
    let (mask, ignored) = carried.map_or((first_mask, ignored), |carried| (carried.mask, ignored | carried.ignored));

    let loaded = libraries::all();
    loaded.first().inspect(|program| territory::note_program(program.extent.clone()));
    thread.block.tid.store(0, Relaxed);
    if let Some(next) = territory::seek_place(thread, carried.map_or_else(Default::default, |carried| carried.search)) {
        calls::start_again(thread, [arguments as u64, environment as u64], next).or_fail("move a follower's program");
    }
    let libc_tid = libc_thread::take_over(thread).or_fail("find the thread's id in libc, which needs glibc 2.34");
    libc_thread::unregister_rseq().or_fail("unregister libc's rseq area");
    interpose::find_real_functions();
    let statics = intercept::at_start(thread, &vectors, loaded).or_fail("patch the program's calls");
    inherited.end.and_then(|end| vectors.tidy(end));
    let identity = share_identity(thread, &vectors, (mask, ignored), carried.as_ref());
    ProgramMemory.put(libc_tid, &thread.tid()).or_fail("give libc the leader's id");
    crate::standalone::claim_service_variables(environment as u64, identity.pid as u32);
    let settings = thread.process.settings;
    if settings.hides_loader_variables != 0 {
        vectors.reveal_loader_variables();
    }
    let layout = Layout::from_integer(settings.layout).unwrap_or(Layout::Shifted);
    // Builds for two architectures make different requests, so one allocator would not keep their addresses in step.
    let data_base = if identity.arch == Arch::NATIVE as u32 { identity.data_base } else { 0 };
    SPACE.lock().arrange(layout, settings.variant, data_base);
    crate::quirks::gnulib::IS_PRESENT.store(identity.has_gnulib_names != 0, Relaxed);
    calls::mixed::begin(identity.is_mixed != 0);
    let same_stack = layout == Layout::SameData || settings.same_stack != 0;
    interpose::move_stack_to(
        DataRange::new(Layout::SameData, 0, data_base, 0).map(DataRange::stack_top).filter(|_| same_stack),
    );
    heap::end_start_up();
    let has_backstop = arch::arm_backstop().or_fail("arm Syscall User Dispatch, which needs Linux 5.11");
    intercept::HAS_BACKSTOP.store(has_backstop, Relaxed);
    if thread.leads {
        sys::set_mask(mask & !RESERVED);
    }
    // Another architecture has no such instruction to match it.
    arch::trap_counter(identity.is_mixed == 0);
    crate::handover::begin(thread);
    keys::close(statics);
}

fn join(control: i32, carried: Option<&Carried>) -> Result<&'static mut Thread, Errno> {
    let mut answer = control::ask(Request::Hello { build: BUILD }, carried.map_or(0, |carried| carried.log), None)?;
    let settings: Settings = bytemuck::try_pod_read_unaligned(answer.text()).map_err(|_| Errno(EPROTO))?;
    let log = answer.reply.value;
    let mut files = answer.descriptors();
    let variant = Mapping::of_file(&files.next().ok_or(Errno(EPROTO))?, size_of::<VariantPage>(), true)?;
    let variant = channel::page(Box::leak(Box::new(variant)));
    let channel = OwnedChannel::new(Channel::map(log, settings.variant == 0, files)?);
    let process = &*Box::leak(Box::new(Process::new(settings, variant, control, channel)));
    let home = Home::new(process, None, |_| {})?;
    let block = home.block;
    process.threads.lock().push(home);
    // SAFETY: this is the process's only thread, and no call enters the shim before the constructor has returned.
    Ok(unsafe { thread::thread_of(block) })
}

fn share_identity(
    thread: &mut Thread,
    vectors: &Vectors,
    (mask, ignored): (u64, u64),
    carried: Option<&Carried>,
) -> Identity {
    let (stack_limit, thread_stack_size) = match carried.filter(|_| thread.process.settings.code.moves_libraries()) {
        Some(carried) => (
            carried.stack_limit,
            if carried.stack_limit == u64::MAX { UNLIMITED_THREAD_STACK } else { carried.stack_limit },
        ),
        None => (sys::limit(RLIMIT_STACK)[0], libraries::thread_stack_size(None) as u64),
    };
    let random = vectors.get(Auxiliary::Random).unwrap_or(0);
    let own = Identity {
        pid: crate::handover::own_pid(thread.process).into(),
        mask,
        ignored,
        data_base: DataRange::choose_start(vectors.arguments(), sys::page_size(), sys::random()),
        random: ProgramMemory.get(random).unwrap_or_default(),
        ids: IDS.map(|id| vectors.get(id).unwrap_or(0)),
        stack_limit,
        thread_stack_size,
        arch: Arch::NATIVE as u32,
        is_mixed: thread.process.settings.is_mixed as u16,
        has_gnulib_names: thread.process.settings.same_stack as u16,
    };
    let call = Call::event(Call::START, 0);
    thread.check(&call, Class::Input);
    thread.leave(&call, 0);
    let identity = thread.share(Note::Start, own);
    let name = vectors.get(Auxiliary::ProgramName).and_then(|name| ProgramMemory.text(name, PATH_MAX).ok());
    thread.tell(Note::ProgramName, name.unwrap_or_default());
    if let Some(name) = thread.hear(Note::ProgramName) {
        let name = &*[name, &[0]].concat().leak();
        vectors.set(Auxiliary::ProgramName, sys::address_of(name));
        // Run from a descriptor, a follower would show in `ps` under that number.
        let _ = sys::for_program(numbers::prctl, [PR_SET_NAME.into(), sys::address_of(libraries::file_name(name))]);
    }
    thread.end_record();

    if thread.process.settings.code.moves_libraries() {
        // The limit was raised for the exec alone.
        sys::set_limit(RLIMIT_STACK, [identity.stack_limit, u64::MAX]).or_fail("restore the stack's limit");
        libraries::thread_stack_size(Some(identity.thread_stack_size as usize));
    }
    // libc has taken its canary from these bytes already, so that stays each variant's own.
    let _ = ProgramMemory.put(random, &identity.random);
    IDS.into_iter().zip(identity.ids).for_each(|(id, value)| vectors.set(id, value));
    // A leader whose real id is root can get root back.
    calls::take_leaders_ids(thread, identity.ids[0].min(identity.ids[1]), identity.ids[3]);
    calls::become_process(thread, identity.pid as u32);
    (thread.signals.mask, thread.signals.checked_mask) = (identity.mask, identity.mask);
    let mut dispositions = thread.process.dispositions.lock();
    for signal in (1..=64).filter(|signal| identity.ignored & signals::bit(*signal) != 0) {
        *dispositions.of(signal) = Action { handler: IGNORE, ..Action::default() };
    }
    identity
}
