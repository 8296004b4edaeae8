//! candle-nn's `sdpa`, and our candle-flash-attn.

use candle_core::{D, DType, Device, Result, Tensor, Var};
use candle_flash_attn as flash;
use candle_nn::ops::{sdpa, softmax};

use crate::models::{self, Load, seeded};
use crate::{assert_near, gpu};

#[test]
fn llama_with_flash_attn_matches_its_plain_path() -> Result<()> {
    let prefills: [Load; 2] =
        [models::llama_prefill::<512, false>, models::llama_prefill::<512, true>];
    for loads in [prefills, [models::llama_decoding::<false>, models::llama_decoding::<true>]] {
        let [plain, fused] = loads.map(|load| load(models::weights(DType::F16, &gpu()), false));
        // That is 10 roundings of f16.
        assert_near(&fused?()?, &plain?()?, 1e-2)?;
    }
    Ok(())
}

/// q of 4 heads, and k and v of 2, as `[1, positions, heads, 16]` in f16 on the CPU.
fn inputs(queries: usize, keys: usize) -> Result<[Tensor; 3]> {
    let one = |name, positions, heads| {
        (seeded(name, (1, positions, heads, 16))? * 2.0)?.to_dtype(DType::F16)
    };
    Ok([one("q", queries, 4)?, one("k", keys, 2)?, one("v", keys, 2)?])
}

fn on_gpu<const N: usize>(tensors: &[Tensor; N]) -> [Tensor; N] {
    tensors.each_ref().map(|tensor| tensor.to_device(&gpu()).unwrap())
}

/// With candle's CPU operations. `score` has a scaled product, the head, and how far the key is past the query.
fn plain([q, k, v]: &[Tensor; 3], score: impl Fn(f32, usize, i32) -> f32) -> Result<Tensor> {
    let heads = |x: &Tensor| {
        let each =
            Tensor::from_iter((0..4).map(|head| (head * x.dims()[2] / 4) as u32), &Device::Cpu)?;
        x.to_dtype(DType::F32)?
            .contiguous()?
            .index_select(&each, 2)?
            .squeeze(0)?
            .transpose(0, 1)?
            .contiguous()
    };
    let products = (heads(q)?.matmul(&heads(k)?.t()?)? * 0.5)?;
    let (_, queries, keys) = products.dims3()?;
    let scores =
        products.flatten_all()?.to_vec1::<f32>()?.into_iter().enumerate().map(|(nth, product)| {
            let position = nth / keys % queries + keys - queries;
            score(product, nth / keys / queries, (nth % keys) as i32 - position as i32)
        });
    let weights =
        softmax(&Tensor::from_iter(scores, &Device::Cpu)?.reshape(products.shape())?, D::Minus1)?;
    weights.matmul(&heads(v)?)?.transpose(0, 1)?.unsqueeze(0)
}

fn causal(product: f32, _: usize, past: i32) -> f32 {
    if past > 0 { f32::NEG_INFINITY } else { product }
}

#[test]
fn sdpa_has_groups_a_mask_and_a_soft_cap() -> Result<()> {
    let given = inputs(3, 9)?;
    let [q, k, v] = on_gpu(&given).map(|x| x.transpose(1, 2).unwrap());
    let ramp = (Tensor::arange(0f32, 9.0, &gpu())? * 0.25)?.to_dtype(DType::F16)?;
    let found = sdpa(&q, &k, &v, None, true, 0.5, 1.0)?;
    assert_near(&found.transpose(1, 2)?, &plain(&given, causal)?, 2e-3)?;
    let found = sdpa(&q, &k, &v, Some(&ramp), false, 0.5, 2.0)?;
    let expected =
        plain(&given, |product, _, past| 2.0 * (product / 2.0).tanh() + 0.25 * past as f32)?;
    assert_near(&found.transpose(1, 2)?, &expected, 2e-3)
}

#[test]
fn each_form_of_flash_attn_passes_on_its_options() -> Result<()> {
    let (given, slopes) = (inputs(5, 12)?, [0.5f32, 0.25, 0.125, 1.0]);
    let ([q, k, v], s) = (&on_gpu(&given), &Tensor::new(&slopes, &gpu())?);
    let [pq, pk, pv] = &[q, k, v].map(|x| x.squeeze(0).unwrap());
    let (qs, ks) = (&Tensor::new(&[0u32, 5], &gpu())?, &Tensor::new(&[0u32, 12], &gpu())?);
    let (left, right) = (Some(3), Some(1));
    // The two forms, and their window, share of the slopes and soft cap.
    let all = [
        (
            [
                flash::flash_attn(q, k, v, 0.5, true)?,
                flash::flash_attn_varlen(pq, pk, pv, qs, ks, 5, 12, 0.5, true)?,
            ],
            -99..=0,
            0.0,
            1e3,
        ),
        (
            [
                flash::flash_attn_windowed(q, k, v, 0.5, left, right)?,
                flash::flash_attn_varlen_windowed(pq, pk, pv, qs, ks, 5, 12, 0.5, left, right)?,
            ],
            -3..=1,
            0.0,
            1e3,
        ),
        (
            [
                flash::flash_attn_alibi(q, k, v, s, 0.5, false)?,
                flash::flash_attn_varlen_alibi(pq, pk, pv, s, qs, ks, 5, 12, 0.5, false)?,
            ],
            -99..=99,
            1.0,
            1e3,
        ),
        (
            [
                flash::flash_attn_alibi_windowed(q, k, v, s, 0.5, left, right)?,
                flash::flash_attn_varlen_alibi_windowed(
                    pq, pk, pv, s, qs, ks, 5, 12, 0.5, left, right,
                )?,
            ],
            -3..=1,
            1.0,
            1e3,
        ),
        (
            [
                flash::flash_attn_alibi_windowed_softcap(q, k, v, Some(s), 0.5, left, None, 2.0)?,
                flash::flash_attn_varlen_alibi_windowed_softcap(
                    pq,
                    pk,
                    pv,
                    Some(s),
                    qs,
                    ks,
                    5,
                    12,
                    0.5,
                    left,
                    None,
                    2.0,
                )?,
            ],
            -3..=99,
            1.0,
            2.0,
        ),
    ];
    for ([dense, packed], window, share, cap) in all {
        let expected = plain(&given, |product, head, past| match window.contains(&past) {
            true => cap * (product / cap).tanh() - share * slopes[head] * past.abs() as f32,
            false => f32::NEG_INFINITY,
        })?;
        assert_near(&dense, &expected, 2e-3)?;
        assert_near(&packed.unsqueeze(0)?, &expected, 2e-3)?;
    }
    Ok(())
}

#[test]
fn flash_attn_refuses_the_cpu_wrong_shapes_and_gradients() -> Result<()> {
    let given @ [q, k, v] = &inputs(2, 2)?;
    let message = |result: Result<Tensor>| result.unwrap_err().to_string();
    assert!(message(flash::flash_attn(q, k, v, 1.0, false)).contains("needs a GPU"));
    let [q, k, v] = &on_gpu(given);
    assert!(message(flash::flash_attn(&q.squeeze(0)?, k, v, 1.0, false)).contains("4 axes"));
    assert!(
        message(flash::flash_attn(&q.narrow(2, 0, 3)?, k, v, 1.0, false)).contains("3 query heads")
    );
    assert!(
        flash::flash_attn(Var::from_tensor(q)?.as_tensor(), k, v, 1.0, false)?.backward().is_err()
    );
    Ok(())
}
