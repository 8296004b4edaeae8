//! Launching a kernel that tilekit has no operation for.

use std::fmt;
use std::sync::Arc;

use arrayvec::ArrayVec;
use tilekit_kernels::grid::Grid;
use tilekit_kernels::thread::Scaling;

use crate::backend::{Backend, Handle, Launch, Loaded, MOST_OPERANDS};
use crate::fields::Opaque;
use crate::tensor::overlap;
use crate::{Arch, Device, Error, Instance, Result, Stream, Tensor};

/// An [`Instance`] that is loaded on a device.
#[derive(Clone)]
pub struct Function {
    backend: Arc<dyn Backend>,
    instance: &'static Instance,
    arch: Arch,
    handle: Handle,
}

impl Device {
    /// Loads `instance`, which is most often one of a [`Kernels`](crate::Kernels).
    pub fn load(&self, instance: &'static Instance) -> Result<Function> {
        let (backend, arch) = (self.backend.clone(), self.arch());
        if !instance.is_built_for(arch) {
            return Err(Error::NoImage { instance: instance.name().into(), arch });
        }
        Ok(Function { handle: self.load_handle(instance)?, backend, instance, arch })
    }
}

impl Function {
    /// What is loaded.
    pub fn instance(&self) -> &'static Instance {
        self.instance
    }

    /// Queues it. It never loads or waits, and a [`Graph`](crate::Graph) can record it.
    ///
    /// The launch is ordered with the other uses of its tensors, of which there are at most six.
    /// The emulator stops it at an access outside them.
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
        let Self { instance, arch, handle, .. } = *self;
        let refuse = |problem| Err(Error::Launch { instance: instance.name().into(), problem });
        let (bytes, count) = (size_of::<A>(), inputs.len() + outputs.len());
        if bytes != instance.args_bytes {
            return refuse(format!(
                "takes {} bytes of arguments, not {bytes}",
                instance.args_bytes
            ));
        } else if count > MOST_OPERANDS {
            return refuse(format!("takes at most {MOST_OPERANDS} tensors, not {count}"));
        }
        stream.owns("function", &self.backend)?;
        let all = inputs.iter().copied().chain(outputs.iter().map(|output| &**output));
        let is_written = |place| place >= inputs.len();
        for (place, tensor) in all.clone().enumerate() {
            stream.owns("tensor", &tensor.buffer().backend)?;
            if is_written(place) {
                overlap::check_self(tensor.desc())?;
                let apart = |other| overlap::check_apart(other, tensor, "another tensor");
                all.clone().take(place).try_for_each(apart)?;
            }
        }
        let launch = Launch::new(instance, grid, Opaque(args), |_, _| {});
        let has_blocks = grid.width > 0 && grid.height > 0;
        let loaded = has_blocks.then_some(Loaded { launch, function: handle, arch });
        let tensors: ArrayVec<_, MOST_OPERANDS> = all.map(Some).collect();
        stream.enqueue(loaded.as_slice(), &tensors, is_written, Scaling::NONE)
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} for {}", self.instance, self.arch)
    }
}
