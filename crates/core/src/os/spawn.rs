//! Starts a variant's first process.
#![allow(unsafe_code)]

use std::ffi::{CString, OsString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, IntoRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use mvx_host::randomization;
use nix::sys::personality;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigHandler, Signal, signal};
use rustix::io::{FdFlags, fcntl_getfd, fcntl_setfd};

use super::seccomp::{self, Confinement, Listener};
use super::stderr;
use super::tracee::Tracee;
use crate::model::Proxy;

/// What the core holds only to pass it on to the leader.
pub struct Inheritance {
    descriptors: Vec<OwnedFd>,
    descriptor_limit: (u64, u64),
    file_size_limit: (u64, u64),
    ignores_children: bool,
}

impl Inheritance {
    /// Takes over every descriptor that lacks `FD_CLOEXEC`, and raises the core's limits.
    ///
    /// # Safety
    /// Nothing else may own such a descriptor, as holds at the start of a process.
    pub unsafe fn take() -> io::Result<Self> {
        // Closed streams are filled until the exec, so that none of the core's own descriptors is taken for one.
        while let Some(filler) = Some(File::open("/dev/null")?).filter(|filler| filler.as_raw_fd() <= 2) {
            let _ = filler.into_raw_fd();
        }
        let numbers =
            std::fs::read_dir("/proc/self/fd")?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        let mut descriptors = Vec::new();
        for number in numbers.filter(|number: &RawFd| *number > 2) {
            // SAFETY: the number is open, and the caller vouches that nothing owns one without `FD_CLOEXEC`.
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
        Ok(Self { descriptors, descriptor_limit, file_size_limit, ignores_children: reset_sigchld()? })
    }

    /// Those beside the standard streams.
    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.descriptors.iter().map(std::os::fd::AsFd::as_fd)
    }

    /// Closes the standard streams, so that whoever reads them sees their end when the program closes its own.
    pub fn release_streams() -> io::Result<()> {
        let (null, keeps_stderr) = (File::options().read(true).write(true).open("/dev/null")?, stderr::may_stay_open());
        nix::unistd::dup2_stdin(&null)?;
        nix::unistd::dup2_stdout(&null)?;
        // A core that outlives its caller still has divergences to report.
        if !keeps_stderr {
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
pub fn reset_sigchld() -> io::Result<bool> {
    // SAFETY: no handler is installed.
    Ok(unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }? == SigHandler::SigIgn)
}

/// What a first process starts with, besides its command line.
pub enum Setup<'a> {
    Leader { inheritance: &'a Inheritance, proxy: Option<Proxy> },
    Follower { directory: &'a Path, stack_limit: u64 },
}

/// The arguments of `execve`.
pub struct CommandLine {
    pub path: PathBuf,
    pub arguments: Vec<OsString>,
    pub environment: Vec<OsString>,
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
        let pointers = strings.iter().map(|string| string.as_ptr() as usize).chain([0]).collect();
        Ok(Self { pointers, _strings: strings })
    }

    fn as_ptr(&self) -> *const *const libc::c_char {
        self.pointers.as_ptr().cast()
    }
}

pub type OnExec<'a> = &'a mut dyn FnMut(&Tracee) -> io::Result<()>;

/// The process keeps the descriptors `for_shim` open. `errors` becomes a follower's standard error. With `on_exec`, the
/// process is traced, and that gets it before its first instruction.
pub fn spawn(
    line: CommandLine,
    (setup, confinement): (Setup<'_>, Confinement),
    for_shim: [BorrowedFd<'_>; 2],
    errors: &File,
    on_exec: Option<OnExec<'_>>,
) -> io::Result<(u32, Option<Listener>)> {
    let mut command = Command::new(&line.path);
    let (arguments, environment) = (Strings::new(line.arguments)?, Strings::new(line.environment)?);
    let path = CString::new(line.path.into_os_string().into_vec())?;
    let mut passed = for_shim.map(|descriptor| descriptor.as_raw_fd()).to_vec();
    let prepare: Box<dyn Fn() -> nix::Result<()> + Send + Sync> = match setup {
        Setup::Leader { inheritance, proxy } => {
            passed.extend(inheritance.descriptors.iter().map(AsRawFd::as_raw_fd));
            let (limit, ignores_children) = (inheritance.descriptor_limit, inheritance.ignores_children);
            let (soft, hard) = inheritance.file_size_limit;
            Box::new(move || {
                setrlimit(Resource::RLIMIT_FSIZE, soft, hard)?;
                prepare_leader(limit, ignores_children, proxy)
            })
        }
        Setup::Follower { directory, stack_limit } => {
            command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(errors.try_clone()?);
            command.current_dir(if directory.is_dir() { directory } else { Path::new("/") });
            Box::new(move || prepare_follower(stack_limit))
        }
    };
    let (report, reporting) = UnixDatagram::pair()?;
    let (tracer, traced) = on_exec.is_some().then(UnixStream::pair).transpose()?.unzip();
    // Where the host refuses the change, the variant's sandbox lists randomization as missing.
    let must_switch = confinement.stops_randomization != randomization::is_switched_off();
    let persona = must_switch.then(randomization::switched_persona).flatten();
    // SAFETY: the closure makes only calls that are safe after a fork, with strings that it owns. It execs by itself
    // because `Command` would sort the environment and drop its duplicates.
    unsafe {
        command.pre_exec(move || {
            passed.iter().try_for_each(|number| fcntl_setfd(BorrowedFd::borrow_raw(*number), FdFlags::empty()))?;
            persona.map(personality::set).transpose()?;
            prepare()?;
            if let Some(soft) = confinement.stack_limit {
                setrlimit(Resource::RLIMIT_STACK, soft, libc::RLIM_INFINITY)?;
            }
            if let Some(mut traced) = traced.as_ref() {
                traced.write_all(&std::process::id().to_ne_bytes())?;
                traced.read_exact(&mut [0])?;
            }
            Err(confinement.exec(&path, [arguments.as_ptr(), environment.as_ptr()], reporting.as_raw_fd()).into())
        });
    }
    let pid = match tracer.zip(on_exec) {
        None => command.spawn()?.id(),
        // `spawn` waits for the exec, which meanwhile needs its tracer.
        Some((tracer, on_exec)) => std::thread::scope(|scope| {
            let spawning = std::thread::Builder::new().spawn_scoped(scope, move || command.spawn())?;
            let traced = trace_exec(tracer, on_exec);
            let child = spawning.join().map_err(|_| io::ErrorKind::Other)??;
            traced.map(|()| child.id())
        })?,
    };
    Ok((pid, seccomp::receive_status(&report.into())?))
}

/// The child sends its id on `link`, and then waits for a byte. It is killed if the shim cannot be injected.
fn trace_exec(mut link: UnixStream, on_exec: OnExec<'_>) -> io::Result<()> {
    let mut pid = [0; 4];
    link.read_exact(&mut pid)?;
    let pid = u32::from_ne_bytes(pid);
    let kill = |_: &io::Error| super::signal::kill(pid, libc::SIGKILL);
    let refused = |error: nix::Error| {
        io::Error::other(format!("it ignores LD_PRELOAD, and ptrace, which mvx then needs, fails: {}", error.desc()))
    };
    let tracee = Tracee::seize(pid, pid).map_err(refused).inspect_err(kill)?;
    link.write_all(&[0]).and_then(|()| if tracee.wait_for_exec() { on_exec(&tracee) } else { Ok(()) }).inspect_err(kill)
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
