//! A correlation that every instance prices, with the answers that they all ask for.

use std::cell::OnceCell;
use std::ops::Deref;

use tilekit_kernels::grid::gemm::persistent::Overlap;

use super::correlation::{Correlation, OUTPUT, coalesced};
use super::operand::Loading;
use super::scatter::Scatter;
use crate::ops::cost::waste;
use crate::ops::gemm::cost::Addends;
use crate::ops::gemm::kernels::Loader;
use crate::ops::gemm::problem::GemmProblem;
use crate::ops::gemm::size::{GemmSize, Shape};
use crate::ops::precision::Precision;
use crate::plan::Refusal;

/// What a plan may use.
#[derive(Clone, Copy)]
pub struct Limits {
    pub precision: Precision,
    pub workspace_bytes: usize,
    /// The only shape and splits to take, as [`Variant`](crate::Variant)s ask.
    pub forced: Option<(Shape, usize)>,
}

/// One launch's share of a pass. Each answer is worked out when an instance first needs it.
#[derive(Clone)]
pub struct Phase {
    all: Correlation,
    pub limits: Limits,
    /// Where TMA loads it: how its launch stands to the others, and its share of the SMs.
    pub overlap: (Overlap, f64),
    pub scatter: Option<Scatter>,
    pub size: GemmSize,
    pub fits_32_bits: bool,
    /// For kernels that do not load by TMA, and for those that do.
    gemm: [OnceCell<Option<Box<GemmProblem>>>; 2],
    /// For the image and the filter, by the logarithm of the vector's width.
    loadings: [[OnceCell<Result<Loading, Refusal>>; 5]; 2],
    /// Whether the filter is K-major, if TMA can read it.
    tma_filter: OnceCell<Option<bool>>,
    can_split: OnceCell<bool>,
    output: OnceCell<Output>,
}

/// How the output lies.
#[derive(Clone, Copy)]
pub struct Output {
    /// See [`Correlation::is_transposed`].
    pub is_transposed: bool,
    /// Whether TMA can store it.
    pub has_map: bool,
    /// Whether its columns, and those of its addends, are evenly spaced.
    pub has_even_columns: bool,
    /// Whether its rows are whole and aligned vectors.
    pub has_vectors: bool,
    pub addends: Addends,
}

impl Phase {
    pub fn new(
        all: Correlation,
        limits: Limits,
        overlap: (Overlap, f64),
        scatter: Option<Scatter>,
    ) -> Self {
        let (gemm, loadings, tma_filter, can_split, output) = Default::default();
        let (size, fits_32_bits) = (all.size(), all.fits_32_bits());
        Self {
            all,
            limits,
            overlap,
            scatter,
            size,
            fits_32_bits,
            gemm,
            loadings,
            tma_filter,
            can_split,
            output,
        }
    }

    pub fn gemm(&self, loader: Loader) -> Result<&GemmProblem, Refusal> {
        let known = &self.gemm[usize::from(loader == Loader::Tma)];
        let gemm = known.get_or_init(|| self.as_gemm(loader).map(Box::new));
        gemm.as_deref()
            .ok_or("the layer is not a matrix product, and the kernel cannot slide its window")
    }

    /// See [`Correlation::gathered`].
    pub fn loading(&self, tensor: usize, vector: usize) -> Result<Loading, Refusal> {
        *self.loadings[tensor][vector.ilog2() as usize]
            .get_or_init(|| self.gathered(tensor, vector))
    }

    /// The loading of the filter by TMA in tiles of `rows`, if it is a plain matrix.
    pub fn tma_loading(&self, rows: usize) -> Option<Loading> {
        let k_major = (*self.tma_filter.get_or_init(|| Some(self.filter_map(rows)?.1)))?;
        let missing = rows as f64 * (1.0 - 1.0 / waste(self.channels.length, rows));
        Some(Loading { k_major, sectors: 1.0, uses_tma: true, missing })
    }

    pub fn output(&self) -> Output {
        *self.output.get_or_init(|| {
            let is_transposed = self.is_transposed();
            let axes @ [rows, columns] = self.rows_and_columns(is_transposed);
            let given = (OUTPUT + 1..5).filter(|&tensor| self.tensors[tensor].is_some());
            let varies = |&tensor: &usize| rows.iter().any(|axis| axis.strides[tensor] != 0);
            let matrices = given.clone().filter(varies).count();
            Output {
                has_vectors: self.has_vectors(axes, &[self.groups]),
                addends: Addends { rows: given.count() - matrices, matrices },
                is_transposed,
                has_map: self.store_map(axes, 1).is_some(),
                has_even_columns: coalesced::<1>(&columns, &[OUTPUT, OUTPUT + 1, OUTPUT + 2])
                    .is_some(),
            }
        })
    }

    /// The most splits that K can have, each at least `k_tile` long.
    pub fn most_splits(&self, k_tile: usize) -> i64 {
        let most = self.size.most_splits(k_tile, self.limits.workspace_bytes);
        if most > 1 && *self.can_split.get_or_init(|| self.reduced_axes().is_some()) {
            most
        } else {
            1
        }
    }
}

impl Deref for Phase {
    type Target = Correlation;

    fn deref(&self) -> &Correlation {
        &self.all
    }
}
