//! Joins a flow to tokio: callers read and write it directly, and a task wakes them as the device completes work.

use std::io::{self, IoSlice};
use std::os::fd::OwnedFd;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::cm::Event;
use super::flow::Flow;
use super::verbs::{Direction, QueuePair};
use crate::tls::Wire;

/// How long the last sends of a dropped stream, such as a TLS alert, get to arrive.
const PARTING: Duration = Duration::from_millis(500);

struct State {
    flow: Flow,
    /// The peer has hung up. Sends on their way may still turn out to have arrived.
    disconnected: bool,
    /// The first failure, after which nothing more will complete.
    failure: Option<io::Error>,
    reader: Option<Waker>,
    writer: Option<Waker>,
}

impl State {
    fn note(&mut self, outcome: io::Result<()>) {
        self.failure = self.failure.take().or(outcome.err());
    }

    fn working(&self) -> io::Result<()> {
        self.failure.as_ref().map_or(Ok(()), |failure| Err(io::Error::new(failure.kind(), failure.to_string())))
    }

    fn connected(&self) -> io::Result<()> {
        if self.disconnected { Err(io::ErrorKind::UnexpectedEof.into()) } else { self.working() }
    }

    /// Returns credits that are due, and wakes whoever can go on.
    fn settle(&mut self) {
        if self.connected().is_ok() {
            let outcome = self.flow.return_credits();
            self.note(outcome);
        }
        let ended = self.connected().is_err();
        let reader = self.reader.take_if(|_| ended || self.flow.can_read());
        let writer = self.writer.take_if(|_| ended || self.flow.can_write() || self.flow.delivered());
        reader.into_iter().chain(writer).for_each(Waker::wake);
    }
}

#[derive(Clone)]
struct Shared(Arc<Mutex<State>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Stream {
    shared: Shared,
    /// Dropping it tells the driver to finish.
    _alive: oneshot::Sender<()>,
}

impl Stream {
    /// Takes over an established connection. The task ends once the stream is dropped and has disconnected.
    pub fn start(queue: QueuePair, events: AsyncFd<OwnedFd>) -> io::Result<(Self, JoinHandle<()>)> {
        let (sends, receives) = (queue.watch(Direction::Send)?, queue.watch(Direction::Receive)?);
        let state = State { flow: Flow::new(queue), disconnected: false, failure: None, reader: None, writer: None };
        let shared = Shared(Arc::new(Mutex::new(state)));
        let (alive, dropped) = oneshot::channel();
        let driver = Driver { events, sends, receives, shared: shared.clone() };
        Ok((Self { shared, _alive: alive }, tokio::spawn(driver.run(dropped))))
    }
}

impl Wire for Stream {}

impl AsyncRead for Stream {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let mut state = self.shared.lock();
        if !state.flow.can_read() {
            state.connected()?;
            state.reader = Some(cx.waker().clone());
            return Poll::Pending;
        }
        // The bytes are good even if their buffer cannot be posted again.
        let outcome = state.flow.read(buf);
        state.note(outcome);
        state.settle();
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Stream {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(buf)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let mut state = self.shared.lock();
        state.connected()?;
        if !state.flow.can_write() {
            state.writer = Some(cx.waker().clone());
            return Poll::Pending;
        }
        Poll::Ready(state.flow.write(bufs))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// Sends nothing: TLS has already marked the end.
    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut state = self.shared.lock();
        if state.flow.delivered() {
            return Poll::Ready(Ok(()));
        }
        state.working()?;
        state.writer = Some(cx.waker().clone());
        Poll::Pending
    }
}

struct Driver {
    events: AsyncFd<OwnedFd>,
    sends: AsyncFd<OwnedFd>,
    receives: AsyncFd<OwnedFd>,
    shared: Shared,
}

impl Driver {
    async fn run(self, dropped: oneshot::Receiver<()>) {
        tokio::select! {
            () = self.turn_until(|_| false) => return,
            _ = dropped => {}
        }
        let _ = timeout(PARTING, self.turn_until(|state| state.disconnected || state.flow.delivered())).await;
    }

    /// Also ends at a failure.
    async fn turn_until(&self, done: fn(&State) -> bool) {
        let finished = |state: &State| state.failure.is_some() || done(state);
        while !finished(&self.shared.lock()) {
            let outcome = self.turn().await;
            let mut state = self.shared.lock();
            state.note(outcome);
            if state.disconnected || state.failure.is_some() {
                // What arrived before the end is still to be read.
                let outcome = state.flow.complete(Direction::Receive);
                state.note(outcome);
            }
            state.settle();
        }
    }

    async fn turn(&self) -> io::Result<()> {
        let (ready, direction) = tokio::select! {
            ready = self.sends.readable() => (ready, Some(Direction::Send)),
            ready = self.receives.readable() => (ready, Some(Direction::Receive)),
            ready = self.events.readable() => (ready, None),
        };
        ready?.clear_ready();
        let mut state = self.shared.lock();
        if let Some(direction) = direction {
            return state.flow.complete(direction);
        }
        loop {
            match state.flow.queue.id().take_event() {
                Ok(Event::Disconnected) => state.disconnected = true,
                Ok(Event::Done | Event::Request(_) | Event::Other) => {}
                Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => return Ok(()),
                Ok(Event::Failed(cause)) | Err(cause) => return Err(cause),
            }
        }
    }
}
