//! Resolves a path as if a directory were the root. `openat2` can do that, but a seccomp filter cannot read its flags,
//! so systemd's `RestrictSUIDSGID=` and `DynamicUser=` forbid the call.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

/// The kernel's `MAXSYMLINKS`.
const MAX_LINKS: usize = 40;

/// Returns an `O_PATH` descriptor. The kernel is given one name at a time, and follows neither a link nor `..`, so
/// no rename meanwhile can lead out of `root`.
pub fn open(root: &Path, path: &Path) -> io::Result<File> {
    let (mut current, mut parents, mut names, mut links) = (File::open(root)?, Vec::new(), Vec::new(), 0);
    push_names(&mut names, path.as_os_str().as_bytes())?;
    while let Some(name) = names.pop() {
        if !current.metadata()?.is_dir() {
            return Err(Errno::NOTDIR.into());
        } else if name == ".." {
            current = parents.pop().unwrap_or(current);
        } else if !name.is_empty() && name != "." {
            let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            let next = File::from(rustix::fs::openat(&current, name, flags, Mode::empty())?);
            if !next.metadata()?.is_symlink() {
                parents.push(std::mem::replace(&mut current, next));
                continue;
            }
            links += 1;
            if links > MAX_LINKS {
                return Err(Errno::LOOP.into());
            }
            let target = rustix::fs::readlinkat(&next, "", Vec::new())?;
            if target.as_bytes().starts_with(b"/") {
                current = parents.drain(..).next().unwrap_or(current);
            }
            push_names(&mut names, target.as_bytes())?;
        }
    }
    Ok(current)
}

/// The first name of `path` comes last.
fn push_names(names: &mut Vec<OsString>, path: &[u8]) -> Result<(), Errno> {
    match path.len() {
        0 => return Err(Errno::NOENT),
        length if length >= libc::PATH_MAX as usize => return Err(Errno::NAMETOOLONG),
        _ => names.extend(path.rsplit(|byte| *byte == b'/').map(|name| OsString::from_vec(name.into()))),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{MetadataExt, symlink};

    use rustix::fs::ResolveFlags;

    use super::*;

    #[test]
    fn every_path_resolves_as_openat2_has_it() {
        let outside = tempfile::tempdir().unwrap();
        let root = outside.path().join("root");
        std::fs::create_dir_all(root.join("dir/dir")).unwrap();
        for file in ["../file", "file", "dir/file"] {
            std::fs::write(root.join(file), "").unwrap();
        }
        let host = outside.path().join("file");
        let targets =
            [("absolute", "/dir/dir"), ("up", "../../file"), ("loop", "loop"), ("host", host.to_str().unwrap())];
        for (link, target) in targets {
            ["", "dir"].iter().for_each(|parent| symlink(target, root.join(parent).join(link)).unwrap());
        }
        let names = ["", ".", "..", "dir", "file", "missing", "absolute", "up", "loop", "host"];
        let longer = |paths: &[String]| paths.iter().flat_map(|path| names.map(|it| format!("{path}/{it}"))).collect();
        let levels = std::iter::successors(Some(names.map(String::from).to_vec()), |paths| Some(longer(paths)));
        let identity =
            |file: io::Result<File>| file.and_then(|it| Ok(it.metadata()?.ino())).map_err(|it| it.raw_os_error());
        let directory = File::open(&root).unwrap();
        for path in levels.take(4).flatten() {
            // The kernel gives up on `..` whenever anything is renamed or mounted meanwhile.
            let attempt = || rustix::fs::openat2(&directory, &path, OFlags::PATH, Mode::empty(), ResolveFlags::IN_ROOT);
            let expected = std::iter::repeat_with(attempt).find(|it| !matches!(it, Err(Errno::AGAIN))).unwrap();
            let expected = expected.map(File::from).map_err(io::Error::from);
            assert_eq!(identity(open(&root, path.as_ref())), identity(expected), "{path}");
        }
    }
}
