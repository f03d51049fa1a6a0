//! The library's threads. They do the blocking, so that its futures need no particular runtime.

use nix::sys::signal::{SigSet, SigmaskHow};

use crate::Error;
use crate::connection::failure;

/// The thread has every signal blocked, so that it never takes one that the host is waiting for.
pub fn spawn(work: impl FnOnce() + Send + 'static) -> Result<(), Error> {
    let before = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK);
    let spawned = std::thread::Builder::new().name("mvx".into()).spawn(work);
    let _ = before.and_then(|before| before.thread_set_mask());
    spawned.map(drop).map_err(|error| failure("start a thread", error))
}

/// Starts `work` at once. If the future is dropped, so is the result.
pub fn run<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> impl Future<Output = Result<T, Error>> {
    let (sender, result) = async_channel::bounded(1);
    let spawned = spawn(move || _ = sender.try_send(work()));
    async move {
        spawned?;
        result.recv().await.map_err(|error| failure("get a thread's result", error))
    }
}
