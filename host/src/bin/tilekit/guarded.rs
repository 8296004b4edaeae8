//! Tensors with poison around and between their elements.

use super::case::Operand;
use super::data::Data;
use super::failure::Outcome;
use tilekit::{Result, Stream, Tensor, TensorDesc, bench};

/// Every byte of an output starts as this, and the bytes around it must stay so.
pub const POISON: u8 = 0xff;

pub struct Guarded {
    whole: Tensor,
    /// With its axes as files have them, and as the operation sees them.
    pub view: Tensor,
    pub seen: Tensor,
    /// The elements of `whole` from its lowest to past its highest.
    span: std::ops::Range<usize>,
}

impl Guarded {
    pub fn new(stream: &Stream, operand: &Operand) -> Result<Self> {
        let Operand { desc, order, offset, .. } = operand;
        let (whole, view) = bench::allocate(stream, desc, *offset)?;
        let first = (view.address() - whole.address()) as i64 / desc.dtype().bytes() as i64;
        let span = (first + desc.span().start) as usize..(first + desc.span().end) as usize;
        Ok(Self { seen: view.permute(order)?, view, whole, span })
    }

    /// Poisons everything, and then puts in `data` if there is any.
    pub fn reset(&mut self, stream: &Stream, data: Option<&Data>) -> Result<()> {
        poison(stream, &mut self.whole)?;
        let Some(data) = data else { return Ok(()) };
        stream.copy(&stream.upload_bytes(data.dtype, &data.shape, &data.bytes)?, &mut self.view)
    }

    /// Fills it with one block of random values over and over, which is all that a timing needs.
    pub fn fill(&mut self, stream: &Stream, seed: u64, widely_scaled: bool) -> Outcome<()> {
        const PRIME: usize = 1_000_003;
        let (dtype, length) = (self.whole.dtype(), self.whole.desc().len());
        let period = length.min(PRIME);
        let data = Data::random(&TensorDesc::new(dtype, [period])?, seed, widely_scaled)?;
        Ok(bench::fill(stream, &stream.upload_bytes(dtype, [period], &data.bytes)?, &self.whole)?)
    }

    pub fn copy_from(&mut self, stream: &Stream, other: &Self) -> Result<()> {
        stream.copy(&other.whole, &mut self.whole)
    }

    /// Whether all but its own elements are still poison. It may overwrite those.
    pub fn is_intact(&mut self, stream: &Stream) -> Result<bool> {
        let mut start = self.span.start;
        if self.span.len() > self.view.desc().len() {
            poison(stream, &mut self.view)?;
            start = self.span.end;
        }
        let read = |range| stream.download_bytes(&self.whole.slice(0, range)?);
        let parts = [read(0..start)?, read(self.span.end..self.whole.desc().len())?];
        Ok(parts.iter().flatten().all(|&byte| byte == POISON))
    }
}

fn poison(stream: &Stream, tensor: &mut Tensor) -> Result<()> {
    let one = stream.upload_bytes(tensor.dtype(), [], &[POISON; 8][..tensor.dtype().bytes()])?;
    stream.copy(&one.broadcast(tensor.shape())?, tensor)
}
