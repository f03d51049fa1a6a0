//! A signal waits for the leader's next call. If none comes, the core stops each variant wherever it is.

use std::sync::atomic::Ordering::Relaxed;

use mvx_abi::Call;
use mvx_abi::record::frames;
use mvx_ring::pages::Phase;

use super::{Log, LogId, Site};
use crate::os::tether;

impl Log {
    pub fn has_signal_waiting(&self) -> bool {
        let status = &self.page.status;
        let signalled = status.signalled.load(Relaxed);
        // After a hand-over the first id is the program's and the second a real one. A needless stop does no harm.
        signalled != 0 && (signalled == status.runner.load(Relaxed) || self.known_pid.is_some())
    }
}

impl Site {
    pub fn interrupt(&self, id: LogId, place: usize) {
        let process = self.logs.get(&self.process_of(id)).and_then(|log| log.members[place].running());
        if let Some((log, process)) = self.logs.get(&id).zip(process) {
            tether::interrupt(process.child.0, log.status(place).runner.load(Relaxed));
        }
    }

    /// Stops the followers whose leader has been stopped in this way.
    pub fn interrupt_followers(&self) {
        for (id, log) in &self.logs {
            for (place, cursor) in log.followers().filter(|(_, cursor)| cursor.status.phase() == Phase::Computing) {
                let is_local = self.variants[place].local.is_some() && cursor.side.calls() < log.page.side.calls();
                let next = is_local.then(|| log.page.call_after(cursor.side.position())).flatten();
                if next.is_some_and(|next| {
                    frames(next.as_bytes()).next().is_some_and(|enter| enter.head.index() == Call::INTERRUPT)
                }) {
                    self.interrupt(*id, place);
                }
            }
        }
    }
}
