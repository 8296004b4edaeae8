//! Host tensors of any type, and seeded random ones.

use rayon::prelude::*;

use super::failure::{Failure, Outcome};
use super::rng::{Rng, mix};
use tilekit::{BlockFormat, DType, Rounding, TensorDesc, reference};

/// Memory whose size comes from the user, so that too much is an error and not an abort.
pub fn host_zeros(bytes: usize) -> Outcome<Vec<u8>> {
    bytemuck::try_zeroed_vec(bytes).map_err(|()| Failure::no_memory(bytes))
}

/// Row-major, little-endian elements.
pub struct Data {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
}

impl Data {
    /// Values of mean zero. They lie in (-1, 1), or if `widely_scaled`, over a range that reaches
    /// the subnormals and the overflow of the narrow types.
    pub fn random(desc: &TensorDesc, seed: u64, widely_scaled: bool) -> Outcome<Self> {
        let (dtype, seed) = (desc.dtype(), mix(seed));
        let draw = |i: u64| {
            let (bits, scale) = (mix(!seed ^ i), mix(seed.rotate_left(32) ^ i) % 40);
            let uniform = bits as i64 as f64 / 2f64.powi(63);
            let value = uniform * if widely_scaled { 2f64.powi(scale as i32 - 22) } else { 1.0 };
            match dtype.is_float() {
                true => {
                    reference::convert(DType::F64, value.to_bits(), dtype, Rounding::Nearest, true)
                }
                false => (bits as i64 >> scale) as u64,
            }
        };
        // Rounding by the reference is slow, so each position picks from a table.
        let table: Vec<_> =
            (0..desc.len().min(1 << 16).next_power_of_two() as u64).map(draw).collect();
        let mut bytes = host_zeros(desc.bytes())?;
        let elements = bytes.par_chunks_exact_mut(dtype.bytes()).with_min_len(1 << 16);
        elements.enumerate().for_each(|(i, element)| {
            let bits = table[mix(seed ^ i as u64) as usize & (table.len() - 1)];
            element.iter_mut().zip(bits.to_le_bytes()).for_each(|(to, byte)| *to = byte);
        });
        Ok(Self { dtype, shape: desc.shape().into(), bytes })
    }

    /// Integers under `limit`, as far as their type holds them.
    pub fn indices(desc: &TensorDesc, seed: u64, limit: usize) -> Outcome<Self> {
        let (dtype, seed, mut bytes) = (desc.dtype(), mix(seed), host_zeros(desc.bytes())?);
        let limit = (limit as u64).clamp(1, u64::MAX >> (65 - 8 * dtype.bytes()));
        bytes.par_chunks_exact_mut(dtype.bytes()).with_min_len(1 << 16).enumerate().for_each(
            |(i, element)| {
                element.copy_from_slice(
                    &(mix(seed ^ i as u64) % limit).to_le_bytes()[..dtype.bytes()],
                );
            },
        );
        Ok(Self { dtype, shape: desc.shape().into(), bytes })
    }

    /// Random bits, with scales that leave each weight within about 1 of 0.
    pub fn blocks(desc: &TensorDesc, seed: u64, format: BlockFormat) -> Outcome<Self> {
        use BlockFormat::*;
        // Where each f16 is, and the largest integer that it multiplies.
        let scales: &[(usize, f32)] = match format {
            Q4_0 => &[(0, 8.0)],
            Q4_1 => &[(0, 15.0), (2, 1.0)],
            Q5_0 => &[(0, 16.0)],
            Q5_1 => &[(0, 31.0), (2, 1.0)],
            Q2K => &[(80, 45.0), (82, 15.0)],
            Q3K => &[(108, 128.0)],
            Q4K => &[(0, 945.0), (2, 63.0)],
            Q5K => &[(0, 1953.0), (2, 63.0)],
            Q6K => &[(208, 4096.0)],
            // The high half of an f32 is a bf16, and one of this size is an f16 of about 1.
            Q8K => &[(2, 1.0)],
            _ => &[(0, 128.0)],
        };
        let (seed, mut bytes) = (mix(seed), host_zeros(desc.bytes())?);
        bytes.par_chunks_exact_mut(format.bytes()).with_min_len(1 << 10).enumerate().for_each(
            |(nth, block)| {
                let mut rng = Rng::new(seed, nth as u64);
                block.fill_with(|| rng.below(256) as u8);
                for &(at, largest) in scales {
                    let scale =
                        rng.pick(&[-1.0, 1.0]) * (1000 + rng.below(1000)) as f32 / 2000.0 / largest;
                    block[at..][..2].copy_from_slice(&half::f16::from_f32(scale).to_le_bytes());
                }
            },
        );
        Ok(Self { dtype: desc.dtype(), shape: desc.shape().into(), bytes })
    }

    pub fn len(&self) -> usize {
        self.bytes.len() / self.dtype.bytes()
    }

    /// The encoding of the element at a row-major position.
    pub fn bits(&self, position: usize) -> u64 {
        let element = &self.bytes[position * self.dtype.bytes()..][..self.dtype.bytes()];
        element.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte))
    }

    pub fn position(&self, index: &[usize]) -> usize {
        index.iter().zip(&self.shape).fold(0, |position, (at, length)| position * length + at)
    }

    pub fn index(&self, mut position: usize) -> Vec<usize> {
        let mut index = self.shape.clone();
        for at in index.iter_mut().rev() {
            (position, *at) = (position / *at, position % *at);
        }
        index
    }

    pub fn value(&self, index: &[usize]) -> f64 {
        self.number(self.position(index))
    }

    /// The position of the element that `index` reaches once this is broadcast.
    pub fn broadcast_position(&self, index: &[usize]) -> usize {
        let own = index[index.len() - self.shape.len()..].iter().zip(&self.shape);
        own.fold(0, |position, (at, length)| position * length + at % length.max(&1))
    }

    /// The value of the element at a row-major position.
    pub fn number(&self, position: usize) -> f64 {
        let bits = self.bits(position);
        match self.dtype {
            DType::F32 => f32::from_bits(bits as u32).into(),
            DType::F16 => half::f16::from_bits(bits as u16).into(),
            DType::Bf16 => half::bf16::from_bits(bits as u16).into(),
            dtype => reference::value(dtype, bits),
        }
    }
}
