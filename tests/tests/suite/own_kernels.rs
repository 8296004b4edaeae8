//! Another crate's kernels, whatever their names.

use tilekit::kernels::grid::Grid;
use tilekit::{Arch, CopyOp, DType, Device, Kernels, Selector, TensorDesc};

use crate::support::refused;

/// It has the name of one of tilekit's, and nothing else of it.
pub mod copy_vector {
    use std::marker::PhantomData;

    use tilekit::kernels::arch::Gpu;
    use tilekit::kernels::instance::{Kernel, Tiled};

    tilekit::kernels::tiling! {
        /// How the kernel is cut.
        pub struct Tiling {
            /// Its shared memory, in bytes.
            shared: usize = 0,
        }
    }

    impl Tiling {
        pub const fn registers(&self) -> usize {
            0
        }

        pub const fn check(&self) {}
    }

    pub struct Instance<S, D, C>(PhantomData<(S, D, C)>);

    impl<S, D, C: Tiled<Tiling>> Kernel for Instance<S, D, C> {
        type Args = u32;
        const THREADS: usize = 32;
        const SHARED_BYTES: usize = C::TILING.shared;

        fn run(_: impl Gpu, mark: &u32) {
            assert_eq!(*mark, 7);
        }
    }
}

tilekit::kernels::catalog! {
    copy_vector::<b32, b32> { shared: 200_000 }
}

// SAFETY: the emulator reads no image.
static OWN: Kernels = unsafe { Kernels::new::<Catalog>(&[("sm_90a", "copy_vector", &[])]) };

fn emulator(arch: Arch) -> Device {
    Device::open(Selector::Emulator).unwrap().with_arch(arch).unwrap()
}

#[test]
fn a_kernel_with_a_shipped_name_launches_and_is_kept_out_of_plans() {
    let device = emulator(Arch::Sm90a).with_kernels(&OWN);
    let (function, grid) =
        (device.load(&OWN.instances()[0]).unwrap(), Grid { width: 1, height: 1 });
    // SAFETY: it touches no memory.
    unsafe { function.launch(&device.stream().unwrap(), grid, 7u32, &[], &mut []) }.unwrap();
    let vector = TensorDesc::new(DType::F32, [64]).unwrap();
    let asking = CopyOp::new().tiling("shared=200000".parse().unwrap());
    refused(asking.plan(&device, &vector, &vector), "no built instance");
}

#[test]
fn more_shared_memory_than_the_architecture_has_is_refused() {
    for arch in [Arch::Sm75, Arch::Sm80, Arch::Gfx942] {
        refused(emulator(arch).load(&OWN.instances()[0]), "needs 200000 bytes of shared memory");
    }
}
