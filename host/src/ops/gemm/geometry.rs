//! A GEMM in BLAS's terms, as text.

use std::array::from_fn;
use std::fmt;
use std::str::FromStr;

use crate::base::{DType, Error, Result, TensorDesc};

const KEYS: [&str; 11] = ["tC", "tA", "tB", "colMaj", "m", "n", "k", "lda", "ldb", "ldc", "ws"];
/// The first of [`KEYS`] are 0 or 1.
const FLAGS: usize = 4;
const TYPES: [DType; 4] = [DType::F32, DType::F64, DType::F16, DType::Bf16];

/// The sizes, transpositions and leading dimensions of a GEMM, in MIOpenGEMM's notation.
///
/// All twelve keys are needed, in any order and any letter case. `ws` is the workspace, in
/// elements, that an explicit plan may use.
///
/// ```
/// let text = "tC0_tA1_tB1_colMaj0_m400_n500_k600_lda1002_ldb1004_ldc1008_ws0_f32";
/// let geometry: tilekit::GemmGeometry = text.parse()?;
/// assert_eq!(geometry.a().shape(), [400, 600]);
/// assert_eq!(geometry.a().strides(), [1, 1002]);
/// assert_eq!(geometry.to_string(), text);
/// # Ok::<(), tilekit::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct GemmGeometry {
    /// In the order of [`KEYS`].
    values: [usize; KEYS.len()],
    matrices: [TensorDesc; 3],
}

impl GemmGeometry {
    /// op(A), as `[m, k]`.
    pub fn a(&self) -> &TensorDesc {
        &self.matrices[0]
    }

    /// op(B), as `[k, n]`.
    pub fn b(&self) -> &TensorDesc {
        &self.matrices[1]
    }

    /// C, as `[m, n]`.
    pub fn c(&self) -> &TensorDesc {
        &self.matrices[2]
    }

    /// `ws`, for [`Gemm::workspace`](crate::Gemm::workspace).
    pub fn workspace_bytes(&self) -> usize {
        self.values[KEYS.len() - 1].saturating_mul(self.a().dtype().bytes())
    }

    /// `tA`, `tB`, `tC` and `colMaj`.
    pub fn flags(&self) -> [bool; 4] {
        [1, 2, 0, 3].map(|key| self.values[key] == 1)
    }

    /// For packed row-major matrices of `[m, n, k]`, of which A and B may be stored transposed.
    pub fn packed([m, n, k]: [usize; 3], [t_a, t_b]: [bool; 2], dtype: DType) -> Result<Self> {
        let (lda, ldb) = (if t_a { m } else { k }, if t_b { k } else { n });
        Self::new([0, t_a.into(), t_b.into(), 0, m, n, k, lda, ldb, n, 0], dtype)
    }

    fn new(values: [usize; KEYS.len()], dtype: DType) -> Result<Self> {
        let [t_c, t_a, t_b, column_major, m, n, k, lda, ldb, ldc, _] = values;
        let matrix = |key: &str, pitch: usize, transposed, axes: [(&str, usize); 2]| {
            let is_by_rows = transposed == column_major;
            let (axis, length) = axes[usize::from(is_by_rows)];
            if pitch < length {
                return Err(refuse(format!(
                    "has {key} {pitch}, which is less than {axis}, {length}"
                )));
            }
            let pitch = isize::try_from(pitch)
                .map_err(|_| Error::TooLarge { what: format!("{key} {pitch}") })?;
            let strides = if is_by_rows { [pitch, 1] } else { [1, pitch] };
            TensorDesc::new(dtype, axes.map(|axis| axis.1))?.with_strides(strides)
        };
        let (m, n, k) = (("m", m), ("n", n), ("k", k));
        let matrices = [
            matrix("lda", lda, t_a, [m, k])?,
            matrix("ldb", ldb, t_b, [k, n])?,
            matrix("ldc", ldc, t_c, [m, n])?,
        ];
        Ok(Self { values, matrices })
    }
}

fn refuse(problem: String) -> Error {
    Error::Geometry { problem }
}

impl FromStr for GemmGeometry {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (mut values, mut dtype) = ([None; KEYS.len()], None);
        for part in text.trim().split('_') {
            if let Some(&named) = TYPES.iter().find(|t| t.name().eq_ignore_ascii_case(part)) {
                if dtype.replace(named).is_some() {
                    return Err(refuse("gives the type twice".into()));
                }
                continue;
            }
            let (name, number) =
                part.split_at(part.find(|c: char| !c.is_alphabetic()).unwrap_or(part.len()));
            let place = KEYS.iter().position(|key| key.eq_ignore_ascii_case(name));
            let place = place.ok_or_else(|| {
                let keys = KEYS.join(", ");
                refuse(format!(
                    "has `{part}`, whose key is unknown: the keys are {keys}, and the type is f32, \
                     f64, f16 or bf16"
                ))
            })?;
            let (key, is_flag) = (KEYS[place], place < FLAGS);
            let rule = if is_flag { "0 or 1" } else { "a whole number below 2^64" };
            let value = number.parse().ok().filter(|&value: &usize| !is_flag || value < 2);
            let value =
                value.ok_or_else(|| refuse(format!("has `{part}`, but {key} is {rule}")))?;
            if values[place].replace(value).is_some() {
                return Err(refuse(format!("gives {key} twice")));
            }
        }
        let absent = KEYS.iter().zip(values).filter(|(_, value)| value.is_none()).map(|key| *key.0);
        let missing: Vec<_> = absent.chain(dtype.is_none().then_some("a type")).collect();
        match dtype.filter(|_| missing.is_empty()) {
            Some(dtype) => Self::new(from_fn(|place| values[place].unwrap_or(0)), dtype),
            None => Err(refuse(format!("lacks {}", missing.join(", ")))),
        }
    }
}

impl fmt::Display for GemmGeometry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        KEYS.iter().zip(self.values).try_for_each(|(key, value)| write!(f, "{key}{value}_"))?;
        write!(f, "{}", self.a().dtype())
    }
}
