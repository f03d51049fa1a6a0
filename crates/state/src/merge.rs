//! Brings a follower's copy of a mapped file up to date with what processes outside the run have written.
//!
//! The leader sees only that its mapping has changed, and its own stores change it too. The follower has made those
//! stores itself, with its own addresses, and must keep them.

const WORD: usize = 8;

/// Some bytes of a file: the leader's at its last look, the leader's now, and the follower's now.
pub struct Change<'a> {
    pub old: &'a [u8],
    pub new: &'a [u8],
    pub own: &'a mut [u8],
}

fn is_address(word: &[u8; WORD]) -> bool {
    (1 << 40..1 << 48).contains(&u64::from_le_bytes(*word))
}

impl Change<'_> {
    /// Whether a word has changed only in the leader, which no store of the program's explains.
    pub fn shows_outsider(&self) -> bool {
        let [old, new, own] = [self.old, self.new, &*self.own].map(|bytes| bytes.as_chunks::<WORD>().0);
        old.iter().zip(new).zip(own).any(|((old, new), own)| own == old && new != old)
    }

    /// For a file that an outsider writes: takes each word that has changed, unless both variants have an address there.
    pub fn apply(&mut self) {
        let [old, new] = [self.old, self.new].map(|bytes| bytes.as_chunks::<WORD>().0);
        for ((old, new), own) in old.iter().zip(new).zip(self.own.as_chunks_mut().0) {
            if new != old && (own == old || !is_address(own) || !is_address(new)) {
                *own = *new;
            }
        }
    }
}
