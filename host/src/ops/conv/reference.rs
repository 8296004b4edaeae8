//! Convolution and its gradients.

use ndarray::{ArrayD, ArrayViewD, Dimension};

use super::shapes::Role;
use crate::base::Result;
use crate::base::host_array;
use crate::ops::Conv;
use crate::ops::window::Sweep;

/// The result of `shape` that the pass of `op` gives from its two inputs, with no epilogue. Widen
/// narrower types to f64 first.
///
/// Padding is multiplied as 0, so an input that is not finite and meets it gives NaN. For an image's
/// gradient the padding is the windows before the first and after the last, which a kernel may leave out.
pub fn conv(
    op: &Conv,
    first: ArrayViewD<'_, f64>,
    second: ArrayViewD<'_, f64>,
    shape: impl AsRef<[usize]>,
) -> Result<ArrayD<f64>> {
    let shape = shape.as_ref();
    let terms = ConvTerms::new(op, [first.shape(), second.shape(), shape])?;
    let [first, second] = [first.iter(), second.iter()].map(|all| all.copied().collect::<Vec<_>>());
    let mut result = host_array(shape)?;
    for (index, sum) in result.indexed_iter_mut() {
        terms.each(index.slice(), |[a, b]| {
            *sum += a.map_or(0.0, |at| first[at]) * b.map_or(0.0, |at| second[at]);
        });
    }
    Ok(result)
}

/// Which elements of a pass's inputs meet in each element of its result, to check single elements
/// of large results.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct ConvTerms {
    roles: [Role; 3],
    /// By role.
    shapes: [Vec<usize>; 3],
    sweeps: Vec<Sweep>,
    groups: usize,
}

impl ConvTerms {
    /// For the pass of `op` whose two inputs and result have those shapes.
    pub fn new(op: &Conv, shapes: [&[usize]; 3]) -> Result<Self> {
        let (roles, sweeps) = op.cast(shapes)?;
        let mut by_role: [Vec<usize>; 3] = Default::default();
        roles.iter().zip(shapes).for_each(|(&role, shape)| by_role[role as usize] = shape.into());
        Ok(Self { roles, shapes: by_role, sweeps, groups: op.groups })
    }

    /// Whether its padding is windows that do not exist, which a kernel need not multiply.
    #[doc(hidden)]
    pub fn may_skip_padding(&self) -> bool {
        self.roles[2] == Role::Pixels
    }

    fn shape(&self, role: Role) -> &[usize] {
        &self.shapes[role as usize]
    }

    /// Calls `visit` with the row-major positions in the two inputs of each term at `index`. An input
    /// in the padding has none.
    pub fn each(&self, index: &[usize], mut visit: impl FnMut([Option<usize>; 2])) {
        let [pixels, taps] = [Role::Pixels, Role::Taps].map(|role| self.shape(role));
        let (all_c, all_k, c_each, k_each) = (pixels[1], taps[0], taps[1], taps[0] / self.groups);
        let in_group = |group: usize, each: usize| group * each..(group + 1) * each;
        // The sum runs over the image's channels, the output's channels, or the batch.
        let (gives, outer, inner) = (self.roles[2], index[0], index[1]);
        let summed = match gives {
            Role::Windows => in_group(inner / k_each, c_each),
            Role::Pixels => in_group(inner / c_each, k_each),
            Role::Taps => 0..pixels[0],
        };
        if summed.is_empty() {
            return;
        }
        let roles = [0, 1].map(|nth| self.roles[nth] as usize);
        let starts = |at: usize| {
            let (n, c, k) = match gives {
                Role::Windows => (outer, at, inner),
                Role::Pixels => (outer, inner, at),
                Role::Taps => (at, outer / k_each * c_each + inner, outer),
            };
            let planes = [n * all_c + c, k * c_each + c % c_each, n * all_k + k];
            roles.map(|role| planes[role] * self.shapes[role][2..].iter().product::<usize>())
        };
        let [first, second] = [summed.start, (summed.start + 1).min(summed.end - 1)].map(starts);
        self.within_planes(index, 2, [Some(0); 3], &mut |within| {
            for step in 0..summed.len() {
                let start = |nth: usize| first[nth] + step * (second[nth] - first[nth]);
                visit([0, 1].map(|nth| Some(start(nth) + within[roles[nth]]?)));
            }
        });
    }

    /// Calls `visit` with the positions in their planes of each pixel, tap and window that meet at
    /// `index`. `outer` has their positions along the axes before `axis`.
    fn within_planes(
        &self,
        index: &[usize],
        axis: usize,
        outer: Triple,
        visit: &mut impl FnMut(Triple),
    ) {
        let Some(&at) = index.get(axis) else { return visit(outer) };
        for own in self.meetings(axis, at) {
            let joined = [0, 1, 2].map(|i| Some(outer[i]? * self.shapes[i][axis] + own[i]?));
            self.within_planes(index, axis + 1, joined, visit);
        }
    }

    /// The triples along one axis in which the result's coordinate is `at`.
    fn meetings(&self, axis: usize, at: usize) -> impl Iterator<Item = Triple> {
        let Sweep { filter, stride, dilation, pad, windows, .. } = self.sweeps[axis - 2];
        let (size, gives) = (self.shapes[0][axis], self.roles[2]);
        let touch = move |tap: usize, window: usize| {
            let pixel = (window * stride + tap * dilation).checked_sub(pad);
            [pixel.filter(|&pixel| pixel < size), Some(tap), Some(window)]
        };
        // With one window, the stride does not matter.
        let apart = if windows > 1 { stride as i64 } else { 1 };
        let covering = move |tap: usize| {
            let start = (at + pad) as i64 - (tap * dilation) as i64;
            let window = usize::try_from(start / apart).ok().filter(|&window| window < windows);
            (start % apart == 0).then_some([Some(at), Some(tap), window])
        };
        (0..if gives == Role::Taps { windows } else { filter }).filter_map(move |nth| match gives {
            Role::Windows => Some(touch(nth, at)),
            Role::Taps => Some(touch(at, nth)),
            Role::Pixels => covering(nth),
        })
    }
}

/// A pixel, a tap and a window. One that is in the padding is `None`.
type Triple = [Option<usize>; 3];
