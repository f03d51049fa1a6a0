//! What the supervisor makes of news from the variants' guards.

use mvx_abi::Call;

use crate::job::Policy;
use crate::report::{Divergence, variant_name};
use crate::site::{LogId, Missing};
use crate::supervisor::verdict::Ground;
use crate::supervisor::{Run, Stop};
use crate::wire::GuardNews;
use crate::{Error, ErrorKind, diagnosis};

impl Run<'_> {
    pub(in crate::supervisor) fn hear_guard(&mut self, place: usize, news: GuardNews) -> Result<(), Stop> {
        match news {
            GuardNews::Consent { log, call, withdraws } => {
                self.site.consent(log, place, bytemuck::cast(call), withdraws)
            }
            GuardNews::Faulted { log, signal } => self.note_fault(log, place, signal),
            GuardNews::Lacks(lack @ Missing::DisjointCode) if self.options.rules.policy == Policy::Strict => {
                let problem = format!("under the strict policy {} lacks {}", variant_name(place), lack.text());
                return Err(Error::new(ErrorKind::Unmonitorable, problem).into());
            }
            GuardNews::Lacks(lack) => self.lack(place, lack),
        }
        Ok(())
    }

    pub(super) fn lack(&mut self, place: usize, lack: Missing) {
        let known = self.books.report.variants.get_mut(self.indices[place]).map(|variant| &mut variant.missing);
        known
            .filter(|known| !known.iter().any(|text| text == lack.text()))
            .into_iter()
            .for_each(|it| it.push(lack.text().into()));
    }

    /// No honest shim comes to the gate without consent, so this variant is hijacked.
    pub(in crate::supervisor) fn trespass(&self, log: LogId, place: usize, number: u32) -> Stop {
        let call = Call::from_registers(number, [0; 6]).spec.name;
        let summary =
            format!("{} made {call} behind the monitor's back, and the kernel stopped it", variant_name(place));
        let found = diagnosis::corruption(self.site.logs.get(&log), place);
        // No follower is party to a leader's.
        let ground = if place == 0 { Ground::Hijacked } else { Ground::Alone };
        Stop::diverged(Divergence { summary, syscall: Some(call.into()), ..found }, log, place, ground)
    }
}
