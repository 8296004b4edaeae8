//! The safe launch of a `#[kernel]`.

use tilekit_kernels::arch::WIDEST_ACCESS;
use tilekit_kernels::grid::Grid;
use tilekit_kernels::instance::{Arguments, Call, Signature, TensorArgument, TensorSignature};
use tilekit_kernels::layout::Divisor;

use crate::base::{Error, Result};
use crate::runtime::{Function, Instance, Kernels, Stream, Tensor};

/// The [`Kernels`] of a catalog, with the images that the crate's build script has had
/// `tilekit-build` compile from that catalog into `OUT_DIR`.
///
/// ```ignore
/// static KERNELS: tilekit::Kernels = tilekit::include_kernels!(my_kernels::Catalog);
/// ```
#[macro_export]
macro_rules! include_kernels {
    ($catalog:ty) => {{
        let archives: &[(&str, &str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/archives.rs"));
        // SAFETY: cargo runs the build script again whenever the catalog's crate changes.
        unsafe { $crate::Kernels::new::<$catalog>(archives) }
    }};
}

impl Stream {
    /// Queues a `#[kernel]`, as the first of its instances in `kernels` that takes the tensors' types.
    /// The first launch of an instance loads it.
    ///
    /// It checks the tensors' types and ranks, that each axis has one length, and that no output
    /// overlaps itself or another tensor. Any strides and alignment will do, though vectors are
    /// faster. The grid follows from the lengths.
    pub fn launch<const A: usize, const T: usize, const S: usize>(
        &self,
        kernels: &'static Kernels,
        call: Call<'_, Tensor, A, T, S>,
    ) -> Result<()> {
        let takes = |instance: &&Instance| {
            let tensors = instance.signature.iter().flat_map(|signature| signature.tensors);
            tensors.map(|one| one.dtype).eq(call.tensors.map(Tensor::dtype))
        };
        let Some(instance) = kernels.of(call.template).find(takes) else {
            let dtypes = call.tensors.map(|tensor| tensor.dtype().name()).join(", ");
            let problem = format!("has no line in the catalog for tensors of {dtypes}");
            return Err(Error::Launch { instance: call.name.into(), problem });
        };
        self.device().load(instance)?.call(self, call)
    }
}

impl Function {
    /// As [`Stream::launch`], for this instance of the kernel. It never loads or waits.
    pub fn call<const A: usize, const T: usize, const S: usize>(
        &self,
        stream: &Stream,
        call: Call<'_, Tensor, A, T, S>,
    ) -> Result<()> {
        let instance = self.instance();
        let refuse = |problem| Error::Launch { instance: instance.name().into(), problem };
        let is_it = |it: &Signature| {
            instance.template == call.template
                && (it.axes.len(), it.tensors.len(), it.scalars) == (A, T, S)
        };
        let signature = instance
            .signature
            .filter(is_it)
            .ok_or_else(|| refuse(format!("is not an instance of {}", call.name)))?;
        let given = || signature.tensors.iter().zip(call.tensors);
        given()
            .try_for_each(|(own, tensor)| Error::check_type(own.name, own.dtype, tensor.dtype()))?;

        let lengths: [i64; A] = lengths(&signature, &call.tensors).map_err(refuse)?;
        let tiles: [u64; A] = std::array::from_fn(|nth| match signature.axes[nth] {
            axis if axis.is_in_grid => (lengths[nth] as u64).div_ceil(axis.tile as u64),
            _ => 1,
        });
        let blocks = tiles.iter().fold(1u64, |all, &count| all.saturating_mul(count));
        let grid = Grid::new(blocks).filter(|_| blocks <= i32::MAX as u64);
        let grid = grid.ok_or_else(|| {
            refuse(format!("needs {blocks} blocks, and a launch has under 2^31; use larger tiles"))
        })?;
        let args = Arguments::<A, T, S> {
            blocks: [grid.width, blocks as u32],
            tiles: tiles.map(|count| Divisor::new(if blocks == 0 { 1 } else { count as i64 })),
            lengths,
            tensors: std::array::from_fn(|nth| {
                argument(&signature.tensors[nth], call.tensors[nth])
            }),
            scalars: call.scalars,
        };
        let tensors = given().map(|(own, tensor)| (tensor, own.is_output));
        // SAFETY: a kernel with a signature reaches only the elements that these arguments give each
        // tensor, and those are the tensor's own.
        unsafe { self.enqueue(stream, grid, args, &Vec::from_iter(tensors)) }
    }
}

/// That of each axis, or else what is wrong with the shapes.
fn lengths<const A: usize>(signature: &Signature, tensors: &[&Tensor]) -> Result<[i64; A], String> {
    let mut found = [None; A];
    for (TensorSignature { name, axes, .. }, shape) in
        signature.tensors.iter().zip(tensors.iter().map(|it| it.shape()))
    {
        if axes.len() != shape.len() {
            let names =
                Vec::from_iter(axes.iter().map(|&axis| signature.axes[axis].name)).join(", ");
            return Err(format!("takes {name} as [{names}], not {shape:?}"));
        }
        for (&axis, &length) in axes.iter().zip(shape) {
            let (first, expected) = *found[axis].get_or_insert((name, length));
            if length != expected {
                return Err(format!(
                    "has {} = {expected} in {first}, but {length} in {name}",
                    signature.axes[axis].name
                ));
            }
        }
    }
    Ok(found.map(|axis| axis.map_or(0, |(_, length)| length as i64)))
}

fn argument<const A: usize>(own: &TensorSignature, tensor: &Tensor) -> TensorArgument<A> {
    let (size, address, mut strides) = (own.dtype.bytes() as i64, tensor.address(), [0; A]);
    own.axes
        .iter()
        .zip(tensor.desc().axes())
        .for_each(|(&axis, (_, stride))| strides[axis] += stride * size);
    let mut axes = tensor.desc().axes();
    let is_contiguous = axes.next_back().is_some_and(|(_, stride)| stride == 1);
    let steps =
        axes.fold(address | WIDEST_ACCESS as u64, |all, (_, stride)| all | (stride * size) as u64);
    TensorArgument {
        address,
        strides,
        alignment: u32::from(is_contiguous) << steps.trailing_zeros(),
    }
}
