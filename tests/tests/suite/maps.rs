//! Maps, RoPE and random numbers, on the inputs that have broken other libraries.

use tilekit::ndarray::{Array, array};
use tilekit::{
    DType, Elementwise, Map, MapScalars, Random, RandomScalars, Result, Rope, Stream, Tensor,
    Tiling, instances,
};

use crate::support::arrays::{assert_near, eighths, get, put};
use crate::support::{counting, download, refused, stream, streams, upload};

fn mapped(stream: &Stream, function: Elementwise, inputs: &[&Tensor]) -> Result<Tensor> {
    let last = inputs[inputs.len() - 1];
    let dtype = if function.is_comparison() { DType::U8 } else { last.dtype() };
    let mut y = stream.empty_of(dtype, inputs[0].shape())?;
    stream.map(function, inputs, &mut y).map(|()| y)
}

#[test]
fn integer_division_does_not_trap() -> Result<()> {
    for stream in streams() {
        let (a, b) =
            (upload(&stream, &[4], &[7, -7, i32::MIN, 0]), upload(&stream, &[4], &[0, 2, -1, 0]));
        assert_eq!(
            download::<i32>(&stream, &mapped(&stream, Elementwise::Div, &[&a, &b])?),
            [0, -3, i32::MIN, 0]
        );
        let (a, b) =
            (upload(&stream, &[2], &[i64::MIN, i64::MAX]), upload(&stream, &[2], &[-1i64, 0]));
        assert_eq!(
            download::<i64>(&stream, &mapped(&stream, Elementwise::Div, &[&a, &b])?),
            [i64::MIN, 0]
        );
    }
    Ok(())
}

#[test]
fn ties_and_nan_follow_the_function() -> Result<()> {
    const NAN: f64 = f64::NAN;
    let (stream, x) = (stream(), array![-2.5, -0.5, 1.5, 2.5, NAN].into_dyn());
    for dtype in [DType::F16, DType::Bf16, DType::F32, DType::F64] {
        let (x, one) = (put(&stream, &x, dtype), put(&stream, &array![1.5].into_dyn(), dtype));
        for (function, expected) in [
            (Elementwise::Round, [-2.0, 0.0, 2.0, 2.0, NAN]),
            (Elementwise::RoundAway, [-3.0, -1.0, 2.0, 3.0, NAN]),
            (Elementwise::Relu, [0.0, 0.0, 1.5, 2.5, NAN]),
            (Elementwise::Sign, [-1.0, -1.0, 1.0, 1.0, 0.0]),
            (Elementwise::Min, [-2.5, -0.5, 1.5, 1.5, NAN]),
            (Elementwise::Ne, [1.0, 1.0, 0.0, 1.0, 1.0]),
            (Elementwise::Ge, [0.0, 0.0, 1.0, 1.0, 0.0]),
        ] {
            let y = mapped(&stream, function, &[&x, &one][..function.inputs()])?;
            assert_near(&stream, &y, Array::from_iter(expected).into_dyn().view(), 0.0);
        }
    }
    Ok(())
}

#[test]
fn an_output_may_be_an_input_but_not_overlap_one() -> Result<()> {
    let stream = stream();
    let mut x = counting(&stream, 4);
    stream.map(Elementwise::Mul, &[&x.clone(), &x.clone()], &mut x)?;
    assert_eq!(download::<f32>(&stream, &x), [1.0, 4.0, 9.0, 16.0]);
    refused(stream.map(Elementwise::Neg, &[&x.flip(0)?], &mut x.clone()), "overlap");
    refused(stream.map(Elementwise::Add, &[&x, &x.slice(0, 0..1)?], &mut x.clone()), "overlap");
    assert_eq!(download::<f32>(&stream, &x), [1.0, 4.0, 9.0, 16.0]);
    Ok(())
}

#[test]
fn a_fill_keeps_the_gaps_and_every_bit_of_an_integer() -> Result<()> {
    let (stream, large) = (stream(), (1 << 62) + 1);
    let y = stream.zeros::<i64>([2, 2])?;
    Map::new(Elementwise::Fill).run(
        &stream,
        &[],
        &mut y.slice(1, 1..2)?,
        MapScalars::integers(large, 0),
    )?;
    assert_eq!(download::<i64>(&stream, &y), [0, large, 0, large]);
    stream.fill(&mut stream.zeros::<f32>([3, 0])?, 1.0)?;
    let mut scalar = stream.zeros::<f32>([0; 0])?;
    stream.fill(&mut scalar, -2.0)?;
    assert_eq!(download::<f32>(&stream, &scalar), [-2.0]);
    Ok(())
}

#[test]
fn a_bad_map_is_refused() -> Result<()> {
    let stream = stream();
    let (x, integers) = (counting(&stream, 4), stream.zeros::<i32>([4])?);
    refused(mapped(&stream, Elementwise::Add, &[&x]), "add takes 2 inputs, not 1");
    refused(mapped(&stream, Elementwise::Add, &[&x, &counting(&stream, 3)]), "[3]");
    refused(mapped(&stream, Elementwise::Add, &[&x, &integers]), "i32");
    refused(mapped(&stream, Elementwise::Exp, &[&integers]), "exp is not built for i32");
    refused(mapped(&stream, Elementwise::Where, &[&x, &x, &x]), "u8");
    Ok(())
}

#[test]
fn rope_copies_the_rest_of_a_head() -> Result<()> {
    for stream in streams() {
        let (x, cos, sin) = (
            counting(&stream, 6),
            upload(&stream, &[2], &[0f32, -1.0]),
            upload(&stream, &[2], &[1f32, 0.0]),
        );
        for (is_interleaved, expected) in
            [(false, [-3.0, -2.0, 1.0, -4.0, 5.0, 6.0]), (true, [-2.0, 1.0, -3.0, -4.0, 5.0, 6.0])]
        {
            let (rope, mut y, mut same) = (
                Rope::new().interleaved(is_interleaved),
                stream.zeros::<f32>([6])?,
                counting(&stream, 6),
            );
            rope.run(&stream, &x, &cos, &sin, &mut y)?;
            rope.run(&stream, &same.clone(), &cos, &sin, &mut same)?;
            assert_eq!([y, same].map(|y| download::<f32>(&stream, &y)), [expected; 2]);
        }
    }
    Ok(())
}

/// In bf16, 257 is 256.
#[test]
fn rope_does_not_round_the_angle_to_16_bits() -> Result<()> {
    let (stream, (sin, cos)) = (stream(), 257f64.sin_cos());
    let angle = upload(&stream, &[1], &[257f32]);
    let tables = [
        mapped(&stream, Elementwise::Cos, &[&angle])?,
        mapped(&stream, Elementwise::Sin, &[&angle])?,
    ];
    let mut x = put(&stream, &array![1.0, 0.0].into_dyn(), DType::Bf16);
    Rope::new().run(&stream, &x.clone(), &tables[0], &tables[1], &mut x)?;
    let expected = get(&stream, &put(&stream, &array![cos, sin].into_dyn(), DType::Bf16));
    assert_near(&stream, &x, expected.view(), 0.0);
    Ok(())
}

/// The first is Random123's known answer for a key and a counter of zeros.
#[test]
fn philox_gives_the_published_words_in_any_view_and_tiling() -> Result<()> {
    let own =
        instances().iter().filter(|it| it.kernel() == "random_philox" && it.reads(DType::U32));
    for (stream, instance) in
        streams().iter().flat_map(|stream| own.clone().map(move |it| (stream, it)))
    {
        let bits = |mut y: Tensor, counter| {
            let scalars = RandomScalars::new(0).counter(counter);
            Random::bits()
                .tiling(Tiling::of(instance))
                .run(stream, &mut y, scalars)
                .map(|()| download::<u32>(stream, &y))
        };
        let words = bits(stream.zeros::<u32>([35])?, 0)?;
        assert_eq!(words[..4], [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]);
        assert_eq!(bits(stream.zeros::<u32>([5, 7])?.permute([1, 0])?, 0)?, words);
        assert_eq!(bits(stream.zeros::<u32>([27])?, 2)?, words[8..]);
    }
    Ok(())
}

#[test]
fn random_numbers_have_their_mean_and_deviation() -> Result<()> {
    let (stream, scalars) = (stream(), RandomScalars::new(9).parameters(2.0, 5.0));
    for dtype in [DType::F16, DType::F32, DType::F64] {
        let draw = |random: Random| {
            let mut y = stream.empty_of(dtype, [40_000])?;
            random.run(&stream, &mut y, scalars).map(|()| get(&stream, &y))
        };
        let (uniform, normal) = (draw(Random::uniform())?, draw(Random::normal())?);
        assert!(uniform.iter().all(|y| (2.0..5.0).contains(y)));
        for (y, mean, deviation) in [(uniform, 3.5, 0.75f64.sqrt()), (normal, 2.0, 5.0)] {
            // Four standard errors of the mean.
            let slack = 4.0 * deviation / 200.0;
            assert!(
                (y.mean().unwrap() - mean).abs() < slack && (y.std(0.0) - deviation).abs() < slack
            );
        }
    }
    Ok(())
}

#[test]
fn a_transposed_input_and_two_broadcasts_meet() -> Result<()> {
    let (a, b) = (eighths(&[150, 136], 1), eighths(&[150], 2));
    let mask = eighths(&[136, 1], 3).mapv(|value| u8::from(value > 0.0));
    let expected =
        Array::from_shape_fn(
            [136, 150],
            |(i, j)| if mask[[i, 0]] == 1 { a[[j, i]] } else { b[[j]] },
        );
    for stream in streams() {
        let [a, b] = [&a, &b].map(|array| put(&stream, array, DType::Bf16));
        let mut y = stream.empty_of(DType::Bf16, [136, 150])?;
        stream.map(
            Elementwise::Where,
            &[&stream.upload(&mask)?, &a.permute([1, 0])?, &b],
            &mut y,
        )?;
        assert_near(&stream, &y, expected.view().into_dyn(), 0.0);
    }
    Ok(())
}
