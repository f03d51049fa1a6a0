//! Values that the program hands to the kernel only to get them back. Each variant keeps its own, uncompared.

use alloc::vec::Vec;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Timer(u32),
    Queue(u32),
    /// The token that the kernel holds for an epoll registration.
    Epoll(u64),
}

#[derive(Clone, Default)]
pub struct Values(Vec<(Key, u64)>);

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

    pub fn remove(&mut self, key: Key) {
        if let Ok(index) = self.find(key) {
            self.0.remove(index);
        }
    }
}
