//! Each parser of users' text, for the fuzzers and the property tests. None may panic.

use tilekit::{Device, Gemm, GemmGeometry, Selector, Tiling, Tuning};

use crate::command::case::Job;
use crate::command::case_file;
use crate::command::registry::OPERATIONS;

fn emulator() -> Device {
    Device::open(Selector::Emulator).expect("it is always there")
}

/// A geometry that is taken prints as itself, and can be planned or refused.
pub fn geometry(text: &str) {
    if let Ok(geometry) = text.parse::<GemmGeometry>() {
        assert_eq!(geometry.to_string().parse().ok().as_ref(), Some(&geometry));
        Gemm::new().plan(&emulator(), geometry.a(), geometry.b(), geometry.c()).ok();
    }
}

/// A tiling that is taken prints as itself, and can say that it is not built.
pub fn tiling(text: &str) {
    if let Ok(tiling) = text.parse::<Tiling>() {
        assert_eq!(tiling.to_string().parse().ok().as_ref(), Some(&tiling));
        for kernel in tilekit::instances().chunk_by(|a, b| a.kernel() == b.kernel()) {
            tiling.select(&[&kernel[0]]).ok();
        }
    }
}

/// The cases that name no file are planned too.
pub fn case_file(text: &str) {
    for line in case_file::parse("text", text).unwrap_or_default() {
        let options = &line.options;
        if options.sources().next().is_none()
            && let (Ok(job), Ok(arch)) = (Job::new(&line.case, options), options.arch())
        {
            let device = arch.into_iter().try_fold(emulator(), |any, arch| any.with_arch(arch));
            device.and_then(|device| job.plan(&device, options.tiling())).ok();
        }
    }
}

/// The case files of `tilekit check`, as seeds.
pub fn checks() -> impl Iterator<Item = &'static str> {
    OPERATIONS.iter().map(|operation| operation.checks)
}

/// A tuning file is read or refused.
pub fn tuning_file(text: &str) {
    text.parse::<Tuning>().ok();
}
