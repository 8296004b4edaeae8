//! Launching a kernel that tilekit has no operation for.

use std::fmt;
use std::sync::Arc;

use tilekit_kernels::grid::Grid;

use super::backend::{Backend, Dispatch, Loaded, PerOperand};
use super::tensor::overlap;
use crate::base::{Error, Result};
use crate::runtime::{Device, Instance, Stream, Tensor};

/// An [`Instance`] that is loaded on a device.
#[derive(Clone)]
pub struct Function {
    backend: Arc<dyn Backend>,
    instance: &'static Instance,
    loaded: Loaded,
}

impl Device {
    /// Loads `instance`, which is most often one of a [`Kernels`](crate::Kernels).
    pub fn load(&self, instance: &'static Instance) -> Result<Function> {
        let (backend, arch) = (self.backend.clone(), self.arch());
        if !instance.is_built_for(arch) {
            return Err(Error::NoImage { instance: instance.name().into(), arch });
        }
        Ok(Function { loaded: self.load_instance(instance)?, backend, instance })
    }
}

impl Function {
    /// What is loaded.
    pub fn instance(&self) -> &'static Instance {
        self.instance
    }

    /// Queues it. It never loads or waits, and a [`Graph`](crate::Graph) can record it.
    ///
    /// The launch is ordered with the other uses of its tensors. The emulator stops it at an access
    /// outside them.
    ///
    /// # Safety
    /// `args` has the layout of the kernel's `Args`, and keeps the promises of its
    /// [`Kernel`](tilekit_kernels::instance::Kernel). Each view in it lies within one of `inputs`
    /// or `outputs`, and the kernel writes only to those of `outputs`.
    pub unsafe fn launch<A: Copy + Send + Sync + 'static>(
        &self,
        stream: &Stream,
        grid: Grid,
        args: A,
        inputs: &[&Tensor],
        outputs: &mut [&mut Tensor],
    ) -> Result<()> {
        let read = inputs.iter().map(|&tensor| (tensor, false));
        let all: PerOperand<_> = read.chain(outputs.iter().map(|one| (&**one, true))).collect();
        // SAFETY: by the caller.
        unsafe { self.enqueue(stream, grid, args, &all) }
    }

    /// [`launch`](Self::launch), under the same contract. Each tensor comes with whether it is written.
    pub(super) unsafe fn enqueue<A: Copy + Send + Sync + 'static>(
        &self,
        stream: &Stream,
        grid: Grid,
        args: A,
        all: &[(&Tensor, bool)],
    ) -> Result<()> {
        let (instance, loaded, bytes) = (self.instance, self.loaded, size_of::<A>());
        if bytes != instance.args_bytes {
            let problem = format!("takes {} bytes of arguments, not {bytes}", instance.args_bytes);
            return Err(Error::Launch { instance: instance.name().into(), problem });
        }
        stream.owns("function", &self.backend)?;
        for (place, &(tensor, is_written)) in all.iter().enumerate() {
            stream.owns("tensor", &tensor.buffer().backend)?;
            if is_written {
                overlap::check_self(tensor.desc())?;
                let mut others = all.iter().enumerate().filter(|other| other.0 != place);
                others.try_for_each(|(_, other)| {
                    overlap::check_apart(other.0, tensor, "another tensor")
                })?;
            }
        }
        let dispatch = Dispatch { instance, grid, maps: Vec::new(), is_narrow: false };
        stream.enqueue(all, move |backend, stream, regions| {
            let mut args = args;
            if grid.width == 0 || grid.height == 0 {
                return Ok(());
            }
            // SAFETY: by the caller.
            unsafe { backend.launch(stream, (&dispatch, loaded), (&raw mut args).cast(), regions) }
        })
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} for {}", self.instance, self.loaded.arch)
    }
}
