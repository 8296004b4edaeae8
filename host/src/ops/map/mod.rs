//! Maps: a function of each element.

mod problem;
pub(super) mod reference;

use tilekit_kernels::arch::Converter;
use tilekit_kernels::element::{Conversion, convert_bits};
use tilekit_kernels::grid::map_values;
pub use tilekit_kernels::grid::map_values::Elementwise;

use self::problem::MapProblem;
pub(super) use super::thread_tiles::ELEMENTWISE as KERNELS;
use crate::base::{DType, Error, Result};
use crate::plan::{Descs, Key, Operand, Operation, Search};
use crate::runtime::backend::PerOperand;
use crate::runtime::{Stream, Tensor, Tiling};

/// A function of each element of up to three inputs, which broadcast to the output.
///
/// Its operands are the inputs and then the output, which may be one of them. All have one type, except that
/// the result of a comparison and the mask of `Where` are u8. `Fill` and `Where` take any type. The others
/// take f16, bf16, f32 and f64, and those that mean something there take u8, i16, u32, i32 and i64, which wrap.
///
/// ```
/// use tilekit::{Device, Elementwise, Map, MapScalars, ndarray::array};
///
/// let stream = Device::auto()?.stream()?;
/// let (x, bias) = (stream.upload(&array![[1f32, 2.0], [3.0, 4.0]])?, stream.upload(&array![10f32, 20.0])?);
/// let mut y = stream.empty::<f32>([2, 2])?;
/// stream.map(Elementwise::Add, &[&x, &bias], &mut y)?;
/// Map::new(Elementwise::Affine).run(&stream, &[&y.clone()], &mut y, MapScalars::new(2.0, 1.0))?;
/// assert_eq!(stream.download::<f32>(&y)?, array![[23.0, 45.0], [27.0, 49.0]].into_dyn());
/// # Ok::<(), tilekit::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Map {
    function: Elementwise,
    tiling: Tiling,
}

/// The `alpha` and `beta` of an [`Elementwise`] function, which may change on each run. By default they are 1
/// and 0. They are converted, as a copy would, to the type of the arithmetic.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MapScalars {
    dtype: DType,
    bits: [u64; 2],
}

impl MapScalars {
    /// From floats.
    pub fn new(alpha: f64, beta: f64) -> Self {
        Self { dtype: DType::F64, bits: [alpha, beta].map(f64::to_bits) }
    }

    /// From integers, which f64 may not hold.
    pub fn integers(alpha: i64, beta: i64) -> Self {
        Self { dtype: DType::I64, bits: [alpha as u64, beta as u64] }
    }

    pub(super) fn bits_as(self, dtype: DType) -> [u64; 2] {
        #[derive(Clone, Copy)]
        struct Software;
        impl Converter for Software {}
        convert_bits(Software, self.dtype, dtype, self.bits, Conversion::DEFAULT)
    }
}

impl Default for MapScalars {
    fn default() -> Self {
        Self::new(1.0, 0.0)
    }
}

impl Map {
    /// With that function.
    pub fn new(function: Elementwise) -> Self {
        Self { function, tiling: Tiling::new() }
    }

    /// Limits the choice of instance.
    #[must_use]
    pub fn tiling(self, tiling: Tiling) -> Self {
        Self { tiling, ..self }
    }

    /// Plans and runs in one call, and caches the plan.
    pub fn run(
        &self,
        stream: &Stream,
        inputs: &[&Tensor],
        output: &mut Tensor,
        scalars: MapScalars,
    ) -> Result<()> {
        let (name, count) = (self.function.name(), self.function.inputs());
        if inputs.len() != count {
            return Err(Error::invalid(format!(
                "{name} takes {count} inputs, not {}",
                inputs.len()
            )));
        }
        stream.run(self, PerOperand::from_iter(inputs.iter().copied().chain([&*output])), scalars)
    }
}

impl Operation for Map {
    const NAME: &'static str = "this map";
    type Problem = MapProblem;
    type Scalars = MapScalars;

    fn operands(&self) -> &'static [Operand] {
        const FIRST: Operand =
            Operand::input("first input").called("its first input").overwritable();
        const SECOND: Operand =
            Operand::input("second input").called("its second input").overwritable();
        const THIRD: Operand =
            Operand::input("third input").called("its third input").overwritable();
        const OUTPUT: Operand = Operand::output("output");
        match self.function.inputs() {
            0 => &[OUTPUT],
            1 => &[FIRST, OUTPUT],
            2 => &[FIRST, SECOND, OUTPUT],
            _ => &[FIRST, SECOND, THIRD, OUTPUT],
        }
    }

    fn validate(&self, operands: Descs<'_>) -> Result<MapProblem> {
        MapProblem::new(self.function, self.operands(), operands)
    }

    fn search(_: &MapProblem, search: &mut Search<'_, Self>) {
        search.kernel::<map_values::Instance>(&KERNELS);
    }

    fn allowed(&self) -> &Tiling {
        &self.tiling
    }

    fn key(&self) -> Key {
        Key::new("map").flag(self.function.name(), true)
    }
}

impl Stream {
    /// A [`Map`] with the default scalars in one call. The plan is cached.
    pub fn map(
        &self,
        function: Elementwise,
        inputs: &[&Tensor],
        output: &mut Tensor,
    ) -> Result<()> {
        Map::new(function).run(self, inputs, output, MapScalars::default())
    }

    /// Sets every element of any view to `value`, converted to its type.
    pub fn fill(&self, output: &mut Tensor, value: f64) -> Result<()> {
        Map::new(Elementwise::Fill).run(self, &[], output, MapScalars::new(value, 0.0))
    }
}
