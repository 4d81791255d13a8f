//! Remembers something about the last few origins, since a few processes make most events.

use std::sync::Arc;

use super::event::Origin;

const CAPACITY: usize = 8;

/// Oldest first. Holding each `Arc` keeps its address from being reused.
pub(super) struct Recent<V>(Vec<(Arc<Origin>, V)>);

impl<V> Default for Recent<V> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<V> Recent<V> {
    pub fn get(&self, origin: &Arc<Origin>) -> Option<&V> {
        self.0.iter().rev().find(|(known, _)| Arc::ptr_eq(known, origin)).map(|(_, value)| value)
    }

    pub fn insert(&mut self, origin: &Arc<Origin>, value: V) {
        if self.0.len() == CAPACITY {
            self.0.remove(0);
        }
        self.0.push((origin.clone(), value));
    }
}
