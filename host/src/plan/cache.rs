//! The one-call form of any operation, and its cache of plans.

use std::any::{Any, TypeId};
use std::hash::BuildHasher;
use std::sync::{Arc, PoisonError, RwLock};

use foldhash::HashMap;

use super::choice::arrange;
use super::{Operation, Plan};
use crate::base::{Arch, Result, TensorDesc};
use crate::runtime::backend::PerOperand;
use crate::runtime::{Device, Stream, Tensor};

/// Planning again is cheap once the module is loaded, so a full cache just starts afresh.
const CAPACITY: usize = 4096;

/// [`Entry`]s of any operation, by their hashes, so that finding one copies no options.
#[derive(Default)]
pub struct Cache(RwLock<HashMap<u64, Arc<dyn Any + Send + Sync>>>);

struct Entry<O: Operation> {
    operation: O,
    arch: Arch,
    plan: Plan<O::Scalars>,
}

impl Cache {
    /// No lock is held while planning, so threads may each make the same plan.
    fn get<O: Operation>(
        &self,
        device: &Device,
        operation: &O,
        descs: &[Option<&TensorDesc>],
    ) -> Result<Arc<Entry<O>>> {
        let (plans, arch) = (self.0.read().unwrap_or_else(PoisonError::into_inner), device.arch());
        let hash = plans.hasher().hash_one((TypeId::of::<O>(), operation, arch, descs));
        let known = plans.get(&hash).and_then(|entry| entry.clone().downcast::<Entry<O>>().ok());
        drop(plans);
        let is_same = |entry: &Arc<Entry<O>>| {
            (&entry.operation, entry.arch) == (operation, arch)
                && entry.plan.descs.iter().map(Option::as_ref).eq(descs.iter().copied())
        };
        if let Some(known) = known.filter(is_same) {
            return Ok(known);
        }

        let plan = Plan::new(device, operation, descs.iter().copied())?;
        let entry = Arc::new(Entry { operation: operation.clone(), arch, plan });
        let mut plans = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if plans.len() >= CAPACITY {
            plans.clear();
        }
        plans.insert(hash, entry.clone());
        Ok(entry)
    }
}

impl Stream {
    /// Plans and runs any [`Operation`] in one call, and caches the plan. The workspace is the
    /// stream's own, or past [`WORKSPACE_BYTES`](Self::WORKSPACE_BYTES) comes from the allocator.
    pub fn run<'a, O: Operation>(
        &self,
        operation: &O,
        operands: impl IntoIterator<Item = impl Into<Option<&'a Tensor>>>,
        scalars: O::Scalars,
    ) -> Result<()> {
        let (device, tensors) = (self.device(), arrange(operation.operands(), operands)?);
        let descs: PerOperand<_> = tensors.iter().map(|one| one.map(Tensor::desc)).collect();
        let Entry { plan, .. } = &*device.planner().cache.get(device, operation, &descs)?;
        let run =
            |workspace: Option<&Tensor>| plan.run_arranged(self, &tensors, scalars, workspace);
        match plan.workspace_bytes() {
            0 => run(None),
            bytes => self.with_workspace(bytes, |own| run(Some(own))),
        }
    }
}

#[cfg(all(test, feature = "emulator"))]
mod tests {
    use super::*;
    use crate::base::DType;
    use crate::ops::CopyOp;
    use crate::runtime::Selector;

    #[test]
    fn it_plans_once_and_stays_bounded() {
        let (cache, device) = (Cache::default(), Device::open(Selector::Emulator).unwrap());
        for length in 0..3 * CAPACITY {
            let desc = TensorDesc::new(DType::F32, [length]).unwrap();
            let get = || cache.get(&device, &CopyOp::new(), &[Some(&desc); 2]).unwrap();
            assert!(Arc::ptr_eq(&get(), &get()) && get().plan.descs[0] == Some(desc.clone()));
            assert!(cache.0.read().unwrap().len() <= CAPACITY);
        }
    }
}
