//! Starts a variant's first process.
#![allow(unsafe_code)]

use std::ffi::{CString, OsString};
use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, IntoRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use mvx_abi::control::{SHIM_FOLDER, SHIM_VARIABLE};
use nix::sys::personality::{self, Persona};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigHandler, Signal, signal};
use rustix::io::{FdFlags, fcntl_getfd, fcntl_setfd};

use crate::job::Proxy;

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
    pub path: &'a Path,
    pub arguments: &'a [OsString],
    pub environment: &'a [OsString],
    pub shim: &'a File,
    pub control: OwnedFd,
    /// Takes what a follower's loader says.
    pub errors: &'a File,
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

pub fn spawn(start: Start<'_>, role: Role<'_>) -> io::Result<u32> {
    let highest = getrlimit(Resource::RLIMIT_NOFILE)?.0.saturating_sub(1);
    let control = rustix::io::fcntl_dupfd_cloexec(start.control, CONTROL_NUMBER.min(highest) as RawFd)?;
    let (control_number, shim) = (control.as_raw_fd(), start.shim.as_raw_fd());
    let own = start.environment.iter().rev().find_map(|entry| entry.as_bytes().strip_prefix(b"LD_PRELOAD="));
    let preload = [format!("LD_PRELOAD={SHIM_FOLDER}{shim}:").as_bytes(), own.unwrap_or_default()].concat();
    let added = [OsString::from_vec(preload), format!("{SHIM_VARIABLE}={control_number},{shim}").into()];
    let environment = Strings::new(start.environment.iter().cloned().chain(added))?;
    let (arguments, path) =
        (Strings::new(start.arguments.iter().cloned())?, CString::new(start.path.as_os_str().as_bytes())?);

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
    // SAFETY: the closure makes only calls that are safe after a fork, with strings that it owns. It execs by itself
    // because `Command` would sort the environment and drop its duplicates.
    unsafe {
        command.pre_exec(move || {
            passed.iter().try_for_each(|number| fcntl_setfd(BorrowedFd::borrow_raw(*number), FdFlags::empty()))?;
            personality::set(personality::get()? - Persona::ADDR_NO_RANDOMIZE)?;
            prepare()?;
            libc::execve(path.as_ptr(), arguments.as_ptr(), environment.as_ptr());
            Err(io::Error::last_os_error())
        });
    }
    Ok(command.spawn()?.id())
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
