//! Writes to a pipe, socket or terminal from a thread, so that a stalled reader cannot hold mvx up.
//!
//! `O_NONBLOCK` would not do: the program may share the open file.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::pipe::PIPE_BUF;

use super::output_file::OutputFile;

const MOST_QUEUED: usize = 1 << 20;
/// A reader that takes nothing for so long has stalled.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
struct State {
    /// The first piece is being written.
    pieces: VecDeque<Vec<u8>>,
    bytes: usize,
    has_thread: bool,
    is_stalled: bool,
    failure: Option<io::Error>,
}

struct Shared {
    file: OutputFile,
    state: Mutex<State>,
    progress: Condvar,
}

pub struct QueuedFile {
    shared: Arc<Shared>,
    has_reader: bool,
}

fn stalled() -> io::Error {
    io::Error::other("its reader has stalled")
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn drain(&self) {
        let mut state = self.lock();
        while let Some(piece) = state.pieces.front().cloned() {
            drop(state);
            let written = self.file.write_lines(&piece);
            state = self.lock();
            state.pieces.pop_front();
            (state.bytes, state.is_stalled) = (state.bytes - piece.len(), false);
            state.failure = state.failure.take().or(written.err());
            self.progress.notify_all();
        }
        state.has_thread = false;
    }
}

impl QueuedFile {
    /// The thread inherits the caller's signal mask, which should block all.
    pub fn new(file: OutputFile) -> Self {
        let has_reader = file.has_reader();
        Self { shared: Arc::new(Shared { file, state: Mutex::default(), progress: Condvar::new() }), has_reader }
    }

    /// Takes all of `lines` or none.
    pub fn write(&self, lines: &[u8]) -> io::Result<()> {
        if !self.has_reader {
            return self.shared.file.write_lines(lines);
        }
        let mut state = self.shared.lock();
        if state.bytes > MOST_QUEUED {
            return Err(stalled());
        } else if !state.has_thread {
            let shared = self.shared.clone();
            std::thread::Builder::new().spawn(move || shared.drain())?;
        }
        state.pieces.extend(lines.chunks(PIPE_BUF).map(<[u8]>::to_vec));
        (state.bytes, state.has_thread) = (state.bytes + lines.len(), true);
        state.failure.take().map_or(Ok(()), Err)
    }

    /// Waits for as long as the reader goes on reading.
    pub fn flush(&self) -> io::Result<()> {
        let mut state = self.shared.lock();
        while state.bytes > 0 && !state.is_stalled {
            let waited;
            (state, waited) =
                self.shared.progress.wait_timeout(state, PATIENCE).unwrap_or_else(PoisonError::into_inner);
            state.is_stalled = waited.timed_out() && state.bytes > 0;
        }
        state.failure.take().or(state.is_stalled.then(stalled)).map_or(Ok(()), Err)
    }
}
