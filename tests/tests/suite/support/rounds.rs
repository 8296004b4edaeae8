//! One round of allocating, planning, running and dropping.

use tilekit::{Col2Im, Conv, CopyOp, Epilogue, Gemm, Graph, Im2Col, Result, Stream, Window};

/// The rounds before they repeat.
pub const KINDS: usize = 10;

/// Each operation in turn, every other time through a graph.
pub fn round(stream: &Stream, nth: usize) -> Result<()> {
    let (a, mut b) = (stream.zeros::<f32>([2, 2, 2])?, stream.zeros::<f32>([2, 2, 2])?);
    let (device, desc, window, plain) =
        (stream.device(), a.desc(), Window::new([1]), Epilogue::new());
    let weights = a.slice(2, 0..1)?;
    let mut run = |on: &Stream| match nth / 2 % 5 {
        0 => CopyOp::new().plan(device, desc, desc)?.run(on, &a, &mut b),
        1 => Im2Col::new(window.clone()).plan(device, desc, desc)?.run(on, &a, &mut b),
        2 => Col2Im::new(window.clone())
            .accumulate(true)
            .plan(device, desc, desc)?
            .run(on, &a, &mut b),
        3 => Gemm::new().plan(device, desc, desc, desc)?.run(on, &a, &a, &mut b, &plain, None),
        _ => {
            let plan = Conv::new(window.clone()).plan(device, desc, weights.desc(), desc)?;
            plan.run(on, &a, &weights, &mut b, &plain, None)
        }
    };
    if nth.is_multiple_of(2) { run(stream) } else { Graph::record(device, run)?.run(stream) }
}
