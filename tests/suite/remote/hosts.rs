//! A follower's host: a daemon on loopback, or in namespaces of its own. The wire benchmark shares this module.

use crate::harness::procfs::Process;
use crate::harness::{Job, Launch, MVX, Mode, Sandbox, require_root};
use crate::service::{Service, page};
use anyhow::{Context, Result, ensure};
use nix::sched::{CloneFlags, setns, unshare};
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

pub const SYSTEM_PROGRAMS: [&str; 2] = ["/usr/bin", "/usr/sbin"];

/// A running `mvx follow`.
pub struct Daemon {
    pub job: Job,
    pub address: String,
    key: String,
    transport: &'static str,
}

impl Daemon {
    pub fn start(sandbox: &Sandbox, transport: &'static str) -> Result<Self> {
        Self::launch(sandbox, sandbox.bare(MVX), ("127.0.0.1", transport), &SYSTEM_PROGRAMS)
    }

    /// `mvx` is a command that ends in the binary's path.
    pub fn launch(
        sandbox: &Sandbox,
        mvx: Launch,
        (ip, transport): (&str, &'static str),
        allowed: &[&str],
    ) -> Result<Self> {
        Self::listen(sandbox, mvx, (&format!("{ip}:0"), transport), allowed)
    }

    pub fn listen(
        sandbox: &Sandbox,
        mvx: Launch,
        (address, transport): (&str, &'static str),
        allowed: &[&str],
    ) -> Result<Self> {
        let key = sandbox.aside("key");
        if !Path::new(&key).exists() {
            sandbox.bare(MVX).args(["keygen", &key]).output()?;
        }
        let options = ["follow", "--listen", address, "--key", &key, "--transport", transport, "--allow"];
        let job = mvx.args(options).args(allowed).spawn()?;
        let address = || Some(job.stderr().split_once("listening on ")?.1.split_once(' ')?.0.to_owned());
        job.wait_until("the daemon to listen", || Ok(address().is_some()))?;
        Ok(Self { address: address().context("no address")?, job, key, transport })
    }

    pub fn mode(&self) -> Mode {
        self.mode_through(&self.address)
    }

    pub fn mode_through(&self, address: &str) -> Mode {
        Mode::Monitored(Vec::new()).with(&["--follower", address, "--key", &self.key, "--transport", self.transport])
    }

    /// Every process beside the one that was started, unreaped ones included.
    pub fn descendants(&self) -> Vec<Process> {
        self.job.processes().into_iter().filter(|process| process.pid != self.job.pid()).collect()
    }
}

/// Moves this thread, and so all that it starts, to a new network namespace until it is dropped.
struct OwnNetwork(File);

impl OwnNetwork {
    fn enter() -> Result<Self> {
        let home = File::open("/proc/thread-self/ns/net")?;
        unshare(CloneFlags::CLONE_NEWNET)?;
        Ok(Self(home))
    }
}

impl Drop for OwnNetwork {
    fn drop(&mut self) {
        setns(&self.0, CloneFlags::CLONE_NEWNET).expect("cannot return to the first network namespace");
    }
}

/// The leader's host, which is this thread's, and a cable to the follower's. That one has its own pids, and an empty
/// working directory.
pub struct TwoHosts {
    pub daemon: Daemon,
    /// The working directory as the follower's host has it.
    pub far_work: PathBuf,
    _network: OwnNetwork,
}

impl TwoHosts {
    pub fn new(sandbox: &Sandbox, transport: &'static str) -> Result<Self> {
        require_root()?;
        let network = OwnNetwork::enter()?;
        let (near, work) = (nix::unistd::gettid().to_string(), sandbox.aside("work"));
        // The cable is made before the new pid namespace hides the other end's id.
        let cable = format!(
            "ip link add far type veth peer name near netns {near}
             ip address add 192.0.2.2/24 dev far
             ip link set far up
             exec unshare --mount --pid --fork --mount-proc sh -ec \"$@\""
        );
        let boot = format!("mount -t tmpfs none {work}; cd /; exec \"$@\"");
        let mvx = sandbox.bare("unshare").args(["--net", "sh", "-ec", &cable, "sh", &boot, "sh", MVX]);
        let daemon = Daemon::launch(sandbox, mvx, ("192.0.2.2", transport), &["/usr/bin", "/usr/sbin", &work])?;
        let connect = "ip link set lo up; ip address add 192.0.2.1/24 dev near; ip link set near up";
        sandbox.bare("sh").args(["-ec", connect]).output()?;
        let far_work = format!("/proc/{}/root{work}", daemon.job.pid()).into();
        Ok(Self { daemon, far_work, _network: network })
    }

    /// Gives the follower's host a file of the working directory.
    pub fn give(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        let path = self.far_work.join(name);
        fs::create_dir_all(path.parent().context("no directory")?)?;
        Ok(fs::write(path, contents)?)
    }

    /// The bytes that have crossed the cable both ways, with all headers.
    pub fn traffic(&self) -> Result<u64> {
        let table = fs::read_to_string("/proc/thread-self/net/dev")?;
        let line = table.lines().find_map(|line| line.trim().strip_prefix("near:")).context("no cable")?;
        Ok(line.split_whitespace().step_by(8).map(str::parse::<u64>).sum::<Result<_, _>>()?)
    }

    /// Gives both hosts so many different pages of 12 KB.
    pub fn publish_pages(&self, sandbox: &Sandbox, count: u64) -> Result<()> {
        fs::create_dir_all(sandbox.work().join("site"))?;
        (0..count).try_for_each(|number| {
            let (name, page) = (format!("site/{number}.html"), numbered_page(number));
            sandbox.write(&name, &page).and_then(|()| self.give(&name, &page))
        })
    }

    /// Asks for those `pages` in turn, one request at a time, and returns the traffic that each caused.
    pub fn traffic_per_request(&self, service: &Service, requests: u64, pages: u64) -> Result<u64> {
        let mut stream = BufReader::new(service.connect()?);
        let before = self.traffic()?;
        for number in (0..requests).map(|request| request % pages) {
            let page = numbered_page(number);
            stream.get_mut().write_all(format!("GET /{number}.html HTTP/1.1\r\nHost: localhost\r\n\r\n").as_bytes())?;
            (&mut stream).lines().map_while(Result::ok).find(String::is_empty).context("no answer")?;
            let mut body = vec![0; page.len()];
            stream.read_exact(&mut body)?;
            ensure!(body == page.as_bytes(), "the page arrived changed");
        }
        Ok((self.traffic()? - before) / requests)
    }
}

pub fn numbered_page(number: u64) -> String {
    page().replace("line", &format!("{number:04}")).repeat(3)
}
