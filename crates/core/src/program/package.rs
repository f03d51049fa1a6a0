//! Which version of which Debian package a program is. Builds for two architectures have nothing else in common by
//! which to tell that they are the same program.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Program;

#[derive(Clone, Serialize, Deserialize)]
pub struct Package {
    name: String,
    version: String,
}

impl Package {
    /// `None` for a program that no package has installed.
    pub fn of(program: &Program) -> Option<Self> {
        let root = program.sysroot.as_ref().map_or(Path::new("/"), |sysroot| &sysroot.root);
        let (database, path) = (root.join("var/lib/dpkg"), program.name());
        // A package may know the file by its path from before /bin became a link.
        let path = path.as_os_str().as_bytes();
        let lines = [path, path.strip_prefix(b"/usr").unwrap_or(path)].map(|path| [b"\n", path, b"\n"].concat());
        let mut lists = database.join("info").read_dir().ok()?.flatten().map(|entry| entry.path());
        let list = lists.find(|list| {
            let holds = |files: Vec<u8>| lines.iter().any(|line| memchr::memmem::find(&files, line).is_some());
            list.extension().is_some_and(|extension| extension == "list") && std::fs::read(list).is_ok_and(holds)
        })?;
        let name = list.file_stem()?.to_str()?.split(':').next()?;
        let status = std::fs::read_to_string(database.join("status")).ok()?;
        let stanza = status.split("\n\n").find(|stanza| field(stanza, "Package: ") == Some(name))?;
        Some(Self { name: name.into(), version: field(stanza, "Version: ")?.into() })
    }

    /// Debian's own revisions do not count: they differ between architectures, and seldom change a call.
    fn release(&self) -> &str {
        self.version.rsplit_once('-').map_or(&self.version, |(release, _)| release)
    }

    /// Refuses a follower's program that is known to be another version than the leader's.
    pub fn check(leaders: Option<&Self>, follower: &Program) -> Result<(), String> {
        let Some((leaders, own)) = leaders.and_then(|leaders| Some((leaders, Self::of(follower)?))) else {
            return Ok(());
        };
        if (&leaders.name, leaders.release()) == (&own.name, own.release()) {
            return Ok(());
        }
        let [leaders, own] = [leaders, &own].map(|package| format!("{} {}", package.name, package.version));
        Err(format!(
            "{} is a different version of the program: the leader has {leaders}, and the follower {own}; \
            install the same version for both",
            follower.path.display(),
        ))
    }
}

fn field<'a>(stanza: &'a str, key: &str) -> Option<&'a str> {
    stanza.lines().find_map(|line| line.strip_prefix(key))
}
