//! Voting. A follower that dissents opens a ballot, which stays open until the other followers have come to the same
//! call. The leader waits for the dissenter meanwhile, so nothing that is in dispute takes effect.

use mvx_abi::Call;
use mvx_abi::record::frames;
use mvx_ring::pages::Phase;

use super::Run;
use super::verdict::{Dissent, End, Ground};
use crate::report::Action;
use crate::site::{Log, LogId};

pub struct Ballot {
    log: LogId,
    /// The calls that the first dissenter had agreed to. The next is in dispute.
    agreed: u64,
    dissents: Vec<Dissent>,
}

impl Ballot {
    pub fn has_dissent_of(&self, place: usize) -> bool {
        self.dissents.iter().any(|dissent| dissent.place == place)
    }

    /// Forgets a follower that has been dropped. Returns whether any dissent is left.
    pub fn withdraw(&mut self, place: usize) -> bool {
        self.dissents.retain(|dissent| dissent.place != place);
        !self.dissents.is_empty()
    }

    /// Whether a follower that has not dissented has got past the disputed call, or as far as the leader is.
    fn has_support_of(&self, log: &Log, place: usize) -> bool {
        let Some((_, cursor)) = log.followers().find(|(other, _)| *other == place) else { return true };
        let (own, leader) = (&cursor.side, &log.page.side);
        let awaits_leader = cursor.status.phase() == Phase::Arrived && log.page.status.phase() == Phase::Computing;
        own.calls() > self.agreed
            || own.calls() >= leader.calls() && own.position() >= leader.position() && !awaits_leader
    }
}

/// What the votes so far come to.
#[derive(Debug, PartialEq, Eq)]
enum Count {
    Open,
    ForLeader,
    /// For the largest group of dissenters.
    AgainstLeader,
    Tie,
}

/// `support` includes the leader. `opposition` is the largest group of dissenters that agree with each other.
fn count(voters: usize, support: usize, opposition: usize, undecided: usize) -> Count {
    let is_majority = |votes: usize| 2 * votes > voters;
    if is_majority(support) {
        Count::ForLeader
    } else if !is_majority(support.max(opposition) + undecided) {
        Count::Tie
    } else if undecided == 0 {
        Count::AgainstLeader
    } else {
        Count::Open
    }
}

/// Whether two dissenters have done the same, as far as their evidence shows.
fn are_allies(log: &Log, one: &Dissent, other: &Dissent) -> bool {
    let view = |dissent: &Dissent| {
        let cursor = log.members[dissent.place].cursor.as_ref()?;
        let trail = cursor.trail();
        let own = &trail.mismatch.follower;
        let claim = match dissent.ground {
            Ground::Mismatch => [own.record.as_bytes(), &own.window, &own.head.to_le_bytes()].concat(),
            Ground::LateLeader => trail.arrived[0].to_le_bytes().into(),
            Ground::Alone | Ground::Spinning | Ground::Hijacked => return None,
        };
        Some((cursor.side.calls(), claim))
    };
    one.place == other.place || view(one).is_some_and(|view_of_one| Some(view_of_one) == view(other))
}

fn has_crashed(log: &Log, dissent: &Dissent) -> bool {
    log.members[dissent.place].cursor.as_ref().map(|cursor| cursor.trail()).is_some_and(|trail| match dissent.ground {
        Ground::Mismatch => {
            frames(trail.mismatch.follower.record.as_bytes()).next().is_some_and(|own| own.head.index() == Call::FAULT)
        }
        _ => trail.arrived[0] == Call::FAULT as u64 + 1,
    })
}

impl Run<'_> {
    pub(super) async fn cast(&mut self, dissent: Dissent) -> Result<(), End> {
        if dissent.ground == Ground::Spinning {
            return Err(self.abort(dissent, Some("no variant is in a minority".into())).await);
        }
        let log = self.site.logs.get(&dissent.log);
        let agreed = log.and_then(|log| log.members[dissent.place].cursor.as_ref()).map_or(0, |own| own.side.calls());
        self.site.review(dissent.place);
        match self.ballots.iter_mut().find(|ballot| ballot.log == dissent.log) {
            Some(ballot) => {
                ballot.agreed = ballot.agreed.max(agreed);
                ballot.dissents.push(dissent);
            }
            None => self.ballots.push(Ballot { log: dissent.log, agreed, dissents: vec![dissent] }),
        }
        Ok(())
    }

    /// Closes each ballot whose outcome is certain.
    pub(super) async fn count_votes(&mut self) -> Result<(), End> {
        while let Some((position, (count, allies))) = self
            .ballots
            .iter()
            .map(|ballot| self.tally(ballot))
            .enumerate()
            .find(|(_, (count, _))| *count != Count::Open)
        {
            let Ballot { mut dissents, agreed, log } = self.ballots.remove(position);
            match count {
                Count::ForLeader => {
                    for dissent in dissents {
                        self.go_on_without(vec![dissent.place], dissent, Action::Outvoted).await;
                    }
                }
                Count::AgainstLeader => {
                    dissents.retain(|dissent| allies.contains(&dissent.place));
                    let dissent = dissents.swap_remove(0);
                    if self.site.logs.get(&log).is_some_and(|log| has_crashed(log, &dissent)) {
                        return Err(self.abort(dissent, Some("the majority has crashed".into())).await);
                    }
                    self.depose(dissent, &allies, agreed).await?;
                }
                Count::Tie | Count::Open => {
                    let obstacle = format!("no majority of the {} variants agrees", self.site.followers().count() + 1);
                    return Err(self.abort(dissents.swap_remove(0), Some(obstacle)).await);
                }
            }
        }
        Ok(())
    }

    /// Also returns the places of the largest group of dissenters.
    fn tally(&self, ballot: &Ballot) -> (Count, Vec<usize>) {
        let log = self.site.logs.get(&ballot.log);
        let (mut support, mut undecided) = (1, 0);
        for place in self.site.followers().filter(|place| self.has_a_say(*place)) {
            *(if log.is_none_or(|log| ballot.has_support_of(log, place)) { &mut support } else { &mut undecided }) += 1;
        }
        let allies_of = |one: &Dissent| -> Vec<usize> {
            let allies = ballot.dissents.iter().filter(|other| log.is_some_and(|log| are_allies(log, one, other)));
            allies.map(|ally| ally.place).collect()
        };
        let allies = ballot.dissents.iter().map(allies_of).max_by_key(Vec::len).unwrap_or_default();
        (count(self.site.followers().count() + 1, support, allies.len(), undecided), allies)
    }
}

#[cfg(test)]
mod tests {
    use super::{Count, count};

    #[test]
    fn only_more_than_half_is_a_majority() {
        assert_eq!(count(3, 2, 1, 0), Count::ForLeader);
        assert_eq!(count(3, 1, 2, 0), Count::AgainstLeader);
        assert_eq!(count(3, 1, 1, 0), Count::Tie);
        assert_eq!(count(2, 1, 1, 0), Count::Tie);
        assert_eq!(count(4, 2, 2, 0), Count::Tie);
    }

    #[test]
    fn a_ballot_stays_open_only_while_it_can_be_won() {
        assert_eq!(count(3, 1, 1, 1), Count::Open);
        assert_eq!(count(5, 3, 1, 1), Count::ForLeader);
        assert_eq!(count(5, 1, 1, 1), Count::Tie);
    }
}
