//! Starts a variant's first process.
#![allow(unsafe_code)]

use std::ffi::{CString, OsString};
use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, IntoRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::net::UnixDatagram;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use mvx_abi::control::*;
use mvx_host::randomization;
use nix::sys::personality;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigHandler, Signal, signal};
use rustix::io::{FdFlags, fcntl_getfd, fcntl_setfd};

use super::seccomp::{self, Confinement, Listener};
use crate::job::Proxy;
use crate::program::Program;

/// What the core holds only to pass it on to the leader.
pub struct Inheritance {
    descriptors: Vec<OwnedFd>,
    descriptor_limit: (u64, u64),
    file_size_limit: (u64, u64),
    ignores_children: bool,
}

impl Inheritance {
    /// Called first in a new core.
    pub fn take() -> io::Result<Self> {
        // Closed streams are filled until the exec, so that none of the core's own descriptors is taken for one.
        while let Some(filler) = Some(File::open("/dev/null")?).filter(|filler| filler.as_raw_fd() <= 2) {
            let _ = filler.into_raw_fd();
        }
        let numbers =
            std::fs::read_dir("/proc/self/fd")?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        let mut descriptors = Vec::new();
        for number in numbers.filter(|number: &RawFd| *number > 2) {
            // SAFETY: the number is open, and one that survives exec came from the caller, so nothing here owns it.
            unsafe {
                if fcntl_getfd(BorrowedFd::borrow_raw(number))?.is_empty() {
                    fcntl_setfd(BorrowedFd::borrow_raw(number), FdFlags::CLOEXEC)?;
                    descriptors.push(OwnedFd::from_raw_fd(number));
                }
            }
        }
        let descriptor_limit = raise_descriptor_limit()?;
        // Logs are files in memory, to which this limit applies too.
        let file_size_limit = getrlimit(Resource::RLIMIT_FSIZE)?;
        setrlimit(Resource::RLIMIT_FSIZE, file_size_limit.1, file_size_limit.1)?;
        Ok(Self { descriptors, descriptor_limit, file_size_limit, ignores_children: hear_of_children()? })
    }

    /// Lets go of everything that the program may close, so that whoever reads it sees the end.
    pub fn release(self) -> io::Result<()> {
        Self::release_streams()
    }

    pub fn release_streams() -> io::Result<()> {
        let null = File::options().read(true).write(true).open("/dev/null")?;
        nix::unistd::dup2_stdin(&null)?;
        nix::unistd::dup2_stdout(&null)?;
        // A core that outlives its caller still reports to a terminal or a file, which nobody waits on.
        if !io::stderr().is_terminal() && !std::fs::metadata("/proc/self/fd/2")?.is_file() {
            nix::unistd::dup2_stderr(&null)?;
        }
        Ok(())
    }
}

/// A core holds several descriptors for each process. Returns the limit as it was.
pub fn raise_descriptor_limit() -> io::Result<(u64, u64)> {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, hard, hard)?;
    Ok((soft, hard))
}

/// Returns whether `SIGCHLD` was ignored, which would lose the children's statuses.
pub fn hear_of_children() -> io::Result<bool> {
    // SAFETY: no handler is installed.
    Ok(unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }? == SigHandler::SigIgn)
}

pub enum Role<'a> {
    Leader { inheritance: &'a Inheritance, proxy: Option<Proxy> },
    Follower { folder: &'a Path, stack_limit: u64 },
}

pub struct Start<'a> {
    pub program: &'a Program,
    /// See `Program::launcher`.
    pub launcher: Vec<OsString>,
    /// What the kernel is to run, unless the program needs a launcher.
    pub path: &'a Path,
    pub arguments: &'a [OsString],
    pub environment: &'a [OsString],
    pub shim: &'a File,
    pub control: OwnedFd,
    /// Takes what a follower's loader says.
    pub errors: &'a File,
    pub arena: u64,
    pub confinement: Confinement,
}

/// A null-terminated array of C strings.
struct Strings {
    pointers: Vec<usize>,
    _strings: Vec<CString>,
}

impl Strings {
    fn new(strings: impl IntoIterator<Item = OsString>) -> io::Result<Self> {
        let strings =
            strings.into_iter().map(|string| CString::new(string.into_vec())).collect::<Result<Vec<_>, _>>()?;
        Ok(Self {
            pointers: strings.iter().map(|string| string.as_ptr() as usize).chain([0]).collect(),
            _strings: strings,
        })
    }

    fn as_ptr(&self) -> *const *const libc::c_char {
        self.pointers.as_ptr().cast()
    }
}

/// Above the numbers that programs choose, but low enough to keep the descriptor table small.
const CONTROL_NUMBER: u64 = 1024;

pub fn spawn(start: Start<'_>, role: Role<'_>) -> io::Result<(u32, Option<Listener>)> {
    let highest = getrlimit(Resource::RLIMIT_NOFILE)?.0.saturating_sub(1);
    let control = rustix::io::fcntl_dupfd_cloexec(start.control, CONTROL_NUMBER.min(highest) as RawFd)?;
    let (control_number, shim) = (control.as_raw_fd(), start.shim.as_raw_fd());
    let mut launcher = start.launcher;
    let (path, arguments) = match launcher.pop() {
        None => (start.path.into(), start.arguments.to_vec()),
        Some(program) => {
            let program = if program == OWN_DESCRIPTOR { start.program.path.clone().into() } else { program };
            let (first, rest) =
                start.arguments.split_first().map_or((OsString::new(), &[][..]), |(a, b)| (a.clone(), b));
            (launcher[0].clone(), [&launcher, &[first, program][..], rest].concat())
        }
    };
    let environment = Strings::new(environment(
        start.program,
        start.environment,
        shim,
        &format!("{control_number},{shim},-1,-1,-1,{}", start.arena),
    ))?;
    let (arguments, path) = (Strings::new(arguments)?, CString::new(path.into_vec())?);

    let mut command = Command::new(start.path);
    let mut passed = vec![control_number, shim];
    let prepare: Box<dyn Fn() -> nix::Result<()> + Send + Sync> = match role {
        Role::Leader { inheritance, proxy } => {
            passed.extend(inheritance.descriptors.iter().map(AsRawFd::as_raw_fd));
            let (limit, ignores_children) = (inheritance.descriptor_limit, inheritance.ignores_children);
            let (soft, hard) = inheritance.file_size_limit;
            Box::new(move || {
                setrlimit(Resource::RLIMIT_FSIZE, soft, hard)?;
                prepare_leader(limit, ignores_children, proxy)
            })
        }
        Role::Follower { folder, stack_limit } => {
            command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(start.errors.try_clone()?);
            command.current_dir(if folder.is_dir() { folder } else { Path::new("/") });
            Box::new(move || prepare_follower(stack_limit))
        }
    };
    let (confinement, (report, reporting)) = (start.confinement, UnixDatagram::pair()?);
    // Where the host refuses the change, the variant's guards have listed what it lacks.
    let must_switch = confinement.stops_randomization != randomization::is_switched_off();
    let persona = must_switch.then(randomization::switched_persona).flatten();
    // SAFETY: the closure makes only calls that are safe after a fork, with strings that it owns. It execs by itself
    // because `Command` would sort the environment and drop its duplicates.
    unsafe {
        command.pre_exec(move || {
            passed.iter().try_for_each(|number| fcntl_setfd(BorrowedFd::borrow_raw(*number), FdFlags::empty()))?;
            persona.map(personality::set).transpose()?;
            prepare()?;
            confinement
                .stack_limit
                .iter()
                .try_for_each(|soft| setrlimit(Resource::RLIMIT_STACK, *soft, libc::RLIM_INFINITY))?;
            Err(confinement.exec(&path, [arguments.as_ptr(), environment.as_ptr()], reporting.as_raw_fd()).into())
        });
    }
    let pid = command.spawn()?.id();
    Ok((pid, seccomp::hear(&report.into())?))
}

/// The program's own entries, and those that load the shim and tell it its descriptors.
fn environment(program: &Program, own: &[OsString], shim: RawFd, descriptors: &str) -> Vec<OsString> {
    let joined = |start: String, rest: &[u8]| OsString::from_vec([start.as_bytes(), rest].concat());
    if program.sysroot.is_some() {
        let wrapped =
            own.iter().enumerate().map(|(at, entry)| joined(format!("{WRAPPED_PREFIX}{at}="), entry.as_bytes()));
        let added =
            [format!("{EMULATED_PRELOAD}{SHIM_DIRECTORY}{shim}"), format!("{WRAPPED_SHIM_VARIABLE}={descriptors}")];
        let for_loader = own.iter().filter(|entry| is_for_loader(entry.as_bytes())).cloned();
        return wrapped.chain(for_loader).chain(added.map(OsString::from)).collect();
    }
    let preloads = own.iter().rev().find_map(|entry| entry.as_bytes().strip_prefix(b"LD_PRELOAD="));
    let preload = joined(
        format!("LD_PRELOAD={SHIM_DIRECTORY}{shim}:"),
        &other_preloads(preloads.unwrap_or_default()).collect::<Vec<_>>().join(&b':'),
    );
    [own, &[preload, format!("{SHIM_VARIABLE}={descriptors}").into()]].concat()
}

fn prepare_leader((soft, hard): (u64, u64), ignores_children: bool, proxy: Option<Proxy>) -> nix::Result<()> {
    let ignored =
        [(Signal::SIGCHLD, ignores_children), (Signal::SIGPIPE, proxy.is_some_and(|proxy| proxy.ignores_sigpipe))];
    let mask = proxy.map_or(0, |proxy| proxy.blocked_signals);
    // SAFETY: no handler is installed, and the kernel only reads the mask.
    unsafe {
        for (number, _) in ignored.into_iter().filter(|(_, is_ignored)| *is_ignored) {
            signal(number, SigHandler::SigIgn)?;
        }
        libc::syscall(libc::SYS_rt_sigprocmask, libc::SIG_SETMASK, &mask, 0, size_of_val(&mask));
    }
    setrlimit(Resource::RLIMIT_NOFILE, soft, hard)
}

/// In a session of its own, a follower gets no signal that is meant for the program.
fn prepare_follower(stack_limit: u64) -> nix::Result<()> {
    nix::unistd::setsid()?;
    for (resource, wanted) in
        [(Resource::RLIMIT_STACK, stack_limit), (Resource::RLIMIT_FSIZE, u64::MAX), (Resource::RLIMIT_CORE, 0)]
    {
        let (_, hard) = getrlimit(resource)?;
        setrlimit(resource, wanted.min(hard), hard)?;
    }
    Ok(())
}
