//! Proves that the build does not duplicate barriers.
//!
//! An optimiser that takes a barrier for an ordinary call turns `if t { store } barrier; if t {
//! load }` into two barriers in divergent branches. The emulator runs the source, so it cannot see
//! that.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use tilekit_kernels::arch::{Arch, Vendor};

use crate::{Entry, Job, Package, code_object};

const PROBE: &str = "
use tilekit_kernels::{arch::Gpu, layout::*, view::*};
pub struct This;
impl Kernel for This {
    type Args = View<f32, Output, Strided<I32, 1>>;
    const THREADS: usize = 256;
    fn run(gpu: impl Gpu, output: &Self::Args) {
        let shared = View::<f32, Shared, _>::new(0, Strided::<I32, 1>::new([256], [1]));
        let thread = gpu.shuffle(gpu.thread(), gpu.thread() % gpu.lanes());
        let (chosen, mut value) = (thread % 3 == 0, [1.0]);
        if chosen {
            shared.write(gpu, [I32::of(thread.into())], &value);
        }
        gpu.barrier();
        if chosen {
            shared.read(gpu, [I32::ZERO], &mut value);
            output.write(gpu, [I32::of(thread.into())], &value);
        }
    }
}";

/// `archs` share their IR.
pub fn check(job: &Job, archs: &[Arch]) -> Result<()> {
    let probe = Entry {
        name: "barrier_probe".into(),
        kernel: "",
        family: "",
        home: Package::LAYERS,
        definition: PROBE.into(),
        site: None,
        types: &[],
        tiling: Default::default(),
        archs: Arch::ALL,
        threads: 256,
        resident: None,
        resident_archs: Arch::ALL,
        resident_on: Vec::new(),
        cluster: 1,
        shared_bytes: 1024,
        args_type: "",
        args_bytes: 16,
        args_alignment: 8,
    };
    let count = |arch: Arch, _: &Entry, file: &Path| {
        let barriers = match arch.vendor() {
            Vendor::Nvidia => fs::read_to_string(file)?.matches("bar.sync").count(),
            // RDNA4 splits a barrier into a signal and a wait.
            Vendor::Amd => (code_object::disassemble(&job.tools, file)?.split_whitespace())
                .filter(|op| matches!(*op, "s_barrier" | "s_barrier_wait"))
                .count(),
        };
        ensure!(barriers == 1, "one barrier in the source became {barriers}");
        Ok(())
    };
    job.compile(&[(&probe, archs.into())], count)?.into_iter().collect()
}
