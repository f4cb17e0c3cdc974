//! A bounded cache of plans.

use crate::{Result, lock};
use std::sync::{Arc, Mutex};

/// Keeps the most recently used plans, up to a count and a size. A plan that is held elsewhere is
/// never evicted and counts towards neither bound, which is how a user's plan stays ready.
pub struct PlanCache<K, V> {
    most_plans: usize,
    most_bytes: usize,
    /// Least recently used first.
    entries: Mutex<Vec<Entry<K, V>>>,
}

struct Entry<K, V> {
    key: K,
    plan: Arc<V>,
    bytes: usize,
}

impl<K: PartialEq + Clone, V> PlanCache<K, V> {
    /// An empty cache.
    pub fn new(most_plans: usize, most_bytes: usize) -> Self {
        Self { most_plans, most_bytes, entries: Mutex::default() }
    }

    /// Finds a plan, or makes one of about `bytes` bytes. Planning is slow, so it holds no lock.
    pub fn get(&self, key: &K, bytes: usize, make: impl FnOnce() -> Result<V>) -> Result<Arc<V>> {
        if let Some(plan) = self.find(key) {
            return Ok(plan);
        }
        let plan = Arc::new(make()?);
        let mut entries = lock(&self.entries);
        if let Some(rival) = Self::touch(&mut entries, key) {
            return Ok(rival);
        }
        entries.push(Entry { key: key.clone(), plan: plan.clone(), bytes });
        drop(entries);
        self.shrink_to(self.most_plans - 1, self.most_bytes.saturating_sub(bytes));
        Ok(plan)
    }

    /// A plan that has been made.
    pub fn find(&self, key: &K) -> Option<Arc<V>> {
        Self::touch(&mut lock(&self.entries), key)
    }

    /// Drops every plan that is not held elsewhere.
    pub fn clear(&self) {
        self.shrink_to(0, 0);
    }

    fn touch(entries: &mut [Entry<K, V>], key: &K) -> Option<Arc<V>> {
        let position = entries.iter().rposition(|entry| entry.key == *key)?;
        entries[position..].rotate_left(1);
        entries.last().map(|entry| entry.plan.clone())
    }

    fn shrink_to(&self, most_plans: usize, most_bytes: usize) {
        let mut evicted = Vec::new();
        let mut entries = lock(&self.entries);
        let (mut plans, mut bytes) = (0, 0usize);
        for position in (0..entries.len()).rev() {
            if Arc::strong_count(&entries[position].plan) == 1 {
                plans += 1;
                bytes = bytes.saturating_add(entries[position].bytes);
                if plans > most_plans || bytes > most_bytes {
                    evicted.push(entries.remove(position));
                }
            }
        }
        // Destroying a plan can wait for a device, so the lock goes first.
        drop(entries);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_cached(cache: &PlanCache<u32, ()>, key: u32) -> bool {
        lock(&cache.entries).iter().any(|entry| entry.key == key)
    }

    #[test]
    fn evicts_the_least_recently_used_plan_that_is_not_held() {
        let cache = PlanCache::new(2, 1000);
        let held = cache.get(&0, 1, || Ok(())).unwrap();
        for key in [1, 2, 1, 3] {
            cache.get(&key, 1, || Ok(())).unwrap();
        }
        assert_eq!([0, 1, 2, 3].map(|key| is_cached(&cache, key)), [true, true, false, true]);
        cache.clear();
        assert!(Arc::ptr_eq(&held, &cache.get(&0, 1, || unreachable!()).unwrap()));
        assert!(!is_cached(&cache, 3));
    }

    #[test]
    fn size_bounds_the_cache_too() {
        let cache = PlanCache::new(100, 10);
        for key in 0..3 {
            cache.get(&key, 4, || Ok(())).unwrap();
        }
        assert_eq!([0, 1, 2].map(|key| is_cached(&cache, key)), [false, true, true]);
    }
}
