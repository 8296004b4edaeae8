//! Select, gather, scatter, sorting and cumulative sums, on the inputs that have broken other libraries.

use tilekit::half::f16;
use tilekit::{Cumsum, Error, Gather, Graph, Result, Scatter, Sort, Stream};

use crate::support::{counting, download, hash, refused, stream, streams, upload};

#[track_caller]
fn assert_reported(stream: &Stream, name: &str, bad: i64) {
    let error = stream.synchronize().unwrap_err();
    assert!(
        matches!(error, Error::BadIndex { operation, index, length: 3, .. } if (operation, index) == (name, bad)),
        "{error}"
    );
    stream.synchronize().unwrap();
}

#[test]
fn a_bad_index_reads_zero_writes_nothing_and_is_reported_once() -> Result<()> {
    for (stream, bad) in
        streams().iter().flat_map(|stream| [-1, 3, 1 << 32, i64::MIN].map(|bad| (stream, bad)))
    {
        let (x, indices) =
            (upload(stream, &[3], &[10f32, 20.0, 30.0]), upload(stream, &[2], &[bad, 1]));
        let mut y = upload(stream, &[2], &[1f32, 2.0]);
        for (adds, name, expected) in [(false, "scatter", 2.0), (true, "scatter-add", 22.0)] {
            let mut changed = stream.empty::<f32>([3])?;
            Scatter::new(0).accumulate(adds).run(stream, &x, &indices, &y, &mut changed)?;
            assert_reported(stream, name, bad);
            assert_eq!(download::<f32>(stream, &changed), [10.0, expected, 30.0]);
        }
        Gather::new(0).run(stream, &x, &indices, &mut y)?;
        assert_reported(stream, "select", bad);
        assert_eq!(download::<f32>(stream, &y), [0.0, 20.0]);
    }
    Ok(())
}

#[test]
fn a_bad_index_of_whole_vectors_is_reported_by_a_download_and_from_a_graph() -> Result<()> {
    let (stream, other) = (stream(), stream());
    let (table, tokens) =
        (upload(&stream, &[3, 64], &[1f32; 192]), upload(&stream, &[2], &[2, u32::MAX]));
    let mut y = stream.empty::<f32>([2, 64])?;
    Gather::new(0).run(&stream, &table, &tokens, &mut y)?;
    other.synchronize()?;
    refused(stream.download::<f32>(&y), "4294967295");
    assert_eq!(download::<f32>(&stream, &y), [[1.0; 64], [0.0; 64]].concat());

    let graph = Graph::record(stream.device(), |work| {
        Scatter::new(0).run(work, &table, &tokens, &y, &mut table.clone())
    })?;
    for _ in 0..2 {
        graph.run(&stream)?;
        assert_reported(&stream, "scatter", u32::MAX.into());
    }
    Ok(())
}

#[test]
fn the_largest_index_may_be_padding_even_within_the_axis() -> Result<()> {
    let stream = stream();
    let (mut x, indices) = (counting(&stream, 300), upload(&stream, &[2], &[u8::MAX, 254]));
    let mut y = stream.empty::<f32>([2])?;
    Gather::new(0).padded(true).run(&stream, &x, &indices, &mut y)?;
    assert_eq!(download::<f32>(&stream, &y), [0.0, 255.0]);
    let indices = upload(&stream, &[2], &[0, i64::MAX]);
    Scatter::new(0).padded(true).run(&stream, &x.clone(), &indices, &y, &mut x)?;
    assert_eq!(download::<f32>(&stream, &x)[..2], [0.0, 2.0]);
    Ok(())
}

/// Added one at a time in f16, the ones would be lost.
#[test]
fn repeated_indices_add_in_f32_or_put_the_last() -> Result<()> {
    for stream in streams() {
        let (x, indices) = (
            upload(&stream, &[2], &[f16::from_f32(2048.0); 2]),
            upload(&stream, &[5000], &[1u8; 5000]),
        );
        let mut updates = [f16::ONE; 5000];
        updates[4999] = f16::from_f32(5.0);
        let (updates, mut y) = (upload(&stream, &[5000], &updates), stream.empty::<f16>([2])?);
        for (adds, expected) in [(true, 7052.0), (false, 5.0)] {
            Scatter::new(0).accumulate(adds).run(&stream, &x, &indices, &updates, &mut y)?;
            assert_eq!(download::<f16>(&stream, &y), [2048.0, expected].map(f16::from_f32));
        }
    }
    Ok(())
}

#[test]
fn indices_of_another_type_or_shape_are_refused() -> Result<()> {
    let stream = stream();
    let (x, mut y) = (stream.zeros::<f32>([2, 3])?, stream.zeros::<f32>([3, 3])?);
    refused(
        Gather::new(0).run(&stream, &x, &x, &mut y),
        "indices are u8, u32, i32 or i64, not f32",
    );
    refused(
        Gather::new(1).run(&stream, &x, &stream.zeros::<i64>([3, 3])?, &mut y),
        "no length is over",
    );
    refused(Gather::new(2).run(&stream, &x, &stream.zeros::<i64>([3])?, &mut y), "axis");
    Ok(())
}

#[test]
fn nan_sorts_last_and_equals_keep_their_order() -> Result<()> {
    for stream in streams() {
        let x = upload(&stream, &[7], &[0f32, -f32::NAN, -0.0, f32::INFINITY, f32::NAN, -1.0, 0.0]);
        let mut indices = stream.empty::<i64>([7])?;
        for (is_descending, expected) in
            [(false, [5, 0, 2, 6, 3, 1, 4]), (true, [1, 4, 3, 0, 2, 6, 5])]
        {
            Sort::new(0).descending(is_descending).run(&stream, &x, &mut indices, None)?;
            assert_eq!(download::<i64>(&stream, &indices), expected);
        }
    }
    Ok(())
}

#[test]
fn top_k_gives_values_along_an_outer_axis_that_spans_blocks() -> Result<()> {
    let numbers = Vec::from_iter((0..2 * 9001).map(|i| (hash(i) % 3000) as i16 - 1500));
    for stream in streams() {
        let (mut indices, mut values) =
            (stream.empty::<u32>([20, 2])?, stream.empty::<i16>([20, 2])?);
        Sort::new(0).descending(true).run(
            &stream,
            &upload(&stream, &[9001, 2], &numbers),
            &mut indices,
            Some(&mut values),
        )?;
        for column in 0..2 {
            let mut expected =
                Vec::from_iter((0..9001).map(|row| (row, numbers[2 * row as usize + column])));
            expected.sort_by_key(|&(_, value)| -value);
            let [indices, values] =
                [&indices, &values].map(|all| all.slice(1, column..column + 1).unwrap());
            let found = download::<u32>(&stream, &indices)
                .into_iter()
                .zip(download::<i16>(&stream, &values));
            assert_eq!(Vec::from_iter(found), expected[..20]);
        }
    }
    Ok(())
}

#[test]
fn a_cumulative_sum_in_place_stays_in_f32() -> Result<()> {
    for stream in streams() {
        let mut x = upload(&stream, &[20_000], &[f16::ONE; 20_000]);
        Cumsum::new(0).run(&stream, &x.clone(), &mut x)?;
        assert!(
            download::<f16>(&stream, &x)
                .into_iter()
                .eq((1..=20_000).map(|sum| f16::from_f32(sum as f32)))
        );
    }
    Ok(())
}
