//! How each instance would run a product.

use tilekit_kernels::layout::I32;

use super::cost;
use super::product::Product;
use super::size::MOST_SPLITS;
use crate::backend::Machine;
use crate::fields::Index;
use crate::ops::choose::{Offer, Problem, Verdict, cheapest, choose, require};
use crate::{Arch, DType, Device, Gemm, Instance, Precision, Tiling};

const NO_SPLIT: &str = "it adds up a split, for which there is too little depth or workspace";

/// A product, and what its plan may use.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    product: Product,
    options: &'a Gemm,
    arch: Arch,
    machine: Machine,
    /// The instance that must add up the parts, if the tiling asks for one.
    sum: Option<&'static Instance>,
}

impl<'a> Request<'a> {
    pub fn new(device: &Device, options: &'a Gemm, product: Product) -> Self {
        Self { product, options, arch: device.arch(), machine: device.machine, sum: None }
    }
}

impl Problem for Request<'_> {
    fn subject(&self) -> (&'static str, DType) {
        ("GEMM", self.product.dtype)
    }

    fn is_empty(&self) -> bool {
        self.product.size().len() == 0
    }

    fn is_narrow(&self) -> bool {
        self.product.is_narrow()
    }

    fn considers(&self, instance: &Instance) -> bool {
        let may_be_sum = || self.sum.is_none() && self.options.tiling != Tiling::new();
        self.is_of_its_type(instance)
            && self.options.tiling.reaches(instance, self.arch)
            && (instance.kernel() != "gemm_sum" || may_be_sum())
    }

    fn offer<I: Index>(&self, instance: &'static Instance, limit: f64) -> Verdict {
        require(instance.is_built_for(self.arch), "it is not built for this architecture")?;
        // A plan that is named for its second launch does not show a loss of precision in its
        // first.
        let precision = if self.sum.is_some() { Precision::Full } else { self.options.precision };
        precision.admits(instance)?;
        if instance.kernel() == "gemm_sum" {
            let request = Self { sum: Some(instance), ..*self };
            let launches = choose(&request).map_err(|_| NO_SPLIT)?;
            return Ok(Offer { cost: f64::MAX, launches });
        }
        let offer = |product| Self { product, ..*self }.in_this_order::<I>(instance, limit);
        cheapest([self.product, self.product.swapped()].into_iter().map(offer), |offer| offer.cost)
    }
}

impl Request<'_> {
    fn is_of_its_type(&self, instance: &Instance) -> bool {
        instance.reads(self.product.dtype) && instance.kernel().starts_with("gemm_")
    }

    /// The offer with the factors on the sides that they are on.
    fn in_this_order<I: Index>(&self, instance: &'static Instance, limit: f64) -> Verdict {
        let (product, size, machine) = (&self.product, self.product.size(), &self.machine);
        let can_split = I::BITS == 32 && instance.kernel() != "gemm_outer";
        let priced =
            product.stances(instance, machine)?.into_iter().filter_map(|(stance, pace)| {
                let chunks = self.chunks(stance.tile[2], can_split);
                cost::best_split(&size, (stance, &pace), chunks, machine, limit)
            });
        let (cost, division) = priced.min_by(|a, b| a.0.total_cmp(&b.0)).ok_or(NO_SPLIT)?;
        let mut launches = vec![match instance.kernel() {
            "gemm_tma" | "gemm_split" => {
                product.multiply_persistently::<I>(instance, division, machine)
            }
            _ => product.multiply::<I>(instance, division),
        }?];
        let splits = size.splits(division.chunk);
        if splits > 1 {
            let (instance, tiling) = size.summing(splits, self.sum, machine)?;
            launches.push(self.product.sum::<I32>(instance, tiling, splits)?);
        }
        Ok(Offer { cost, launches })
    }

    /// The depths that a split may have.
    fn chunks(&self, slab: usize, can_split: bool) -> impl Iterator<Item = i64> {
        let size = self.product.size();
        let most = if can_split { size.most_splits(slab, self.options.workspace_bytes) } else { 1 };
        let least = if self.sum.is_some() { 2 } else { 1 };
        let splits = match self.options.splits.min(most as usize) as i64 {
            0 => least..=most.min(MOST_SPLITS),
            asked => asked.max(least)..=asked,
        };
        size.chunks(slab, splits)
    }
}
