//! Quantising and dequantising.

use tilekit::DType::{Bf16, F8E4M3, F8E5M2, F16, F32, I8, U8};
use tilekit::ndarray::{Array1, Array2};
use tilekit::{Arch, BlockFormat, Dequantise, Error, Granularity, Quantise, Result, reference};

use crate::support::blocks::{random_blocks, tensor_of, values_of};
use crate::support::command::Folder;
use crate::support::{
    download, download_bits, encode, hash, refused, same, stream, streams_as, upload,
};

#[test]
fn dequantising_is_exact_for_any_bits_of_every_format() -> Result<()> {
    for stream in streams_as(Arch::ALL) {
        for (&format, dtype) in
            BlockFormat::ALL.iter().flat_map(|format| [F32, F16, Bf16].map(|to| (format, to)))
        {
            let blocks = 3 * 256 / format.weights() + 2;
            let bytes = Vec::from_iter((0..3 * blocks * format.bytes()).map(|at| hash(at) as u8));
            let mut output = stream.empty_of(dtype, [3, blocks * format.weights()])?;
            Dequantise::new(format).run(
                &stream,
                &upload(&stream, &[3, bytes.len() / 3], &bytes),
                &mut output,
            )?;
            for (found, weight) in download_bits(&stream, &output)
                .into_iter()
                .zip(reference::dequantise(format, &bytes))
            {
                assert!(
                    same(dtype, found, encode(dtype, weight.into())),
                    "{format} in {dtype}: {found:#x}, not {weight}"
                );
            }
        }
    }
    Ok(())
}

#[test]
fn the_nibbles_of_a_byte_are_sixteen_weights_apart() -> Result<()> {
    for stream in streams_as(Arch::ALL) {
        let block = upload(&stream, &[18], &[&[0x00, 0x3c, 0x9a][..], &[0x88u8; 15]].concat());
        let mut output = stream.empty::<f32>([32])?;
        Dequantise::new(BlockFormat::Q4_0).run(&stream, &block, &mut output)?;
        let mut expected = [0.0; 32];
        (expected[0], expected[16]) = (2.0, 1.0);
        assert_eq!(download::<f32>(&stream, &output), expected);
    }
    Ok(())
}

#[test]
fn a_bad_row_gives_zeros_and_is_reported() -> Result<()> {
    let (stream, format) = (stream(), BlockFormat::Q6K);
    let bytes = random_blocks(format, 3);
    let (blocks, rows) =
        (upload(&stream, &[3, 210], &bytes), upload(&stream, &[3], &[2i64, -1, 0]));
    let mut output = tensor_of(&stream, F32, &[3, 256], |_| 7.0);
    Dequantise::new(format).select(&stream, &blocks, &rows, &mut output)?;
    assert!(matches!(stream.synchronize(), Err(Error::BadIndex { index: -1, length: 3, .. })));
    let all = reference::dequantise(format, &bytes);
    assert_eq!(download::<f32>(&stream, &output), [&all[512..], &[0.0; 256], &all[..256]].concat());
    Ok(())
}

#[test]
fn scales_follow_the_largest_magnitude_and_zeros_stay_zeros() -> Result<()> {
    let shape = [4, 264];
    let value = |at: usize| {
        [0.0, 1e-21, 1.0, 1e30][at / 264] * ((hash(at) % 2001) as f64 - 1000.0)
            / (1 + at % 264) as f64
    };
    for stream in streams_as(Arch::ALL) {
        for (&granularity, (to, limit, step)) in Granularity::ALL.iter().flat_map(|each| {
            [(F8E4M3, 448.0, 16.0), (F8E5M2, 57344.0, 4096.0), (I8, 127.0, 0.5)]
                .map(|to| (each, to))
        }) {
            let (x, of_scales) =
                (tensor_of(&stream, F32, &shape, value), granularity.scales_shape(shape));
            let (mut y, mut scales) =
                (stream.empty_of(to, shape)?, stream.empty::<f32>(of_scales)?);
            Quantise::new(granularity).run(&stream, &x, &mut y, &mut scales)?;
            let [x, y, scales] = [&x, &y, &scales].map(|tensor| values_of(&stream, tensor));
            let mut largest = Array2::<f64>::zeros(of_scales);
            for (index, &x) in x.indexed_iter() {
                let own = [index[0] % of_scales[0], index[1] / 128 % of_scales[1]];
                assert!(
                    (y[&index] * scales[own] - x).abs() <= 1.001 * step * scales[own],
                    "{to}: {x} at {index:?}"
                );
                assert!(x != 0.0 || y[&index] == 0.0);
                largest[own] = largest[own].max(x.abs());
            }
            for (&scale, largest) in scales.iter().zip(largest) {
                assert_eq!(scale as f32, (largest as f32 / limit).max(f32::MIN_POSITIVE));
            }
        }
    }
    Ok(())
}

#[test]
fn a_nan_reaches_only_its_own_scale() -> Result<()> {
    let stream = stream();
    let x = tensor_of(&stream, Bf16, &[2, 256], |at| if at == 300 { f64::NAN } else { 448.0 });
    let (mut y, mut scales) = (stream.empty_of(F8E4M3, [2, 256])?, stream.empty::<f32>([2, 2])?);
    Quantise::new(Granularity::Block).run(&stream, &x, &mut y, &mut scales)?;
    assert_eq!(format!("{:?}", download::<f32>(&stream, &scales)), "[1.0, 1.0, NaN, 1.0]");
    Ok(())
}

#[test]
fn shapes_that_do_not_fit_are_refused_with_the_numbers() -> Result<()> {
    let stream = stream();
    let zeros = |dtype, shape: &[usize]| stream.zeros_of(dtype, shape).unwrap();
    let dequantise = |from: &[usize], to: &[usize]| {
        Dequantise::new(BlockFormat::Q4K).run(&stream, &zeros(U8, from), &mut zeros(F32, to))
    };
    refused(
        dequantise(&[2, 144], &[2, 288]),
        "blocks of 256 weights, which do not divide a row of 288",
    );
    refused(
        dequantise(&[2, 287], &[2, 512]),
        "takes 288 bytes, at 144 for each 256, but the rows have 287",
    );
    refused(dequantise(&[2, 144], &[3, 256]), "[2, 256], not [3, 256]");
    refused(dequantise(&[], &[]), "1 to 3 axes");
    let quantise = |to, scales: &[usize]| {
        Quantise::new(Granularity::Block).run(
            &stream,
            &zeros(F16, &[2, 129]),
            &mut zeros(to, &[2, 129]),
            &mut zeros(F32, scales),
        )
    };
    refused(quantise(I8, &[2, 1]), "[2, 2], not [2, 1]");
    refused(quantise(U8, &[2, 2]), "f8e4m3, f8e5m2 or i8, not u8");
    Ok(())
}

#[test]
fn the_commands_take_their_shapes_from_files() {
    let folder = Folder::new();
    let bytes = random_blocks(BlockFormat::Q5K, 2);
    folder.save("expected.npy", &Array1::from(reference::dequantise(BlockFormat::Q5K, &bytes)));
    folder.save("short.npy", &Array1::from(bytes[1..].to_vec()));
    folder.save("blocks.npy", &Array1::from(bytes));
    folder.run("dequantise Q5_K --input blocks.npy --output out.npy").passes();
    assert_eq!(folder.read("out.npy"), folder.read("expected.npy"));
    folder.run("dequantise q5_k --input short.npy").fails(2, "351");

    folder.save("x.npy", &tilekit::ndarray::arr2(&[[-254f32, 1.0], [0.0, 127.0]]));
    folder.save("expected.npy", &tilekit::ndarray::arr2(&[[2f32], [1.0]]));
    folder.run("quantise --to i8 --give-scales --input x.npy --output out.npy").passes();
    assert_eq!(folder.read("out.npy"), folder.read("expected.npy"));
}
