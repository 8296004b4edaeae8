//! tilekit's attention as a custom op, for candle-nn's `sdpa` and for candle-flash-attn.

use tilekit::{Attention, AttentionOperands};

use super::{CudaStorage, tilekit, view};
use crate::{CpuStorage, CustomOp3, Layout, Result, Shape, Storage, Tensor, bail};

/// Adds one of tilekit's optional operands, such as the mask.
pub type Role = for<'a> fn(AttentionOperands<'a>, &'a tilekit::Tensor) -> AttentionOperands<'a>;

/// Its inputs are q, k and v.
pub struct Attend {
    pub options: Attention,
    pub more: Vec<(Role, Tensor)>,
    /// Whether they and the result are `[batch, positions, heads, head]`, and not `[batch, heads, positions, head]`.
    pub has_positions_first: bool,
}

impl CustomOp3 for Attend {
    fn name(&self) -> &'static str {
        "attention"
    }

    fn cpu_fwd(
        &self,
        _: &CpuStorage,
        _: &Layout,
        _: &CpuStorage,
        _: &Layout,
        _: &CpuStorage,
        _: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        bail!("fused attention needs a GPU, and its inputs are on the CPU")
    }

    fn cuda_fwd(
        &self,
        q: &CudaStorage,
        q_layout: &Layout,
        k: &CudaStorage,
        k_layout: &Layout,
        v: &CudaStorage,
        v_layout: &Layout,
    ) -> Result<(CudaStorage, Shape)> {
        let on_device = |(_, tensor): &(Role, Tensor)| match &*tensor.storage() {
            Storage::Cuda(storage) => Ok(view(storage, tensor.layout())?.tensor),
            _ => bail!(
                "attention's inputs are on a GPU, but one of shape {:?} is not",
                tensor.dims()
            ),
        };
        let tensors = self.more.iter().map(on_device).collect::<Result<Vec<_>>>()?;
        let more = self
            .more
            .iter()
            .zip(&tensors)
            .fold(AttentionOperands::new(), |all, ((role, _), tensor)| role(all, tensor));
        let (q, k, v) = (view(q, q_layout)?, view(k, k_layout)?, view(v, v_layout)?);
        let y = q.attention([&k, &v], &self.options, more, self.has_positions_first)?;
        let shape = y.tensor().shape().into();
        Ok((y, shape))
    }
}

impl Attend {
    /// With the arguments of `sdpa`, for which a soft cap of 1 is none.
    pub fn sdpa(scale: f32, softcap: f32, is_causal: bool, mask: Option<Tensor>) -> Self {
        let options = Attention::new().scale(scale.into()).causal(is_causal);
        let options = if softcap == 1.0 { options } else { options.softcap(softcap.into()) };
        let role: Role = |all, mask| all.mask(mask);
        Self {
            options,
            more: Vec::from_iter(mask.map(|mask| (role, mask))),
            has_positions_first: false,
        }
    }
}

/// The `cuda_fwd` of candle-nn's `sdpa`.
#[macro_export]
#[doc(hidden)]
macro_rules! sdpa_on_tilekit {
    ($this:ident, $($argument:expr),*) => {
        fn cuda_fwd(
            &$this,
            q: &$crate::CudaStorage,
            q_layout: &$crate::Layout,
            k: &$crate::CudaStorage,
            k_layout: &$crate::Layout,
            v: &$crate::CudaStorage,
            v_layout: &$crate::Layout,
        ) -> $crate::Result<($crate::CudaStorage, $crate::Shape)> {
            let attend = $crate::cuda::attention::Attend::sdpa($($argument.clone()),*);
            $crate::CustomOp3::cuda_fwd(&attend, q, q_layout, k, k_layout, v, v_layout)
        }
    };
}
