//! Dequantising, one weight at a time.

use half::f16;

use crate::ops::BlockFormat;

/// The weights of whole `blocks`. Bytes after the last one are ignored.
pub fn dequantise(format: BlockFormat, blocks: &[u8]) -> Vec<f32> {
    let blocks = blocks.chunks_exact(format.bytes());
    blocks.flat_map(|block| (0..format.weights()).map(move |i| weight(format, block, i))).collect()
}

fn weight(format: BlockFormat, block: &[u8], i: usize) -> f32 {
    let half = |at: usize| f16::from_le_bytes([block[at], block[at + 1]]).to_f32();
    let bits =
        |at: usize, first: usize, count: usize| f32::from(block[at] >> first & ((1 << count) - 1));
    let signed = |at: usize| f32::from(block[at] as i8);
    // These two are of the formats with 32 weights.
    let nibble = |at: usize| if i < 16 { bits(at + i, 0, 4) } else { bits(at + i - 16, 4, 4) };
    let fifth = |at: usize| 16.0 * bits(at + i / 8, i % 8, 1);
    // The others have eight sub-blocks of 32.
    let (sub, within) = (i / 32, i % 32);
    let pair = |at: usize| bits(at + sub / 4 * 32 + within, sub % 4 * 2, 2);
    let affine = |q: f32| {
        let six = |at: usize, shift| match sub {
            0..4 => bits(at + sub, 0, 6),
            _ => bits(8 + sub, shift, 4) + 16.0 * bits(at + sub - 4, 6, 2),
        };
        half(0) * six(4, 0) * q - half(2) * six(8, 4)
    };
    let four = |at: usize| bits(at + sub / 2 * 32 + within, sub % 2 * 4, 4);
    match format {
        BlockFormat::Q4_0 => half(0) * (nibble(2) - 8.0),
        BlockFormat::Q4_1 => half(0) * nibble(4) + half(2),
        BlockFormat::Q5_0 => half(0) * (nibble(6) + fifth(2) - 16.0),
        BlockFormat::Q5_1 => half(0) * (nibble(8) + fifth(4)) + half(2),
        BlockFormat::Q8_0 => half(0) * signed(2 + i),
        BlockFormat::Q8_1 => half(0) * signed(4 + i),
        BlockFormat::Q2K => {
            half(80) * bits(i / 16, 0, 4) * pair(16) - half(82) * bits(i / 16, 4, 4)
        }
        BlockFormat::Q3K => {
            let nth = i / 16;
            let scale =
                bits(96 + nth % 8, nth / 8 * 4, 4) + 16.0 * bits(104 + nth % 4, nth / 4 * 2, 2);
            half(108) * (scale - 32.0) * (pair(32) + 4.0 * bits(within, sub, 1) - 4.0)
        }
        BlockFormat::Q4K => affine(four(16)),
        BlockFormat::Q5K => affine(four(48) + 16.0 * bits(16 + within, sub, 1)),
        BlockFormat::Q6K => {
            let low = bits(sub / 4 * 64 + sub % 2 * 32 + within, sub % 4 / 2 * 4, 4);
            half(208) * signed(192 + i / 16) * (low + 16.0 * pair(128) - 32.0)
        }
        BlockFormat::Q8K => {
            f32::from_le_bytes([block[0], block[1], block[2], block[3]]) * signed(4 + i)
        }
        _ => unreachable!("every format is above"),
    }
}
