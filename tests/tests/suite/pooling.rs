//! Pooling, resizing and padding, on the inputs that have broken other libraries.

use tilekit::{Pad, Padding, Pool, Resize, Result, Stream, Window};

use crate::support::{download, refused, stream, streams, upload};

fn maxima(
    stream: &Stream,
    window: Window,
    shape: &[usize],
    pixels: &[f32],
) -> Result<(Vec<f32>, Vec<i64>)> {
    let pool = Pool::max(window);
    let pooled = pool.output_shape(shape)?;
    let (mut y, mut indices) = (stream.empty::<f32>(&pooled)?, stream.empty::<i64>(&pooled)?);
    pool.run(stream, &upload(stream, shape, pixels), &mut y, Some(&mut indices))?;
    Ok((download(stream, &y), download(stream, &indices)))
}

#[test]
fn an_overhang_is_not_padding() -> Result<()> {
    for stream in streams() {
        let (x, mut y) = (
            upload(&stream, &[1, 1, 5], &[1f32, 2.0, 3.0, 4.0, 5.0]),
            stream.empty::<f32>([1, 1, 3])?,
        );
        let window = Window::new([2]).stride([2]);
        Pool::average(window.clone()).ceil(true).count_pad(true).run(&stream, &x, &mut y, None)?;
        assert_eq!(download::<f32>(&stream, &y), [1.5, 3.5, 5.0]);
        for (counts_pad, first) in [(true, 0.5), (false, 1.0)] {
            // A fourth window would start in the padding.
            Pool::average(window.clone().pad([1]))
                .ceil(true)
                .count_pad(counts_pad)
                .run(&stream, &x, &mut y, None)?;
            assert_eq!(download::<f32>(&stream, &y), [first, 2.5, 4.5]);
        }
    }
    Ok(())
}

#[test]
fn a_maximum_may_be_negative_infinity_or_nan() -> Result<()> {
    for stream in streams() {
        let of = |pixels| maxima(&stream, Window::new([2]), &[1, 1, 2], pixels);
        assert_eq!(of(&[f32::NEG_INFINITY; 2])?, (vec![f32::NEG_INFINITY], vec![0]));
        let (both, first) = (of(&[f32::NAN; 2])?, of(&[f32::NAN, 9.0])?);
        assert!(both.0[0].is_nan() && first.0[0].is_nan());
        assert_eq!([both.1, first.1], [[1], [0]]);
    }
    Ok(())
}

#[test]
fn an_index_counts_the_pixels_of_a_plane_and_padding_never_wins() -> Result<()> {
    let pixels = [-6.0, -5.0, -5.0, -3.0, -2.0, -4.0, -1.0, -9.0, -7.0, -8.0, -9.0, -9.0];
    for stream in streams() {
        let (y, indices) =
            maxima(&stream, Window::new([2, 2]).stride([2]).pad([1]), &[1, 2, 2, 3], &pixels)?;
        assert_eq!(indices, [0, 1, 3, 4, 0, 2, 3, 4]);
        assert_eq!(y, [-6.0, -5.0, -3.0, -2.0, -1.0, -7.0, -8.0, -9.0]);
    }
    Ok(())
}

#[test]
fn each_padding_has_its_pixels() -> Result<()> {
    let stream = stream();
    let (x, mut y) = (upload(&stream, &[1, 1, 4], &[1u8, 2, 3, 4]), stream.empty::<u8>([1, 1, 8])?);
    for (padding, expected) in [
        (Padding::Zero, [0, 0, 0, 1, 2, 3, 4, 0]),
        (Padding::Reflect, [4, 3, 2, 1, 2, 3, 4, 3]),
        (Padding::Replicate, [1, 1, 1, 1, 2, 3, 4, 4]),
        (Padding::Circular, [2, 3, 4, 1, 2, 3, 4, 1]),
    ] {
        Pad::new(padding, [3]).pad_end([1]).run(&stream, &x, &mut y)?;
        assert_eq!(download::<u8>(&stream, &y), expected);
    }
    refused(
        Pad::new(Padding::Reflect, [4]).pad_end([0]).run(&stream, &x, &mut y),
        "a reflection is shorter",
    );
    refused(Pad::new(Padding::Zero, [usize::MAX]).run(&stream, &x, &mut y), "output");
    Ok(())
}

#[test]
fn aligned_corners_keep_their_values_and_one_pixel_is_the_first() -> Result<()> {
    let stream = stream();
    let x = upload(&stream, &[1, 1, 2], &[2f32, 6.0]);
    for expected in [&[2.0, 3.0, 4.0, 5.0, 6.0][..], &[2.0]] {
        let mut y = stream.empty::<f32>([1, 1, expected.len()])?;
        Resize::bilinear().align_corners(true).run(&stream, &x, &mut y)?;
        assert_eq!(download::<f32>(&stream, &y), expected);
    }
    refused(
        Resize::nearest().run(&stream, &x.slice(2, 0..0)?, &mut stream.empty::<f32>([1, 1, 2])?),
        "cannot grow",
    );
    Ok(())
}
