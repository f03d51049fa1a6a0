//! A successor must have neither more nor less power than the leader that it replaces.

use std::os::unix::fs::MetadataExt;

const FIELDS: [&str; 5] = ["Uid:", "Gid:", "Groups:", "Cap", "NoNewPrivs:"];
const PLACES: [&str; 6] = ["root", "ns/mnt", "ns/user", "ns/net", "ns/ipc", "ns/uts"];

/// False also if the core may not look.
pub fn are_equal(one: u32, other: u32) -> bool {
    let credentials = |pid: u32| {
        let status = std::fs::read(format!("/proc/{pid}/status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        Some(status.lines().filter(|line| FIELDS.iter().any(|field| line.starts_with(field))).collect::<String>())
    };
    let identity =
        |pid: u32, place: &str| std::fs::metadata(format!("/proc/{pid}/{place}")).ok().map(|it| (it.dev(), it.ino()));
    credentials(one).is_some_and(|own| Some(own) == credentials(other))
        && identity(one, "root").is_some()
        // A kernel may be built without a kind of namespace.
        && PLACES.iter().all(|place| identity(one, place) == identity(other, place))
}
