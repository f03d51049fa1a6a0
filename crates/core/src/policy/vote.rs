//! Counts a vote. A follower that disagrees opens it, and it stays open until the other followers have come to the
//! same call. The leader waits meanwhile, so nothing that is in dispute takes effect.

use super::{Finding, FollowerProgress};
use crate::model::VariantId;

/// The count, and the largest group of opponents that agree with each other.
type Tally = (Count, Vec<VariantId>);

/// The vote on one log.
#[derive(Default)]
pub struct Vote {
    /// One for each follower that disagrees with the leader.
    pub findings: Vec<Finding>,
    /// The most calls that one of them had agreed to. The next is in dispute.
    pub agreed: u64,
}

impl Vote {
    /// `silent` are the followers that have opposed the leader in no vote, and `progress` is `None` if the log is gone.
    pub fn tally(&self, voters: usize, silent: &[VariantId], progress: Option<&Vec<FollowerProgress>>) -> Tally {
        let behind = progress.into_iter().flatten().filter(|it| it.agreed <= self.agreed && !it.is_level);
        let undecided = behind.filter(|it| silent.contains(&it.variant)).count();
        let allies_of = |one: &Finding| -> Vec<_> {
            let agrees = |it: &Finding| it.claim.is_some() && (it.agreed, &it.claim) == (one.agreed, &one.claim);
            self.findings.iter().filter(|it| it.variant == one.variant || agrees(it)).map(|it| it.variant).collect()
        };
        let allies = progress.and(self.findings.iter().map(allies_of).max_by_key(Vec::len)).unwrap_or_default();
        (count(voters, 1 + silent.len() - undecided, allies.len(), undecided), allies)
    }
}

/// What the votes so far come to.
#[derive(Debug, PartialEq, Eq)]
pub enum Count {
    Open,
    ForLeader,
    /// For the largest group of opponents.
    AgainstLeader,
    Tie,
}

/// `support` includes the leader. `opposition` is the largest group of opponents that agree with each other.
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
    fn a_vote_stays_open_only_while_it_can_be_won() {
        assert_eq!(count(3, 1, 1, 1), Count::Open);
        assert_eq!(count(5, 3, 1, 1), Count::ForLeader);
        assert_eq!(count(5, 1, 1, 1), Count::Tie);
    }
}
