//! Conversion between types.

use rayon::prelude::*;
use tilekit::half::{bf16, f16};
use tilekit::ndarray::ArrayD;
use tilekit::{CopyOp, DType, Rounding, Tiling, reference};

use crate::support::problems::Copying;
use crate::support::{download_bits, encode, hash, on_gpu, same, stream, streams, upload_bits};

const FP8: [DType; 4] = [DType::F8E4M3, DType::F8E5M2, DType::F8E4M3Fnuz, DType::F8E5M2Fnuz];

/// The options that make a difference to results of type `to`.
fn options(to: DType) -> Vec<(Rounding, bool)> {
    let mut options = vec![(Rounding::Nearest, true)];
    options.extend(matches!(to, DType::F16 | DType::Bf16).then_some((Rounding::TowardZero, true)));
    options.extend(FP8.contains(&to).then_some((Rounding::Nearest, false)));
    options
}

fn to_every_type(from: DType, values: Vec<u64>) {
    let bits = ArrayD::from_shape_vec(vec![values.len()], values).unwrap();
    // The emulator's conversions do not depend on the architecture.
    for stream in if on_gpu() { streams() } else { vec![stream()] } {
        for &to in DType::ALL {
            for (rounding, saturate) in options(to) {
                let copy =
                    Copying { rounding, saturate, ..Copying::new(from, to, bits.shape(), &[]) };
                if copy.run_on(&stream, Tiling::new(), &bits).unwrap() != "copy_any" {
                    copy.run_on(&stream, Tiling::new().with("index", [64]), &bits).unwrap();
                }
            }
        }
    }
}

#[test]
fn every_8_and_16_bit_value_converts_to_every_type() {
    for &from in DType::ALL.iter().filter(|dtype| dtype.bytes() <= 2) {
        to_every_type(from, (0..1 << (8 * from.bytes())).collect());
    }
}

#[test]
fn wide_values_round_once_on_and_beside_every_kind_of_tie() {
    for &from in DType::ALL.iter().filter(|dtype| dtype.bytes() > 2) {
        let mut centres: Vec<_> = (0..2000).map(|i| hash(i) >> (i % 64)).collect();
        for narrow in FP8.into_iter().chain([DType::F16, DType::Bf16]) {
            let codes = 1u64 << (8 * narrow.bytes());
            for code in (0..codes - 1)
                .filter(|code| codes == 256 || code % 0x8000 % 509 < 2 || code % 0x80 == 0x7f)
            {
                let (low, high) =
                    (reference::value(narrow, code), reference::value(narrow, code + 1));
                let past_the_largest =
                    low + (low - reference::value(narrow, code.max(1) - 1)) / 2.0;
                centres.extend(
                    [low, low.midpoint(high), past_the_largest].map(|value| encode(from, value)),
                );
            }
        }
        let mask = u64::MAX >> (64 - 8 * from.bytes());
        let beside =
            |centre: u64| [centre.wrapping_sub(1), centre, centre.wrapping_add(1), !centre];
        to_every_type(from, centres.into_iter().flat_map(beside).map(|bits| bits & mask).collect());
    }
}

/// Results that come in runs need the reference only at the ends of each run, for it is monotonic.
#[test]
#[ignore = "it needs a GPU"]
fn every_f32_converts_to_the_narrow_floats() {
    const CHUNK: usize = 1 << 28;
    let streams = streams();
    for start in (0..1 << 32).step_by(CHUNK) {
        let bits: Vec<_> = (start..start + CHUNK).into_par_iter().map(|bits| bits as u32).collect();
        let source =
            streams[0].upload_bytes(DType::F32, [CHUNK], bytemuck::cast_slice(&bits)).unwrap();
        for to in FP8.into_iter().chain([DType::F16, DType::Bf16]) {
            for (rounding, saturate) in options(to) {
                streams.par_iter().for_each(|stream| {
                    let mut result = stream.zeros_of(to, [CHUNK]).unwrap();
                    let op = CopyOp::new().rounding(rounding).saturate(saturate);
                    op.plan(stream.device(), source.desc(), result.desc())
                        .unwrap()
                        .run(stream, &source, &mut result)
                        .unwrap();
                    let bytes = stream.download_bytes(&result).unwrap();
                    let found = |i: usize| match to.bytes() {
                        1 => u64::from(bytes[i]),
                        _ => u16::from_le_bytes([bytes[2 * i], bytes[2 * i + 1]]).into(),
                    };
                    let is_edge = |i: usize| {
                        matches!(i % (1 << 23), 0 | 1 | 0x7f_ffff)
                            || found(i) != found(i - 1)
                            || found(i) != found(i + 1)
                    };
                    (0..CHUNK)
                        .into_par_iter()
                        .with_min_len(1 << 20)
                        .filter(|&i| is_edge(i))
                        .for_each(|i| {
                            let expected = reference::convert(
                                DType::F32,
                                bits[i].into(),
                                to,
                                rounding,
                                saturate,
                            );
                            assert!(
                                same(to, found(i), expected),
                                "{:#x} to {to} on {}",
                                bits[i],
                                stream.device()
                            );
                        });
                });
            }
        }
    }
}

/// The device's results, which the reference must give too.
fn convert(from: DType, values: &[u64], to: DType, rounding: Rounding, saturate: bool) -> Vec<u64> {
    let stream = stream();
    let (source, mut result) =
        (upload_bits(&stream, from, values), stream.zeros_of(to, [values.len()]).unwrap());
    let op = CopyOp::new().rounding(rounding).saturate(saturate);
    op.plan(stream.device(), source.desc(), result.desc())
        .unwrap()
        .run(&stream, &source, &mut result)
        .unwrap();
    let found = download_bits(&stream, &result);
    for (&value, &found) in values.iter().zip(&found) {
        assert!(same(to, found, reference::convert(from, value, to, rounding, saturate)));
    }
    found
}

fn nearest(from: DType, values: &[u64], to: DType) -> Vec<u64> {
    convert(from, values, to, Rounding::Nearest, true)
}

#[test]
fn nan_stays_nan_in_both_rounding_modes() {
    for rounding in [Rounding::Nearest, Rounding::TowardZero] {
        let found = convert(DType::F32, &[0x7f80_0001, 0x7fff_ffff], DType::Bf16, rounding, true);
        assert!(found.iter().all(|&bits| bf16::from_bits(bits as u16).is_nan()));
    }
}

#[test]
fn ties_go_to_even_and_subnormals_are_kept() {
    assert_eq!(nearest(DType::F32, &[0x3f80_8000, 0x3f81_8000], DType::Bf16), [0x3f80, 0x3f82]);
    assert_eq!(nearest(DType::F32, &[0x3300_0000, 0x3300_0001], DType::F16), [0, 1]);
}

#[test]
fn the_rounding_modes_differ_on_27392_finite_f16_values() {
    let finite: Vec<_> =
        (0..=u16::MAX).filter(|&bits| f16::from_bits(bits).is_finite()).map(u64::from).collect();
    let [near, zero] = [Rounding::Nearest, Rounding::TowardZero]
        .map(|mode| convert(DType::F16, &finite, DType::Bf16, mode, true));
    assert_eq!(
        (finite.len(), near.iter().zip(&zero).filter(|(a, b)| a != b).count()),
        (63_488, 27_392)
    );
    assert_eq!((near[0x3c07], zero[0x3c07]), (0x3f81, 0x3f80));
}

#[test]
fn fp8_saturates_unless_asked_not_to() {
    let values = [448f32, 464.0, 465.0, -1000.0, f32::INFINITY].map(|x| x.to_bits().into());
    let decoded = |to, saturate| -> Vec<_> {
        let found = convert(DType::F32, &values, to, Rounding::Nearest, saturate);
        found.iter().map(|&bits| reference::value(to, bits).to_string()).collect()
    };
    assert_eq!(decoded(DType::F8E4M3, true), ["448", "448", "448", "-448", "448"]);
    assert_eq!(decoded(DType::F8E4M3, false), ["448", "448", "NaN", "NaN", "NaN"]);
    assert_eq!(decoded(DType::F8E5M2, true), ["448", "448", "448", "-1024", "57344"]);
    assert_eq!(decoded(DType::F8E5M2, false)[4], "inf");
    assert_eq!(decoded(DType::F8E4M3Fnuz, true), ["240", "240", "240", "-240", "240"]);
    assert_eq!(decoded(DType::F8E5M2Fnuz, false)[4], "NaN");
}

#[test]
fn the_fnuz_types_have_no_negative_zero() {
    for to in [DType::F8E4M3Fnuz, DType::F8E5M2Fnuz] {
        assert_eq!(nearest(DType::F32, &[-1e-7f32, -0.0].map(|x| x.to_bits().into()), to), [0, 0]);
    }
}

#[test]
fn wide_types_do_not_round_by_way_of_f32() {
    assert_eq!(
        nearest(DType::F64, &[(1.0 + 2f64.powi(-8) + 2f64.powi(-40)).to_bits()], DType::Bf16),
        [0x3f81]
    );
    let integers = [(1 << 24) + (1 << 16) + 1, (1 << 60) + (1 << 52) + 1];
    assert_eq!(nearest(DType::I64, &integers, DType::Bf16), [0x4b81, 0x5d81]);
}

#[test]
fn integer_results_follow_rusts_as() {
    let floats = [f32::NAN, -1.9, 1.9, 300.0, f32::NEG_INFINITY].map(|x| x.to_bits().into());
    assert_eq!(nearest(DType::F32, &floats, DType::I8), [0, 0xff, 1, 0x7f, 0x80]);
    assert_eq!(nearest(DType::F32, &floats, DType::U8), [0, 0, 1, 0xff, 0]);
    assert_eq!(nearest(DType::I16, &[300, 0xffff], DType::U8), [44, 0xff]);
    assert_eq!(nearest(DType::I8, &[0xff], DType::U32), [0xffff_ffff]);
}

#[test]
fn the_reference_agrees_with_the_half_crate() {
    for x in (0..100_000).map(|i| f32::from_bits(hash(i) as u32)) {
        for (to, bits) in
            [(DType::F16, f16::from_f32(x).to_bits()), (DType::Bf16, bf16::from_f32(x).to_bits())]
        {
            assert!(same(to, encode(to, x.into()), bits.into()), "{x} to {to}");
        }
    }
}
