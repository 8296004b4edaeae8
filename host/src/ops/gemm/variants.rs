//! Every way in which the TMA kernels can run a product, for fitting their cost model.

use tilekit_kernels::grid::{gemm_shallow, gemm_swapped, gemm_tma};
use tilekit_kernels::instance::Template;

use super::cost::CostModel;
use super::cost_tma::TmaCost;
use super::kernels::GemmKernel;
use super::product::Product;
use super::size::Schedule;
use super::{Gemm, KERNELS};
use crate::base::{Result, TensorDesc};
use crate::plan::{Context, Descs};
use crate::runtime::{Device, Stream, Tiling};

/// The split-K factors that are tried.
const SPLITS: [i64; 12] = [1, 2, 3, 4, 5, 6, 8, 12, 16, 32, 64, 128];

/// One instance with one schedule.
#[derive(Debug)]
#[non_exhaustive]
pub struct Variant {
    /// The options that plan it.
    pub gemm: Gemm,
    /// Its instance, the tile's rows, a cluster's blocks along M, and its splits.
    pub name: String,
    /// What the model expects, in microseconds.
    pub estimate: f64,
    /// For each term of the model: the number of its limit, and what its constant multiplies.
    pub terms: Vec<(usize, f64)>,
}

impl Variant {
    /// Those for A, B and C, the cheapest first.
    pub fn all(device: &Device, descs: [&TensorDesc; 3]) -> Result<Vec<Self>> {
        let product = Product::new(Descs(&descs.map(Some)), false)?;
        let mut all = Self::of::<gemm_tma::Instance>(device, &product);
        all.extend(Self::of::<gemm_shallow::Instance>(device, &product));
        all.extend(Self::of::<gemm_swapped::Instance>(device, &product));
        all.sort_by(|a, b| a.estimate.total_cmp(&b.estimate));
        Ok(all)
    }

    fn of<K: GemmKernel<Cost = TmaCost>>(device: &Device, product: &Product) -> Vec<Self> {
        let (size, card, mut all) = (product.size(), device.card, Vec::new());
        for instance in
            KERNELS.of(Template::of::<K>()).filter(|it| it.reads(size.dtype) && !it.is_wide)
        {
            let tiling = instance.tiling_as().expect("it is of this kernel");
            if K::check_output(product).is_err()
                || (0..2).any(|ab| K::check_operand(tiling, product, ab).is_err())
            {
                continue;
            }
            let context = Context {
                instance,
                catalog: &KERNELS,
                card,
                limit: f64::INFINITY,
                is_estimate: true,
            };
            for (schedule, cost) in K::schedules(tiling, product, &context).into_iter().flatten() {
                let most = size.most_splits(schedule.tile[2], Stream::WORKSPACE_BYTES);
                for length in size.split_lengths(schedule.tile[2], 1..=most) {
                    let (splits, [rows, down]) = (size.splits(length), schedule.shape());
                    if SPLITS.contains(&splits) {
                        let (schedule, mut terms) =
                            (Schedule { split_length: length, ..schedule }, Vec::new());
                        cost.terms(&size, &schedule, &card, |limit, _, count| {
                            terms.push((limit as usize, count))
                        });
                        let gemm = Gemm { forced: Some(schedule.shape()), ..Gemm::new() };
                        let gemm = gemm.tiling(Tiling::of(instance)).splits(splits as usize);
                        all.push(Self {
                            gemm: gemm.workspace(Stream::WORKSPACE_BYTES),
                            name: format!("{instance} {rows} {down} {splits}"),
                            estimate: cost.time(&size, &schedule, &card, context.limit),
                            terms,
                        });
                    }
                }
            }
        }
        all
    }
}
