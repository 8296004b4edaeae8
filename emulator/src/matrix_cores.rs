//! AMD's matrix instructions, from the layouts in its instruction set documents.

use std::array::from_fn;

use half::{bf16, f16};
use tilekit_kernels::arch::{Arch, Format};

use super::cluster::{Checked, Lane};

/// Where the 16 rows of an operand and of the accumulator lie.
struct Layout {
    k_length: usize,
    /// The lane and the value there that hold a row at an index along K.
    term: fn(usize, usize) -> (usize, usize),
    /// The same for a row and a column of the accumulator.
    sum: fn(usize, usize) -> (usize, usize),
}

impl Layout {
    fn of(arch: Arch, format: Format) -> Checked<Self> {
        let fours = |row, column| (16 * (row / 4) + column, row % 4);
        Ok(match (arch, format) {
            (Arch::Gfx90a | Arch::Gfx942, Format::F64) => Self {
                k_length: 4,
                term: |row, k| (16 * k + row, 0),
                sum: |row, column| (16 * (row % 4) + column, row / 4),
            },
            (Arch::Gfx90a | Arch::Gfx942, Format::F32) => {
                Self { k_length: 4, term: |row, k| (16 * k + row, 0), sum: fours }
            }
            (Arch::Gfx90a | Arch::Gfx942, Format::F16 | Format::Bf16) => {
                Self { k_length: 16, term: |row, k| (16 * (k / 4) + row, k % 4), sum: fours }
            }
            (Arch::Gfx1100, Format::F16 | Format::Bf16) => Self {
                k_length: 16,
                term: |row, k| (row, k),
                sum: |row, column| (16 * (row % 2) + column, row / 2),
            },
            (Arch::Gfx1201, Format::F16 | Format::Bf16) => Self {
                k_length: 16,
                term: |row, k| (16 * (k / 4 % 2) + row, k / 8 * 4 + k % 4),
                sum: |row, column| (16 * (row / 8) + column, row % 8),
            },
            _ => return Err(format!("{arch} has no such matrix instruction for {format:?}")),
        })
    }
}

fn value(arch: Arch, format: Format, words: &[u32; 8], nth: usize) -> f64 {
    let short = || (words[nth / 2] >> (nth % 2 * 16)) as u16;
    // CDNA2 takes subnormal 16-bit operands for zero.
    let flushes = arch == Arch::Gfx90a;
    let kept = |value: f64, least: f64| if flushes && value.abs() < least { 0.0 } else { value };
    match format {
        Format::F64 => bytemuck::cast([words[0], words[1]]),
        Format::F16 => kept(f16::from_bits(short()).into(), f16::MIN_POSITIVE.into()),
        Format::Bf16 => kept(bf16::from_bits(short()).into(), bf16::MIN_POSITIVE.into()),
        _ => f32::from_bits(words[0]).into(),
    }
}

/// MFMA or WMMA. Each term is one fused multiply-add.
pub fn multiply(arch: Arch, format: Format, lanes: &mut [Lane]) -> Checked {
    let Layout { k_length, term, sum } = Layout::of(arch, format)?;
    if lanes.len() < arch.lanes() as usize {
        return Err("its matrix instruction has only part of a wave".into());
    } else if arch == Arch::Gfx1100
        && (0..16).any(|i| lanes[i].fragments != lanes[16 + i].fragments)
    {
        return Err("the halves of its wave give WMMA different operands".into());
    }
    let [a_rows, b_rows]: [[[f64; 16]; 16]; 2] = from_fn(|ab| {
        from_fn(|row| {
            from_fn(|k| {
                let (lane, nth) = term(row, k % k_length);
                value(arch, format, &lanes[lane].fragments[ab], nth)
            })
        })
    });
    for (row, column) in (0..16).flat_map(|row| (0..16).map(move |column| (row, column))) {
        let ((lane, nth), pairs) = (sum(row, column), a_rows[row].iter().zip(&b_rows[column]));
        let (own, pairs) = (&mut lanes[lane].acc[nth], pairs.take(k_length));
        *own = match format {
            Format::F64 => {
                pairs.fold(f64::from_bits(*own), |sum, (a, b)| a.mul_add(*b, sum)).to_bits()
            }
            _ => {
                let add = |sum: f32, (a, b): (&f64, &f64)| (f64::from(sum) + a * b) as f32;
                pairs.fold(f32::from_bits(*own as u32), add).to_bits().into()
            }
        };
    }
    Ok(())
}
