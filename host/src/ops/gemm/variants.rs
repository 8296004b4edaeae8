//! Every way in which the TMA kernels can run a product, for fitting their cost model.

use tilekit_kernels::grid::{gemm_shallow, gemm_swapped, gemm_tma};
use tilekit_kernels::instance::Template;

use super::cost::CostModel;
use super::cost_tma::TmaCost;
use super::kernels::GemmKernel;
use super::product::Product;
use super::size::{MOST_SPLITS, Schedule, Shape};
use super::{Gemm, KERNELS};
use crate::base::{Result, TensorDesc};
use crate::plan::{Context, Descs};
use crate::runtime::{Device, Stream, Tiling};

/// One instance with one schedule.
#[derive(Debug)]
#[non_exhaustive]
pub struct Variant<O> {
    /// The options that plan it.
    pub options: O,
    /// Its instance, the tile's rows, a cluster's blocks along M, and its splits.
    pub name: String,
    /// What the model expects, in microseconds.
    pub estimate: f64,
    /// For each term of the model: the number of its limit, and what its constant multiplies.
    pub terms: Vec<(usize, f64)>,
}

/// Makes the options for an instance, a shape and a number of splits.
type Options<'a, O> = &'a dyn Fn(Tiling, Shape, usize) -> O;

impl Gemm {
    /// Every way in which the TMA kernels can run it on A, B and C.
    #[doc(hidden)]
    pub fn variants(&self, device: &Device, descs: [&TensorDesc; 3]) -> Result<Vec<Variant<Self>>> {
        let options =
            |tiling, shape, splits| Self { tiling, forced: Some(shape), splits, ..self.clone() };
        Ok(Variant::all(device, &Product::new(Descs(&descs.map(Some)), false)?, &options))
    }
}

impl<O> Variant<O> {
    pub(crate) fn all(device: &Device, product: &Product, options: Options<'_, O>) -> Vec<Self> {
        let product = &if product.output.is_column_major() { product.swapped() } else { *product };
        let mut all = Self::of::<gemm_tma::Instance>(device, product, options);
        all.extend(Self::of::<gemm_shallow::Instance>(device, product, options));
        all.extend(Self::of::<gemm_swapped::Instance>(device, product, options));
        all
    }

    fn of<K: GemmKernel<Cost = TmaCost>>(
        device: &Device,
        product: &Product,
        options: Options<'_, O>,
    ) -> Vec<Self> {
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
                for length in cost.split_lengths(&size, &schedule, &card, 1..=most.min(MOST_SPLITS))
                {
                    let (splits, [rows, down]) = (size.splits(length), schedule.shape());

                    let (schedule, mut terms) =
                        (Schedule { split_length: length, ..schedule }, Vec::new());
                    cost.terms(&size, &schedule, &card, |limit, _, count| {
                        terms.push((limit as usize, count))
                    });
                    all.push(Self {
                        options: options(Tiling::of(instance), schedule.shape(), splits as usize),
                        name: format!("{instance} {rows} {down} {splits}"),
                        estimate: cost.time(&size, &schedule, &card, context.limit),
                        terms,
                    });
                }
            }
        }
        all
    }
}
