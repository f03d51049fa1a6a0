//! Values that the program hands to the kernel only to get them back. Each variant keeps its own, uncompared.

use alloc::vec::Vec;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Timer(u32),
    Queue(u32),
    /// The token that the kernel holds for an epoll registration.
    Epoll(u64),
    /// A context of Linux AIO, by its address. The value is the number of its slots.
    AioRing(u64),
    /// A set of ethtool's strings, and the hash of an interface's name. The value is the count that the program was told.
    Strings(u32, u64),
}

#[derive(Default)]
pub struct Values(Vec<(Key, u64)>);

/// For the child of a fork, which inherits no context of Linux AIO.
impl Clone for Values {
    fn clone(&self) -> Self {
        Self(self.0.iter().filter(|(key, _)| !matches!(key, Key::AioRing(_))).copied().collect())
    }
}

impl Values {
    #[inline]
    fn find(&self, key: Key) -> Result<usize, usize> {
        self.0.binary_search_by_key(&key, |(key, _)| *key)
    }

    #[inline]
    pub fn get(&self, key: Key) -> Option<u64> {
        self.find(key).ok().map(|index| self.0[index].1)
    }

    pub fn set(&mut self, key: Key, value: u64) {
        match self.find(key) {
            Ok(index) => self.0[index].1 = value,
            Err(index) => self.0.insert(index, (key, value)),
        }
    }

    /// The token and the data of each epoll registration.
    pub fn registrations(&self) -> impl Iterator<Item = [u64; 2]> {
        self.0.iter().filter_map(|(key, data)| if let Key::Epoll(token) = key { Some([*token, *data]) } else { None })
    }

    pub fn remove(&mut self, key: Key) {
        if let Ok(index) = self.find(key) {
            self.0.remove(index);
        }
    }
}
