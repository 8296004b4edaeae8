//! The functions that are loaded in one context.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use crate::base::{Arch, Result};
use crate::runtime::Instance;
use crate::runtime::backend::Handle;

type Slot = Arc<Mutex<Option<Handle>>>;

/// A slot for each instance, by its address. The driver can take seconds to compile one, so each
/// has a lock of its own.
#[derive(Default)]
pub struct Functions(Mutex<HashMap<(usize, Arch), Slot>>);

impl Functions {
    /// Calls `load` unless an earlier call has succeeded.
    pub fn get(
        &self,
        instance: &'static Instance,
        arch: Arch,
        load: impl FnOnce() -> Result<Handle>,
    ) -> Result<Handle> {
        let key = (std::ptr::from_ref(instance).addr(), arch);
        let slot =
            self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_default().clone();
        let mut slot = slot.lock().unwrap_or_else(PoisonError::into_inner);
        match *slot {
            Some(function) => Ok(function),
            None => Ok(*slot.insert(load()?)),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::thread;
    use std::time::Duration;

    use super::*;
    use crate::base::Error;
    use crate::runtime::Kernels;

    tilekit_kernels::catalog! {
        copy_any::<any> { runs: 1 }
        copy_any::<any> { runs: 2 }
    }

    fn instances() -> &'static [Instance] {
        // SAFETY: there are no images.
        static KERNELS: Kernels = unsafe { Kernels::new::<Catalog>(&[]) };
        KERNELS.instances()
    }

    #[test]
    fn an_instance_is_loaded_until_that_succeeds() {
        let (functions, instance, arch) = (Functions::default(), &instances()[0], Arch::Sm80);
        let failure = Error::NoImage { instance: instance.name().into(), arch };
        assert!(functions.get(instance, arch, || Err(failure)).is_err());
        assert_eq!(functions.get(instance, arch, || Ok(Handle(1))).unwrap(), Handle(1));
        assert_eq!(functions.get(instance, arch, || Ok(Handle(2))).unwrap(), Handle(1));
        assert_eq!(functions.get(instance, Arch::Sm75, || Ok(Handle(3))).unwrap(), Handle(3));
    }

    #[test]
    fn a_slow_load_holds_up_no_other_instance() {
        let (functions, (sender, receiver)) = (&Functions::default(), mpsc::channel());
        let other =
            move || sender.send(functions.get(&instances()[1], Arch::Sm80, || Ok(Handle(1))));
        thread::scope(|scope| {
            let slow = || {
                scope.spawn(other);
                receiver.recv_timeout(Duration::from_secs(30)).expect("the other one is loaded")
            };
            assert_eq!(functions.get(&instances()[0], Arch::Sm80, slow).unwrap(), Handle(1));
        });
    }
}
