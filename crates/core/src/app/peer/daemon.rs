//! The two ways to become a peer: as `mvx follow`, or started by a core for one run.

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use mvx_link::{Connection, Key, Listener, Sessions};
use nix::sys::signal::{SigSet, Signal};
use tokio::sync::Semaphore;

use super::offer::Offer;
use super::session;
use crate::model::{Doing, Error, Transport, printable};
use crate::os::channel::Channel;
use crate::os::children;
use crate::os::signal::Signals;
use crate::os::{restrictions, spawn};
use crate::program::Sysroot;

/// How many runs a daemon serves at once.
const MAX_RUNS: usize = 256;

/// `mvx follow`.
pub struct Daemon {
    pub address: String,
    pub transport: Transport,
    pub key: PathBuf,
    /// Programs, and directories of programs.
    pub allowed: Vec<PathBuf>,
}

impl Daemon {
    /// Serves until `SIGTERM` or `SIGINT`, and gives `log` a line for each thing that an operator should know.
    /// Takes over the process's signals and children.
    ///
    /// With a sysroot, the programs are that root's, and run under qemu-user.
    pub fn run(self, sysroot: Option<&Path>, log: fn(&str)) -> Result<(), Error> {
        let transport = self.transport.over_network();
        let transport = transport.ok_or_else(|| Error::options("a follower's transport is tcp, quic or rdma"))?;
        let key = Key::load(&self.key).map_err(Error::options)?;
        let invalid = |path: &Path, error| Error::options(format_args!("cannot allow {}: {error}", path.display()));
        let resolve = |path: &PathBuf| path.canonicalize().map_err(|error| invalid(path, error));
        let allowed: Rc<[PathBuf]> = self.allowed.iter().map(resolve).collect::<Result<_, _>>()?;
        let offer = Offer { allowed: Some(allowed), sysroot: sysroot.map(Sysroot::open).transpose()? };
        spawn::raise_descriptor_limit().and(spawn::reset_sigchld()).doing("prepare the process")?;
        restrictions::obstacle().map_or(Ok(()), |obstacle| Err(Error::options(obstacle)))?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().doing("start the runtime")?;
        tokio::task::LocalSet::new().block_on(&runtime, async {
            let signals = [Signal::SIGCHLD, Signal::SIGTERM, Signal::SIGINT, Signal::SIGPIPE];
            let signals = Signals::new(SigSet::from_iter(signals)).doing("watch signals")?;
            let mut listener = Listener::bind(transport, &self.address, &key).await.map_err(Error::options)?;
            log(&format!("listening on {} ({transport})", listener.local_addr()));
            let (sessions, runs) = (Rc::new(Sessions::default()), Rc::new(Semaphore::new(MAX_RUNS)));
            loop {
                let accepted = tokio::select! {
                    accepted = listener.accept() => accepted,
                    (signal, _) = signals.next() => match signal {
                        libc::SIGTERM | libc::SIGINT => return Ok(()),
                        _ => { children::reap(); continue }
                    },
                };
                match accepted {
                    Err(refusal) => log(&printable(&refusal.to_string())),
                    Ok(it) => {
                        drop(tokio::task::spawn_local(serve(it, (sessions.clone(), runs.clone()), offer.clone(), log)))
                    }
                }
            }
        })
    }
}

/// Serves a new run to its end, or passes the connection to the run that it resumes.
async fn serve(connection: Connection, (sessions, runs): (Rc<Sessions>, Rc<Semaphore>), offer: Offer, log: fn(&str)) {
    let leader = connection.peer_addr();
    let problem = match (sessions.admit(connection).await, runs.try_acquire()) {
        (Ok(None), _) => return,
        (Err(refusal), _) => refusal.to_string(),
        (Ok(Some(_)), Err(_)) => format!("refused {leader}: already serving {MAX_RUNS} runs"),
        (Ok(Some(session)), Ok(_permit)) => match session::serve(session, offer).await {
            Ok(()) => return,
            Err(reason) => format!("ended the run of {leader}: {reason}"),
        },
    };
    log(&printable(&problem));
}

/// Listens on this host with the throw-away key that the starter sends, and serves its one run.
pub async fn serve_starter(mut starter: Channel) -> io::Result<()> {
    nix::unistd::setsid()?;
    let (transport, key): (mvx_link::Transport, Key) = starter.receive().await.ok_or(io::ErrorKind::UnexpectedEof)?;
    let address = mvx_link::own_ip(transport).map(|ip| SocketAddr::new(ip, 0).to_string());
    let listener = async { Listener::bind(transport, &address?, &key).await }.await;
    starter.send(&listener.as_ref().map(Listener::local_addr).map_err(ToString::to_string)).await?;
    let mut listener = listener.map_err(io::Error::other)?;
    let sessions = Sessions::default();
    let mut next_session = async || loop {
        if let Ok(Some(session)) = async { sessions.admit(listener.accept().await?).await }.await {
            break session;
        }
    };
    let session = next_session().await;
    let signals = Signals::new(SigSet::from_iter([Signal::SIGCHLD]))?;
    let reap = async {
        loop {
            signals.next().await;
            children::reap();
        }
    };
    tokio::select! {
        outcome = session::serve(session, Offer::default()) => outcome.map_err(io::Error::other),
        // Until then, it takes the connections that resume the first.
        _ = next_session() => Err(io::Error::other("a second run was asked for")),
        never = reap => never,
    }
}
