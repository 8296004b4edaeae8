//! A case's tensors, and all else that an operation's `command.rs` is written with.

use tilekit::plan::Explanation;
use tilekit::{BlockFormat, DType, Device, Error, Result, TensorDesc, Tiling};

pub use super::data::Data;
pub use super::draw::{Draw, joined};
pub use super::failure::{Failure, Outcome};
pub use super::fusion::Fusion;
pub use super::guarded::POISON;
use super::options::Layout;
pub use super::options::Options;
use super::registry::Case;
pub use super::registry::Commands;
pub use super::rng::Rng;
pub use super::rows::{Rows, counted, exact_sum};
pub use super::sum::Sum;
use super::task::{AnyTask, Ready};
pub use super::task::{Expected, Inputs, Reference, Task};
pub use super::values::{List, block_format, dtype, granularity, list, one_of};
pub use super::window::{ColumnsArgs, WindowArgs};

/// What a case has besides its own flags.
pub struct Given<'a> {
    /// Those of `--input`.
    pub files: Vec<Data>,
    pub dtype: DType,
    pub options: &'a Options,
}

impl<'a> Given<'a> {
    pub fn new(files: Vec<Data>, options: &'a Options) -> Self {
        let dtype = options.dtype.or(files.first().map(|file| file.dtype)).unwrap_or(DType::F32);
        Self { files, dtype, options }
    }

    /// The shape that `flag` gives, or else the file of that number.
    pub fn shape<'b>(
        &'b self,
        flag: &str,
        given: Option<&'b [usize]>,
        file: usize,
    ) -> Outcome<&'b [usize]> {
        needed(flag, given.or(self.files.get(file).map(|file| &file.shape[..])))
    }

    /// A tensor of `[N, C, spatial...]`, in the memory order that the options ask for.
    pub fn laid_out(&self, shape: &[usize]) -> Result<TensorDesc> {
        self.laid_out_as(self.dtype, shape)
    }

    /// The same, of any type.
    pub fn laid_out_as(&self, dtype: DType, shape: &[usize]) -> Result<TensorDesc> {
        let (mut stored, rank) = (shape.to_vec(), shape.len());
        if self.options.layout != Some(Layout::Nhwc) || rank < 3 {
            return TensorDesc::new(dtype, shape);
        }
        stored[1..].rotate_left(1);
        let mut order: Vec<_> = (0..rank).collect();
        order[1..].rotate_right(1);
        TensorDesc::new(dtype, stored)?.permuted(&order)
    }

    /// Takes each file, with its name.
    pub fn take_files(&mut self) -> impl Iterator<Item = (Data, &'a String)> + use<'a> {
        std::mem::take(&mut self.files).into_iter().zip(&self.options.input)
    }

    /// The job of a task from one tensor to another, for which the files are in that order.
    pub fn unary(mut self, task: impl Task, input: TensorDesc, output: TensorDesc) -> Outcome<Job> {
        let mut files = self.take_files();
        let inputs = vec![Operand::new(input, files.next())?];
        Ok(Job { task: Box::new(task), inputs, output: Operand::new(output, files.next())? })
    }
}

/// A tensor, with the strides that it has on the device.
pub struct Operand {
    /// With its axes as files have them, and as the operation sees them.
    pub desc: TensorDesc,
    pub seen: TensorDesc,
    /// The order that makes the one of the other.
    pub order: Vec<usize>,
    /// How far its first element is past an aligned one.
    pub offset: usize,
    /// Its elements, if a file gives them.
    pub file: Option<Data>,
    /// If it holds indices or a mask, what random ones are under.
    pub limit: Option<usize>,
    /// If it holds GGUF's blocks, their format. Random ones need scales that are numbers.
    pub blocks: Option<BlockFormat>,
    /// The name of the optional operand that it is, if it is one.
    pub name: Option<&'static str>,
}

impl Operand {
    /// Fails unless the named file, if there is one, has its type and shape.
    pub fn new(desc: TensorDesc, file: Option<(Data, &String)>) -> Outcome<Self> {
        if let Some((data, name)) = &file {
            let agrees = Error::check_type("tensor", desc.dtype(), data.dtype)
                .and_then(|()| Error::check_shape("tensor", desc.shape(), &data.shape));
            agrees.map_err(|error| Failure::from(error).at(name))?;
        }
        let order = (0..desc.shape().len()).collect();
        Ok(Self {
            seen: desc.clone(),
            desc,
            order,
            offset: 0,
            file: file.map(|file| file.0),
            limit: None,
            blocks: None,
            name: None,
        })
    }

    pub fn permuted(self, order: &[usize]) -> Outcome<Self> {
        Ok(Self { seen: self.desc.permuted(order)?, order: order.into(), ..self })
    }

    pub fn at(self, offset: usize) -> Outcome<Self> {
        let before = TensorDesc::new(self.desc.dtype(), [offset])?;
        Ok(Self { seen: self.seen.with_alignment(before.bytes()), offset, ..self })
    }

    /// With other strides and another offset.
    fn disturbed(self, rng: &mut Rng) -> Outcome<Self> {
        let (shape, mut strides) = (self.desc.shape(), self.desc.strides().to_vec());
        let mut fastest_first: Vec<_> = (0..shape.len()).rev().collect();
        fastest_first.sort_by_key(|&axis| strides[axis]);
        if rng.one_in(6) {
            rng.shuffle(&mut fastest_first);
        }
        // Half of the views stay aligned, so that instances with vectors get them too.
        let gaps: &[_] = if rng.one_in(2) { &[0, 0, 16, 32] } else { &[0, 0, 1, 2, 3, 4] };
        let mut stride: isize = if rng.one_in(8) { 2 } else { 1 };
        for axis in fastest_first {
            strides[axis] = if rng.one_in(8) { -stride } else { stride };
            stride =
                stride.saturating_mul(shape[axis].max(1) as isize).saturating_add(rng.pick(gaps));
        }
        let (order, offset) = (self.order.clone(), rng.pick(gaps) as usize);
        Self { desc: self.desc.with_strides(strides)?, ..self }.permuted(&order)?.at(offset)
    }
}

pub struct Job {
    pub task: Box<dyn AnyTask>,
    pub inputs: Vec<Operand>,
    pub output: Operand,
}

impl Job {
    pub fn new(case: &Case, options: &Options) -> Outcome<Self> {
        let job = case.job(options)?;
        let Some(mut rng) = options.views.map(|seed| Rng::new(seed, 0)) else { return Ok(job) };
        let inputs = job.inputs.into_iter().map(|input| input.disturbed(&mut rng));
        Ok(Self {
            inputs: inputs.collect::<Outcome<_>>()?,
            output: job.output.disturbed(&mut rng)?,
            ..job
        })
    }

    pub fn plan(&self, device: &Device, tiling: Tiling) -> Result<Ready> {
        self.task.plan(self, device, tiling)
    }

    pub fn explain(&self, device: &Device, tiling: Tiling) -> Result<Explanation> {
        self.task.explain(self, device, tiling)
    }

    /// Each input once and each output once.
    pub fn bytes(&self) -> usize {
        let inputs: usize = self.inputs.iter().map(|input| input.desc.bytes()).sum();
        let outputs = self.output.desc.bytes() * (1 + usize::from(self.task.accumulates()));
        self.task.bytes().unwrap_or(inputs + outputs)
    }

    pub fn flops(&self) -> u128 {
        2 * self.task.products()
    }
}

/// What `flag` or a file gives.
pub fn needed<T>(flag: &str, given: Option<T>) -> Outcome<T> {
    given.ok_or_else(|| Failure::input(format!("{flag} is needed when no file gives that shape")))
}
