//! Every operation in turn, from one flat tensor to another, whoever owns those.

use tilekit::{
    Col2Im, Col2ImAlgorithm, Conv, ConvPass, DType, Device, Epilogue, Result, Stream, Tensor,
    Window,
};

/// The length of the source, of the results, and of the 16-bit space between them.
pub const LENGTH: usize = 1 << 16;

/// Small integers, so that every sum is exact.
pub fn source(salt: usize) -> Vec<f32> {
    (0..LENGTH).map(|at| ((at * at + salt) % 251 % 5) as f32 - 2.0).collect()
}

/// Cuts views from the front of a flat tensor, with a gap after each.
struct Shelf(Tensor);

impl Shelf {
    fn take(&mut self, shape: &[usize]) -> Result<Tensor> {
        let length = shape.iter().product::<usize>();
        let view = self.0.slice(0, 0..length)?.reshape(shape);
        self.0 = self.0.slice(0, (length + 1).next_multiple_of(8)..self.0.shape()[0])?;
        view
    }
}

/// `narrow` is of any 16-bit type. Some sums are long, so that they take workspace.
pub fn run(stream: &Stream, source: &Tensor, narrow: &Tensor, results: &Tensor) -> Result<()> {
    let input = |shape: &[usize]| Shelf(source.clone()).take(shape);
    let (mut narrow, mut out) = (Shelf(narrow.reinterpret(DType::Bf16)?), Shelf(results.clone()));
    let (window, plain) = (Window::new([3, 3]).pad([1, 1]), Epilogue::new());

    stream.copy(&input(&[9, 31])?.permute([1, 0])?, &mut out.take(&[31, 9])?)?;
    let mut columns = out.take(&[2, 27, 30])?;
    stream.im2col(&input(&[2, 3, 5, 6])?, &mut columns, &window)?;
    stream.col2im(&columns, &mut out.take(&[2, 3, 5, 6])?, &window)?;
    let (mut image, op) = (out.take(&[2, 3, 5, 6])?, Col2Im::new(window.clone()));
    let op = op.algorithm(Col2ImAlgorithm::Scatter);
    op.plan(stream.device(), columns.desc(), image.desc())?.run(stream, &columns, &mut image)?;

    let bias = input(&[8])?;
    let fused = plain.bias(&bias).relu(true);
    stream.gemm(&input(&[4, 4096])?, &input(&[4096, 8])?, &mut out.take(&[4, 8])?, &fused)?;
    let mut a = narrow.take(&[64, 64])?;
    stream.copy(&input(&[64, 64])?, &mut a)?;
    stream.gemm(&a, &a.permute([1, 0])?, &mut out.take(&[64, 64])?, &plain)?;

    let (x, w, conv) = (input(&[4, 2, 16, 16])?, input(&[8, 2, 3, 3])?, Conv::new(window));
    let mut y = out.take(&[4, 8, 16, 16])?;
    conv.run(stream, &x, &w, &mut y, &fused)?;
    conv.clone().pass(ConvPass::Data).run(stream, &y, &w, &mut out.take(x.shape())?, &plain)?;
    conv.clone().pass(ConvPass::Weights).run(stream, &x, &y, &mut out.take(w.shape())?, &plain)?;
    conv.transposed([0]).run(stream, &y, &w, &mut out.take(x.shape())?, &plain)
}

/// What [`run`] makes of zeroed results, on a stream and tensors of tilekit's own.
pub fn expected(device: &Device, source: &[f32]) -> Vec<f32> {
    let stream = device.stream().unwrap();
    let (narrow, results) = (stream.zeros::<i16>([LENGTH]), stream.zeros::<f32>([LENGTH]).unwrap());
    run(&stream, &stream.upload(source).unwrap(), &narrow.unwrap(), &results).unwrap();
    let results: Vec<f32> = stream.download(&results).unwrap().into_iter().collect();
    assert!(results.iter().filter(|&&value| value != 0.0).count() > LENGTH / 8);
    results
}
