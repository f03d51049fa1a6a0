//! Inspects an executable, and makes the command line that starts it with the shim.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::fd::RawFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use mvx_abi::Arch;
use mvx_abi::control::*;
use mvx_host::exec::{INTERPRETER_DEPTH, Privilege, Script};
use mvx_host::image::Image;
use nix::errno::Errno;
use nix::unistd::{AccessFlags, eaccess};

use super::Sysroot;
use crate::model::{Error, ErrorKind};
use crate::os::proc::{descriptor_path, path_of};
use crate::os::spawn::CommandLine;

/// An executable that can be monitored.
pub struct Program {
    pub file: File,
    /// With every link resolved.
    pub path: PathBuf,
    identity: (u64, u64),
    pub needs_same_stack: bool,
    pub arch: Arch,
    pub loader: Option<PathBuf>,
    /// Why `LD_PRELOAD` cannot start the shim in it, whoever runs it.
    pub preload_obstacle: Option<&'static str>,
    pub privilege: Option<Privilege>,
    pub is_go: bool,
    is_position_independent: bool,
    /// Set if it runs under an emulator.
    pub sysroot: Option<Rc<Sysroot>>,
}

pub enum Inspected {
    Program(Program),
    Script { interpreter: PathBuf, argument: Option<OsString> },
}

pub enum Refusal {
    /// The kernel would refuse it too.
    Kernel(Errno),
    Unmonitorable(Cow<'static, str>),
}

impl From<std::io::Error> for Refusal {
    fn from(error: std::io::Error) -> Self {
        match error.raw_os_error() {
            Some(number) => Self::Kernel(Errno::from_raw(number)),
            None => Self::Unmonitorable(error.to_string().into()),
        }
    }
}

impl Refusal {
    pub fn into_error(self, path: &Path) -> Error {
        let path = path.display();
        match self {
            Self::Kernel(errno) => {
                let kind = if errno == Errno::ENOENT { ErrorKind::NotFound } else { ErrorKind::NotExecutable };
                let advice = if errno == Errno::ENOEXEC { "; a script must begin with a #! line" } else { "" };
                Error::new(kind, format_args!("cannot run {path}: {}{advice}", errno.desc()))
            }
            Self::Unmonitorable(reason) => {
                Error::new(ErrorKind::Unmonitorable, format_args!("cannot monitor {path}: {reason}"))
            }
        }
    }
}

/// A foreign program is accepted if one of `sysroots` is for its architecture.
pub fn inspect(path: &Path, sysroots: &[Rc<Sysroot>]) -> Result<Inspected, Refusal> {
    let metadata = std::fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(Refusal::Kernel(Errno::EACCES));
    }
    eaccess(path, AccessFlags::X_OK).map_err(Refusal::Kernel)?;
    let file = File::open(path)
        .map_err(|_| Refusal::Unmonitorable("it cannot be read, so mvx cannot tell how it is linked".into()))?;
    if let Some(Script { interpreter, argument }) = Script::read(&file)? {
        return Ok(Inspected::Script { interpreter, argument });
    }
    let image = Image::read(&file).ok_or(Refusal::Kernel(Errno::ENOEXEC))?;
    let (preload_obstacle, Image { arch, loader, is_position_independent, is_go, .. }) =
        (image.preload_obstacle(), image);
    let arch =
        arch.ok_or(Refusal::Unmonitorable("it is built for a foreign architecture that mvx does not support".into()))?;
    let sysroot = sysroots.iter().find(|sysroot| sysroot.arch == arch && arch != Arch::NATIVE).cloned();
    if arch != Arch::NATIVE {
        check_foreign(arch, (loader.as_deref(), preload_obstacle), sysroot.as_deref())?;
    }
    // An emulator gives no privileges.
    let privilege = Privilege::of(&file)?.filter(|_| sysroot.is_none());
    let needs_same_stack = preload_obstacle.is_none() && has_gnulib_temporary_names(&file, metadata.len());
    Ok(Inspected::Program(Program {
        path: path_of(&file),
        file,
        identity: (metadata.dev(), metadata.ino()),
        needs_same_stack,
        arch,
        loader,
        preload_obstacle,
        privilege,
        is_go,
        is_position_independent,
        sysroot,
    }))
}

fn check_foreign(
    arch: Arch,
    (loader, obstacle): (Option<&Path>, Option<&str>),
    sysroot: Option<&Sysroot>,
) -> Result<(), Refusal> {
    let problem = match (sysroot, obstacle, loader) {
        (None, ..) => format!("it is built for a foreign architecture, {}, and no --sysroot is for that", arch.name()),
        (_, Some(obstacle), _) => {
            format!("{obstacle}, and mvx can monitor such a program only on x86-64; use a dynamic build")
        }
        (Some(sysroot), _, Some(loader)) if sysroot.find(loader).is_err() => {
            let (loader, root) = (loader.display(), sysroot.root.display());
            format!("its loader, the library {loader}, is missing in the sysroot {root}")
        }
        _ => return Ok(()),
    };
    Err(Refusal::Unmonitorable(problem.into()))
}

/// A quirk: coreutils (`mktemp`, `ln -sf`, `cp`) carries gnulib's own generator of temporary names, which starts
/// from a stack address. It is known by its multiplier and its placeholder, and occurs only in small tools.
fn has_gnulib_temporary_names(file: &File, size: u64) -> bool {
    const MULTIPLIER: u64 = 2_862_933_555_777_941_757;
    const LARGEST_TOOL: u64 = 512 << 10;
    let mut image = vec![0; if size <= LARGEST_TOOL { size as usize } else { 0 }];
    let holds = |image: &[u8], bytes: &[u8]| memchr::memmem::find(image, bytes).is_some();
    file.read_exact_at(&mut image, 0).is_ok() && holds(&image, &MULTIPLIER.to_le_bytes()) && holds(&image, b"XXXXXX")
}

impl Program {
    pub fn is(&self, other: &Self) -> bool {
        self.identity == other.identity
    }

    pub fn is_at(&self, path: &Path) -> bool {
        std::fs::metadata(path).is_ok_and(|found| (found.dev(), found.ino()) == self.identity)
    }

    /// Whether its own code would have one address in two variants, if the other runs `twin`.
    pub fn is_fixed_with(&self, twin: &Self) -> bool {
        !self.is_position_independent && self.is(twin)
    }

    /// Its path within its sysroot, which is the path that another host would know it by.
    pub fn name(&self) -> PathBuf {
        let inside = self.sysroot.as_ref().and_then(|sysroot| self.path.strip_prefix(&sysroot.root).ok());
        let name = Path::new("/").join(inside.unwrap_or(&self.path));
        // An upgrade may have replaced it since it was opened.
        let replaced =
            name.to_str().and_then(|name| name.strip_suffix(" (deleted)")).filter(|_| !self.is_at(&self.path));
        replaced.map(PathBuf::from).unwrap_or(name)
    }

    /// The words that start it if the kernel is not to do that by itself, as `Inspection::Program` describes them.
    pub fn launcher(&self, through_loader: bool) -> Vec<OsString> {
        // The loader finds `$ORIGIN` by the path. Only a file that has lost its path goes by the descriptor.
        let path = if self.is_at(&self.path) { self.path.clone() } else { OWN_DESCRIPTOR.into() };
        match &self.sysroot {
            Some(sysroot) => {
                let Sysroot { emulator, root, .. } = &**sysroot;
                vec![emulator.into(), "-L".into(), root.into(), "-0".into(), path.into()]
            }
            None if let Some(loader) = self.loader.as_ref().filter(|_| through_loader) => {
                vec![loader.into(), "--argv0".into(), path.into()]
            }
            None => Vec::new(),
        }
    }

    /// Turns the bare command line into one that loads the shim, and starts the emulator if there is one.
    pub fn with_shim(&self, bare: CommandLine, shim: RawFd, descriptors: &str) -> CommandLine {
        let (environment, mut launcher) =
            (self.environment(&bare.environment, shim, descriptors), self.launcher(false));
        let Some(program) = launcher.pop() else { return CommandLine { environment, ..bare } };
        let program = if program == OWN_DESCRIPTOR { self.path.clone().into() } else { program };
        let (path, mut arguments) = (launcher[0].clone().into(), bare.arguments.into_iter());
        launcher.extend([arguments.next().unwrap_or_default(), program].into_iter().chain(arguments));
        CommandLine { path, arguments: launcher, environment }
    }

    /// The program's own entries, and those that load the shim and tell it its descriptors.
    fn environment(&self, own: &[OsString], shim: RawFd, descriptors: &str) -> Vec<OsString> {
        let joined = |start: String, rest: &[u8]| OsString::from_vec([start.as_bytes(), rest].concat());
        if self.sysroot.is_some() {
            let wrapped =
                own.iter().enumerate().map(|(at, entry)| joined(format!("{WRAPPED_PREFIX}{at}="), entry.as_bytes()));
            let added =
                [format!("{EMULATED_PRELOAD}{SHIM_DIRECTORY}{shim}"), format!("{WRAPPED_SHIM_VARIABLE}={descriptors}")];
            let for_loader = own.iter().filter(|entry| is_for_loader(entry.as_bytes())).cloned();
            return wrapped.chain(for_loader).chain(added.map(OsString::from)).collect();
        }
        let preloads = own.iter().rev().find_map(|entry| entry.as_bytes().strip_prefix(b"LD_PRELOAD="));
        let others = other_preloads(preloads.unwrap_or_default()).collect::<Vec<_>>().join(&b':');
        let preload = joined(format!("LD_PRELOAD={SHIM_DIRECTORY}{shim}:"), &others);
        [own, &[preload, format!("{SHIM_VARIABLE}={descriptors}").into()]].concat()
    }

    /// A root's own build of the program that is `name` on any host.
    pub fn in_sysroot(sysroot: &Rc<Sysroot>, name: &Path) -> Result<Rc<Self>, String> {
        let (root, shown) = (sysroot.root.display(), name.display());
        let file =
            sysroot.find(name).map_err(|_| format!("{shown} is missing: the sysroot {root} has no such file"))?;
        match inspect(&descriptor_path(&file), std::slice::from_ref(sysroot)) {
            Ok(Inspected::Program(program)) if program.arch == sysroot.arch => Ok(Rc::new(program)),
            Ok(_) => Err(format!("{shown} in the sysroot {root} is no program for {}", sysroot.arch.name())),
            Err(refusal) => Err(Refusal::into_error(refusal, &path_of(&file)).to_string()),
        }
    }

    /// Follows `#!` lines as the kernel does, and returns the program with the `argv` that it will get.
    pub fn resolve(
        path: &Path,
        mut arguments: Vec<OsString>,
        sysroots: &[Rc<Sysroot>],
    ) -> Result<(Rc<Self>, Vec<OsString>), Error> {
        let mut current = path.to_owned();
        for _ in 0..INTERPRETER_DEPTH {
            match inspect(&current, sysroots) {
                Ok(Inspected::Program(program)) => return Ok((Rc::new(program), arguments)),
                Ok(Inspected::Script { interpreter, argument }) => {
                    let leading = [interpreter.clone().into()].into_iter().chain(argument).chain([current.into()]);
                    arguments.splice(..arguments.len().min(1), leading);
                    // A script of a sysroot is run by that root's interpreter.
                    let home =
                        sysroots.iter().find(|it| path.canonicalize().is_ok_and(|path| path.starts_with(&it.root)));
                    current = home.and_then(|home| home.find(&interpreter).ok()).map_or(interpreter, path_of);
                }
                Err(refusal) if current == path => return Err(refusal.into_error(path)),
                Err(refusal) => {
                    let (error, script) = (refusal.into_error(&current), path.display());
                    return Err(Error::new(error.kind(), format_args!("{error} (the interpreter of {script})")));
                }
            }
        }
        Err(Refusal::Kernel(Errno::ELOOP).into_error(path))
    }
}

/// Looks for `name` as `execvp` does: the first file that may be run, or else one that exists.
pub fn find(name: &OsStr, environment: &[OsString]) -> Result<PathBuf, Error> {
    if name.as_bytes().contains(&b'/') {
        return Ok(name.into());
    }
    let search = environment.iter().find_map(|entry| entry.as_bytes().strip_prefix(b"PATH="));
    let directories = std::env::split_paths(OsStr::from_bytes(search.unwrap_or(b"/bin:/usr/bin")));
    let files = directories.map(|directory| directory.join(name)).filter(|path| path.is_file());
    files.min_by_key(|path| eaccess(path, AccessFlags::X_OK).is_err()).ok_or_else(|| {
        Error::new(ErrorKind::NotFound, format_args!("cannot run {}: not found on PATH", name.display()))
    })
}
