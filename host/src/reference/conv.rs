//! Convolution and its gradients.

use ndarray::{ArrayD, ArrayViewD, Dimension};

use super::columns::zeros;
use crate::ops::{Role, Sweep};
use crate::{Conv, Result};

/// The result of `shape` that the pass of `op` gives from its two inputs, with no epilogue. Widen
/// narrower types to f64 first.
pub fn conv(
    op: &Conv,
    first: ArrayViewD<'_, f64>,
    second: ArrayViewD<'_, f64>,
    shape: impl AsRef<[usize]>,
) -> Result<ArrayD<f64>> {
    let shape = shape.as_ref();
    let terms = Terms::new(op, [first.shape(), second.shape(), shape])?;
    let [first, second] = [first.iter(), second.iter()].map(|all| all.copied().collect::<Vec<_>>());
    let mut result = zeros(shape)?;
    for (index, sum) in result.indexed_iter_mut() {
        terms.each(index.slice(), |a, b| *sum += first[a] * second[b]);
    }
    Ok(result)
}

/// Which elements of a pass's inputs meet in each element of its result.
pub(crate) struct Terms {
    roles: [Role; 3],
    /// By role.
    shapes: [Vec<usize>; 3],
    sweeps: Vec<Sweep>,
    groups: usize,
}

impl Terms {
    pub fn new(op: &Conv, shapes: [&[usize]; 3]) -> Result<Self> {
        let (roles, sweeps) = op.cast(shapes)?;
        let mut by_role: [Vec<usize>; 3] = Default::default();
        roles.iter().zip(shapes).for_each(|(&role, shape)| by_role[role as usize] = shape.into());
        Ok(Self { roles, shapes: by_role, sweeps, groups: op.groups })
    }

    pub fn shape(&self, role: Role) -> &[usize] {
        &self.shapes[role as usize]
    }

    /// Calls `visit` with the row-major positions in the two inputs of each term at `index`.
    pub fn each(&self, index: &[usize], mut visit: impl FnMut(usize, usize)) {
        // Every triple below is of a pixel, a tap and a window.
        let mut within = vec![[0; 3]];
        for (axis, &at) in index.iter().enumerate().skip(2) {
            let (lengths, meetings) =
                (self.shapes.each_ref().map(|s| s[axis]), self.meetings(axis, at));
            let extend = |outer: [usize; 3]| {
                meetings.iter().map(move |own| [0, 1, 2].map(|i| outer[i] * lengths[i] + own[i]))
            };
            within = within.into_iter().flat_map(extend).collect();
        }
        let [pixels, taps] = [Role::Pixels, Role::Taps].map(|role| self.shape(role));
        let (all_c, all_k, c_each, k_each) = (pixels[1], taps[0], taps[1], taps[0] / self.groups);
        let in_group = |group: usize, each: usize| group * each..(group + 1) * each;
        let planes: Vec<_> = match (self.roles[2], index[0], index[1]) {
            (Role::Windows, n, k) => in_group(k / k_each, c_each).map(|c| (n, c, k)).collect(),
            (Role::Pixels, n, c) => in_group(c / c_each, k_each).map(|k| (n, c, k)).collect(),
            (Role::Taps, k, c) => (0..pixels[0]).map(|n| (n, k / k_each * c_each + c, k)).collect(),
        };
        let sizes = self.shapes.each_ref().map(|shape| shape[2..].iter().product::<usize>());
        let [first, second, _] = self.roles.map(|role| role as usize);
        for (n, c, k) in planes {
            let plane = [n * all_c + c, k * c_each + c % c_each, n * all_k + k];
            let [a, b] = [first, second].map(|i| plane[i] * sizes[i]);
            within.iter().for_each(|at| visit(a + at[first], b + at[second]));
        }
    }

    /// The triples along one axis in which the result's coordinate is `at`.
    fn meetings(&self, axis: usize, at: usize) -> Vec<[usize; 3]> {
        let Sweep { filter, stride, dilation, pad, windows, .. } = self.sweeps[axis - 2];
        let touch = |tap: usize, window: usize| {
            let pixel = (window * stride + tap * dilation).checked_sub(pad)?;
            (pixel < self.shapes[0][axis] && window < windows).then_some([pixel, tap, window])
        };
        let covering = |tap: usize| {
            let window = (at + pad).checked_sub(tap * dilation)? / stride;
            touch(tap, window).filter(|triple| triple[0] == at)
        };
        match self.roles[2] {
            Role::Windows => (0..filter).filter_map(|tap| touch(tap, at)).collect(),
            Role::Taps => (0..windows).filter_map(|window| touch(at, window)).collect(),
            Role::Pixels => (0..filter).filter_map(covering).collect(),
        }
    }
}
