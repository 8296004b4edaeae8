//! The plans of the one-call forms.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, PoisonError, RwLock};

use super::plan::Call;
use crate::{Conv, ConvPlan, Gemm, GemmPlan, Plan, Result, TensorDesc};

/// Planning again is cheap once the module is loaded, so a full cache just starts afresh.
const CAPACITY: usize = 1024;

/// A device's caches.
#[derive(Default)]
pub struct Caches {
    pub(super) unary: Cache<(Call, [TensorDesc; 2]), Plan>,
    pub(super) gemm: Cache<(Gemm, [TensorDesc; 3]), GemmPlan>,
    pub(super) conv: Cache<(Conv, [TensorDesc; 3]), ConvPlan>,
}

pub(super) struct Cache<K, P>(RwLock<HashMap<K, Arc<P>>>);

impl<K, P> Default for Cache<K, P> {
    fn default() -> Self {
        Self(RwLock::default())
    }
}

impl<K: Eq + Hash, P> Cache<K, P> {
    /// The plan for `key`. No lock is held while planning, so threads may each make the same one.
    pub fn get(&self, key: K, plan: impl FnOnce(&K) -> Result<P>) -> Result<Arc<P>> {
        if let Some(known) = self.0.read().unwrap_or_else(PoisonError::into_inner).get(&key) {
            return Ok(known.clone());
        }
        let plan = Arc::new(plan(&key)?);
        let mut plans = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if plans.len() >= CAPACITY {
            plans.clear();
        }
        plans.insert(key, plan.clone());
        Ok(plan)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_plans_once_and_stays_bounded() {
        let cache = Cache::default();
        for key in 0..3 * CAPACITY {
            assert_eq!(*cache.get(key, |key| Ok(2 * key)).unwrap(), 2 * key);
            assert_eq!(*cache.get(key, |_| panic!("it plans again")).unwrap(), 2 * key);
            assert!(cache.0.read().unwrap().len() <= CAPACITY);
        }
    }
}
