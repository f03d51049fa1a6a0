//! What a divergence or a lost follower leads to. Every one passes through here, before anything is killed.

use super::Run;
use super::verdict::{Dissent, End, Ground, Stop};
use crate::Error;
use crate::diagnosis::Scene;
use crate::job::{Event, OnDivergence};
use crate::report::{Action, Divergence, variant_name};
use crate::site::LogId;

impl Run<'_> {
    pub(super) async fn respond(&mut self, stop: Stop) -> Result<(), End> {
        let mut dissent = match stop {
            Stop::Failed(error) => return Err(error.into()),
            Stop::Lost { place, .. } if self.site.variants[place].is_dropped => return Ok(()),
            Stop::Diverged(dissent) if dissent.place != 0 && !self.has_a_say(dissent.place) => {
                return Ok(());
            }
            // They are late because of the hand-over, which has a time limit of its own.
            Stop::Diverged(dissent) if self.hand_over.is_under_way() && dissent.ground == Ground::LateLeader => {
                return Ok(());
            }
            Stop::Lost { error, .. } if self.hand_over.is_under_way() => {
                return Err(self.fail_hand_over(&error.to_string()).await);
            }
            Stop::Diverged(dissent) if self.hand_over.is_under_way() => {
                return Err(self.fail_hand_over(&dissent.divergence.summary).await);
            }
            Stop::Lost { place, error } => return self.lose(place, error).await,
            Stop::Diverged(dissent) => *dissent,
        };
        dissent.divergence.response.indices.clone_from(&self.indices);
        match self.options.on_divergence {
            OnDivergence::Abort => Err(self.abort(dissent, None).await),
            OnDivergence::Restart => Err(self.restart(dissent).await),
            _ if dissent.ground == Ground::Hijacked => {
                Err(self.abort(dissent, Some("the leader's shim cannot be trusted any more".into())).await)
            }
            OnDivergence::Vote => self.cast(dissent).await,
            // A leader that is on its own has nobody to diverge from.
            OnDivergence::Log if self.books.report.unprotected => Ok(()),
            OnDivergence::Log => {
                let followers = self.site.followers().collect();
                self.go_on_without(followers, dissent, Action::Logged).await;
                Ok(())
            }
        }
    }

    /// Whether what the follower at `place` does still counts. One that has dissented has had its say.
    pub(super) fn has_a_say(&self, place: usize) -> bool {
        !self.site.variants[place].is_dropped && !self.ballots.iter().any(|ballot| ballot.has_dissent_of(place))
    }

    /// `obstacle` is why the options' wish cannot be met.
    pub(super) async fn abort(&mut self, dissent: Dissent, obstacle: Option<String>) -> End {
        let mut divergence = self.stop_all(dissent).await;
        divergence.response.obstacle = obstacle;
        self.books.record(divergence);
        End::Aborted
    }

    async fn restart(&mut self, dissent: Dissent) -> End {
        if self.books.caller.has_asked_to_end(self.options.timeout) {
            return self.abort(dissent, Some("the program was being stopped".into())).await;
        }
        let Some(delay) = self.books.backoff.next() else {
            let obstacle = format!("--restart-limit allows {} restarts in a row", self.options.restart_limit);
            return self.abort(dissent, Some(obstacle)).await;
        };
        let mut divergence = self.stop_all(dissent).await;
        divergence.response.action = Action::Restarted;
        self.publish(divergence);
        self.books.announce(Event::Restarting { delay });
        End::Restart(delay)
    }

    async fn stop_all(&mut self, dissent: Dissent) -> Divergence {
        let Dissent { mut divergence, log, place, scene, .. } = dissent;
        self.site.freeze(0);
        let scene = scene.unwrap_or_else(|| Scene::capture(&self.site, log, &mut divergence, true));
        if self.options.core_files.is_some() {
            let parties = if place == 0 { &[0][..] } else { &[0, place] };
            divergence.response.core_files = self.write_core_files(log, parties);
        }
        self.site.kill_all();
        self.explain(scene, log, &mut divergence).await;
        divergence
    }

    /// The slow part of a diagnosis. It needs the link to a remote follower, and no local variant.
    async fn explain(&mut self, scene: Scene, log: LogId, divergence: &mut Divergence) {
        let remote = scene.remote_witness().map(|position| divergence.variants[position].index);
        let remote = async { self.remotes.backtrace(remote?, log).await };
        scene.explain(divergence, remote.await, &self.books.report.variants, self.options.rules.layout).await;
    }

    /// Drops the followers at `places` because of `dissent`.
    pub(super) async fn go_on_without(&mut self, places: Vec<usize>, dissent: Dissent, action: Action) {
        let Dissent { mut divergence, log, scene, .. } = dissent;
        let scene = scene.unwrap_or_else(|| Scene::capture(&self.site, log, &mut divergence, false));
        // The others go on while the core files are written.
        for place in &places {
            self.site.freeze(*place);
            self.site.stop_waiting_for(*place);
        }
        divergence.response.core_files = self.write_core_files(log, &places);
        self.explain(scene, log, &mut divergence).await;
        divergence.response.action = action;
        divergence.response.dropped = places.iter().map(|place| self.indices[*place]).collect();
        let dropped: Vec<_> = places.iter().flat_map(|place| self.dismiss(*place, &divergence.summary)).collect();
        self.publish(divergence);
        dropped.into_iter().for_each(|event| self.books.announce(event));
    }

    async fn lose(&mut self, place: usize, error: Error) -> Result<(), End> {
        let can_go_on = match self.options.on_divergence {
            OnDivergence::Log => true,
            // The leader and one more are a majority.
            OnDivergence::Vote => self.site.followers().any(|other| other != place),
            OnDivergence::Abort | OnDivergence::Restart => false,
        };
        if !can_go_on {
            return Err(error.into());
        }
        self.site.freeze(place);
        self.site.stop_waiting_for(place);
        let dropped = self.dismiss(place, &error.to_string());
        self.warn(&format!("{error}; the run goes on without {}", variant_name(self.indices[place]))).await;
        self.count_calls();
        self.books.write_report();
        dropped.into_iter().for_each(|event| self.books.announce(event));
        Ok(())
    }

    /// Kills a follower that nobody waits for any more, and returns what there is to announce.
    fn dismiss(&mut self, place: usize, reason: &str) -> Vec<Event> {
        self.site.kill_variant(place);
        self.remotes.dismiss(place);
        self.excuse_from_execs(place);
        self.ballots.retain_mut(|ballot| ballot.withdraw(place));
        self.site.review(place);

        let (index, report) = (self.indices[place], &mut self.books.report);
        report.variants[index].dropped = Some(reason.into());
        report.unprotected = report.variants.iter().filter(|variant| variant.dropped.is_none()).count() == 1;
        let dropped = Event::Dropped { index, reason: reason.into() };
        [dropped].into_iter().chain(report.unprotected.then_some(Event::Unprotected)).collect()
    }

    /// Tells everyone of a divergence that the run survives.
    fn publish(&mut self, divergence: Divergence) {
        self.books.record(divergence.clone());
        self.count_calls();
        self.books.write_report();
        self.books.announce(Event::Diverged(Box::new(divergence)));
    }
}
