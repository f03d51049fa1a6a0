//! The rules that the call table must keep, and that its macro cannot enforce.

use std::collections::{BTreeSet, HashMap, HashSet};

use mvx_abi::arch::{Names, Number, Struct};
use mvx_abi::canonical::translate_result;
use mvx_abi::generated::constants::{ERRORS, O_DIRECTORY, OPEN_FLAGS};
use mvx_abi::generated::numbers;
use mvx_abi::record::MAX_PAYLOAD;
use mvx_abi::table::TABLE;
use mvx_abi::table::kinds::{Count, Element, Kind};
use mvx_abi::table::legacy::LEGACY;
use mvx_abi::{Arch, Class};

fn kinds() -> impl Iterator<Item = (&'static str, Kind)> {
    TABLE.iter().flat_map(|spec| spec.arguments.iter().map(|argument| (spec.name, argument.kind())))
}

fn pairs() -> impl Iterator<Item = (Arch, Arch)> {
    Arch::ALL.into_iter().flat_map(|from| Arch::ALL.map(|to| (from, to)))
}

#[test]
fn every_x86_64_call_is_described() {
    let described: HashSet<_> = TABLE.iter().map(|spec| spec.name).chain(LEGACY.iter().map(|it| it.name)).collect();
    let calls = numbers::ALL.iter().filter(|(_, number)| number.on(Arch::X86_64).is_some());
    assert!(calls.clone().count() > 300);
    let missing: Vec<_> = calls.map(|(name, _)| *name).filter(|name| !described.contains(name)).collect();
    assert_eq!(missing, [""; 0]);
}

#[test]
fn a_leader_of_any_architecture_can_make_every_call() {
    let can_lead = |arch: &Arch| arch.word() == 8;
    for spec in
        TABLE.iter().filter(|spec| spec.number != Number::NONE && !matches!(spec.class, Class::Local | Class::Refused))
    {
        let is_everywhere = Arch::ALL.iter().filter(|arch| can_lead(arch)).all(|arch| spec.number.on(*arch).is_some());
        // No libc has made this one for years.
        assert!(is_everywhere || spec.name == "getdents", "{}", spec.name);
    }
}

#[test]
fn lines_of_one_name_are_adjacent_and_only_the_last_fits_anything() {
    let mut seen = HashSet::new();
    for lines in TABLE.chunk_by(|left, right| left.name == right.name) {
        let (last, earlier) = lines.split_last().unwrap();
        assert!(seen.insert(last.name), "{} is described in two places", last.name);
        assert_eq!(last.selectors, 0, "{} can fall through to the next call", last.name);
        assert!(earlier.iter().all(|line| line.selectors != 0), "{} has a line that is never reached", last.name);
    }
}

#[test]
fn a_refused_call_has_a_reason() {
    for spec in TABLE.iter().filter(|spec| spec.class == Class::Refused) {
        assert!(spec.refusal.is_some_and(|(reason, error)| !reason.is_empty() && error > 0), "{}", spec.name);
    }
}

fn structs(kind: Kind) -> Vec<&'static Struct> {
    let shapes = match kind {
        Kind::InThrough(layout, _) | Kind::OutThrough(layout) => return vec![layout],
        Kind::In(shape) | Kind::Out(shape) | Kind::Remainder(shape) => vec![shape],
        Kind::Update(read, written) => vec![read, written],
        _ => vec![],
    };
    shapes.iter().filter_map(|shape| if let Element::Fields(it) = shape.element { Some(it) } else { None }).collect()
}

#[test]
fn every_struct_fits_the_buffers_of_the_encoder() {
    // The sizes of `batch` and `native` in canonical/fields.rs.
    const WORDS: usize = 64;
    const BYTES: usize = 256;
    for ((name, kind), layout) in kinds().flat_map(|line| structs(line.1).into_iter().map(move |it| (line, it))) {
        assert!((1..=WORDS).contains(&layout.words()), "{name}");
        for arch in Arch::ALL {
            assert!(layout.size(arch) > 0 && (layout.size(arch) <= BYTES || !kind.is_written()), "{name}");
            for field in layout.fields {
                assert!(field.offset(arch) + field.size(arch) <= layout.size(arch), "{name}: {}", field.name());
                assert!(field.size(arch) <= 8 * field.words(), "{name}: {}", field.name());
            }
        }
    }
}

#[test]
fn a_struct_that_is_answered_in_place_has_one_layout() {
    for (name, kind) in kinds() {
        let Kind::InPlace(exchange) = kind else { continue };
        let entry = exchange.listed.and_then(|it| if let Element::Fields(entry) = it { Some(entry) } else { None });
        for (layout, arch) in entry.into_iter().chain([exchange.head]).flat_map(|it| Arch::ALL.map(|arch| (it, arch))) {
            let places = |arch| layout.fields.iter().map(|it| (it.offset(arch), it.size(arch))).collect::<Vec<_>>();
            assert_eq!(places(arch), places(Arch::CANONICAL), "{name}: {layout:?}");
            assert_eq!(layout.size(arch), layout.size(Arch::CANONICAL), "{name}: {layout:?}");
        }
        // The answer to the head is one frame.
        assert!(exchange.size() <= MAX_PAYLOAD, "{name}");
    }
}

/// A second line for a request would never be reached, unless a further argument chooses between them.
#[test]
fn no_two_requests_share_a_number() {
    for arch in Arch::ALL {
        let mut taken = HashMap::new();
        for spec in TABLE.iter().filter(|spec| spec.name == "ioctl") {
            let Kind::Is(requests) = spec.arguments[1].kind() else { continue };
            for request in requests {
                let number = request.on(arch) as u32;
                assert_eq!(taken.get(&number), None, "{} on {arch:?}", request.name());
                taken.extend((spec.selectors.count_ones() == 1).then_some((number, request.name())));
            }
        }
    }
}

#[test]
fn a_size_is_taken_only_from_a_number_that_has_one() {
    for spec in TABLE.iter().filter(|spec| spec.name == "ioctl") {
        let [_, request, argument, ..] = spec.arguments else { continue };
        if let (Kind::Is(requests), Kind::In(shape) | Kind::Out(shape) | Kind::Update(_, shape)) =
            (request.kind(), argument.kind())
            && matches!(shape.count, Count::Encoded(_))
        {
            requests.iter().for_each(|it| assert_ne!(it.canonical() >> 16 & 0x3fff, 0, "{}", it.name()));
        }
    }
}

#[test]
fn flags_round_trip_between_architectures() {
    let sets = kinds().filter_map(|(name, kind)| match kind {
        Kind::Flags(names) | Kind::Has(names, _) => Some((name, names)),
        _ => None,
    });
    for ((name, names), (from, to)) in sets.flat_map(|set| pairs().map(move |pair| (set, pair))) {
        for flag in names.constants {
            assert_eq!(names.translate_flags(flag.on(from), from, to), flag.on(to), "{name}: {}", flag.name());
        }
        for value in (0..32).flat_map(|high| (0..=high).map(move |low| 1 << high | 1 << low)) {
            assert_eq!(names.translate_flags(names.translate_flags(value, from, to), to, from), value, "{name}");
        }
    }
    let directory = O_DIRECTORY.canonical();
    assert_ne!(OPEN_FLAGS.translate_flags(directory, Arch::X86_64, Arch::Aarch64), directory);
}

#[test]
fn names_and_errors_translate_by_name() {
    let sets: Vec<&Names> =
        kinds().filter_map(|(_, kind)| if let Kind::Named(names) = kind { Some(names) } else { None }).collect();
    for (from, to) in pairs() {
        for (names, constant) in sets.iter().flat_map(|names| names.constants.iter().map(move |it| (names, it))) {
            assert_eq!(names.translate(constant.on(from), from, to), constant.on(to), "{}", constant.name());
        }
        for error in ERRORS.constants {
            assert_eq!(translate_result(-error.on(from), from, to), -error.on(to), "{}", error.name());
        }
    }
}

/// The calls with a line that is `Input`. Add one only if it is known to have no outward effect beyond consuming input.
const INPUT: &str = "\
    accept4 cachestat capget chdir clock_getres clock_gettime clock_nanosleep dup \
    epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 eventfd2 faccessat faccessat2 fadvise64 \
    fchdir fcntl fgetxattr file_getattr flistxattr fstatfs futex futex_wait futex_wake \
    get_mempolicy getcpu getcwd getdents getdents64 getegid geteuid getgid getgroups \
    getitimer getpeername getpgid getpid getppid getpriority getrandom getresgid getresuid \
    getrusage getsid getsockname getsockopt gettid gettimeofday getuid getxattr getxattrat \
    inotify_add_watch inotify_init1 inotify_rm_watch io_destroy io_getevents io_pgetevents io_setup \
    ioctl ioprio_get keyctl name_to_handle_at \
    landlock_create_ruleset lgetxattr listmount listxattr listxattrat llistxattr \
    lsm_get_self_attr lsm_list_modules memfd_create mincore mlock mlock2 mlockall mmap \
    mq_getsetattr mq_timedreceive msgctl msgrcv munlock munlockall nanosleep openat \
    pidfd_open pipe2 ppoll prctl pread64 preadv preadv2 prlimit64 pselect6 read readahead \
    readlinkat readv recvfrom recvmmsg recvmsg rt_sigaction rt_sigpending rt_sigprocmask \
    rt_sigreturn rt_sigsuspend rt_sigtimedwait sched_get_priority_max sched_get_priority_min \
    sched_getaffinity sched_getattr sched_getparam sched_getscheduler sched_rr_get_interval \
    sched_yield seccomp semctl setitimer shmctl signalfd4 socket socketpair statfs statmount \
    statx sysinfo timer_create timer_delete timer_getoverrun timer_gettime timer_settime \
    timerfd_create timerfd_gettime timerfd_settime times umask uname wait4 waitid";
/// The calls with a line that is `Local`. Add one only if it touches nothing but the variant itself.
const LOCAL: &str = "\
    arch_prctl brk clone3 get_robust_list madvise mbind membarrier mmap mprotect mremap \
    mseal munmap pkey_alloc prctl rseq set_mempolicy set_mempolicy_home_node set_robust_list \
    set_tid_address sigaltstack";

fn is_lax(class: Class) -> bool {
    matches!(class, Class::Input | Class::Local)
}

#[test]
fn only_calls_that_were_judged_run_ahead_of_agreement() {
    for (class, judged) in [(Class::Input, INPUT), (Class::Local, LOCAL)] {
        let lines = TABLE.iter().filter(|spec| spec.class == class && spec.number != Number::NONE);
        let found: BTreeSet<_> = lines.map(|spec| spec.name).collect();
        let judged: BTreeSet<_> = judged.split_whitespace().collect();
        assert_eq!(found.symmetric_difference(&judged).collect::<Vec<_>>(), [&""; 0], "{class:?}");
    }
}

/// A line that chooses by a command, an option or a family leaves the unknown ones to the call's last line.
#[test]
fn an_unknown_command_is_critical_or_refused() {
    for lines in TABLE.chunk_by(|left, right| left.name == right.name) {
        let mut arguments = lines.iter().flat_map(|line| line.arguments);
        let has_commands = arguments.any(|it| matches!(it.kind(), Kind::Is(_) | Kind::Operation(_)));
        let last = lines.last().unwrap();
        assert!(!has_commands || matches!(last.class, Class::Critical | Class::Refused), "{}", last.name);
    }
}

/// Where flags choose, the last line is the call without any of them.
#[test]
fn few_calls_end_in_a_line_that_is_laxer_than_another() {
    let calls = TABLE.chunk_by(|left, right| left.name == right.name);
    let mixed = calls.filter(|lines| lines.iter().any(|line| !is_lax(line.class)));
    let lax: Vec<_> = mixed.filter_map(<[_]>::last).filter(|last| is_lax(last.class)).map(|last| last.name).collect();
    assert_eq!(lax, ["openat", "mmap", "mprotect", "mbind"]);
}
