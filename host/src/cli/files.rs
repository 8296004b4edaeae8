//! Tensor files: `.npy` and `.safetensors`.

use std::fs::File;
use std::path::Path;

use ndarray::ArrayViewD;
use ndarray_npy::npy::header::{Header, Layout};
use py_literal::Value;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use super::data::Data;
use super::failure::{Failure, Outcome};
use crate::stream::host_zeros;
use crate::{DType, TensorDesc, draft};

/// Each type's name in safetensors, and its code in `.npy` if it has one.
const TYPES: [(DType, Dtype, Option<&str>); 14] = [
    (DType::F32, Dtype::F32, Some("f4")),
    (DType::F64, Dtype::F64, Some("f8")),
    (DType::F16, Dtype::F16, Some("f2")),
    (DType::Bf16, Dtype::BF16, None),
    (DType::F8E4M3, Dtype::F8_E4M3, None),
    (DType::F8E5M2, Dtype::F8_E5M2, None),
    (DType::F8E4M3Fnuz, Dtype::F8_E4M3FNUZ, None),
    (DType::F8E5M2Fnuz, Dtype::F8_E5M2FNUZ, None),
    (DType::I8, Dtype::I8, Some("i1")),
    (DType::U8, Dtype::U8, Some("u1")),
    (DType::I16, Dtype::I16, Some("i2")),
    (DType::I32, Dtype::I32, Some("i4")),
    (DType::U32, Dtype::U32, Some("u4")),
    (DType::I64, Dtype::I64, Some("i8")),
];

/// NumPy's own limit on a header that it will read.
const MAX_NPY_HEADER: usize = 10_000;

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Npy,
    Safetensors,
}

impl Format {
    fn of(path: &Path) -> Outcome<Self> {
        match path.extension().map(|e| e.to_string_lossy().to_ascii_lowercase()).as_deref() {
            Some("npy") => Ok(Self::Npy),
            Some("safetensors") => Ok(Self::Safetensors),
            _ => Err(Failure::input("a tensor file's name ends in .npy or .safetensors")),
        }
    }
}

/// Reads `FILE.npy` or `FILE.safetensors[:NAME]`.
pub fn read(argument: &str) -> Outcome<Data> {
    const MARK: &str = ".safetensors:";
    let (path, name) = match argument.to_ascii_lowercase().find(MARK).map(|at| at + MARK.len()) {
        Some(end) => (&argument[..end - 1], Some(&argument[end..])),
        None => (argument, None),
    };
    let read = || {
        let format = Format::of(path.as_ref())?;
        // SAFETY: the map is only read, and only here. Mapping spares reading a whole checkpoint.
        let bytes = unsafe { memmap2::Mmap::map(&File::open(path)?) }?;
        if format == Format::Npy { read_npy(&bytes) } else { read_safetensors(&bytes, name) }
    };
    read().map_err(|failure| failure.at(path))
}

fn read_npy(mut bytes: &[u8]) -> Outcome<Data> {
    // The parser trusts the header's length, and takes exponential time over nested brackets.
    let (length, start) = match *bytes {
        [0x93, b'N', b'U', b'M', b'P', b'Y', 1, _, a, b, ..] => {
            (u32::from_le_bytes([a, b, 0, 0]), 10)
        }
        [0x93, b'N', b'U', b'M', b'P', b'Y', _, _, a, b, c, d, ..] => {
            (u32::from_le_bytes([a, b, c, d]), 12)
        }
        _ => return Err(Failure::input("it does not start as a .npy file does")),
    };
    let text = bytes[start..].get(..length as usize).filter(|text| text.len() <= MAX_NPY_HEADER);
    let text = text.ok_or_else(|| {
        Failure::input(format!(
            "its header claims {length} bytes, past the file's end or {MAX_NPY_HEADER}"
        ))
    })?;
    if text.iter().filter(|byte| b"([{".contains(byte)).count() > 4 {
        return Err(Failure::input("its header is nested, as that of a structured array is"));
    }
    let header = Header::from_reader(&mut bytes).map_err(Failure::input)?;

    let code = header.type_descriptor.as_string().map_or("", String::as_str);
    let row = TYPES.iter().find(|row| row.2 == Some(code.trim_start_matches(['<', '>', '|', '='])));
    let dtype = row.ok_or_else(|| unsupported(&header.type_descriptor))?.0;
    let mut data = new(dtype, &header.shape, bytes)?;
    if header.layout.is_fortran() && !bytes.is_empty() {
        let stored: Vec<_> = header.shape.iter().rev().copied().chain([dtype.bytes()]).collect();
        let order: Vec<_> = (0..header.shape.len()).rev().chain([header.shape.len()]).collect();
        let view =
            ArrayViewD::from_shape(stored, bytes).map_err(Failure::input)?.permuted_axes(order);
        data.bytes.iter_mut().zip(view).for_each(|(to, from)| *to = *from);
    }
    if code.starts_with('>') {
        data.bytes.chunks_exact_mut(dtype.bytes()).for_each(<[u8]>::reverse);
    }
    Ok(data)
}

fn read_safetensors(bytes: &[u8], name: Option<&str>) -> Outcome<Data> {
    let file = SafeTensors::deserialize(bytes)
        .map_err(|error| Failure::input(format!("it is not a whole safetensors file: {error}")))?;
    let mut names = file.names();
    names.sort_unstable();
    let tensor = match (name, &names[..]) {
        (Some(name), _) | (None, &[name]) => file.tensor(name).ok(),
        _ => None,
    };
    let tensor = tensor.ok_or_else(|| {
        let asked = name.map_or("name one as FILE:NAME".into(), |name| format!("none is `{name}`"));
        let (count, first) = (names.len(), &names[..names.len().min(10)]);
        Failure::input(format!("it holds {count} tensors, starting {first:?}; {asked}"))
    })?;
    let row = TYPES.iter().find(|row| row.1 == tensor.dtype());
    new(row.ok_or_else(|| unsupported(tensor.dtype()))?.0, tensor.shape(), tensor.data())
}

fn new(dtype: DType, shape: &[usize], stored: &[u8]) -> Outcome<Data> {
    let (needed, found) = (TensorDesc::new(dtype, shape)?.bytes(), stored.len());
    if needed != found {
        let message =
            format!("its header gives {dtype} {shape:?}, {needed} bytes, but {found} follow");
        return Err(Failure::input(message));
    }
    let mut bytes = host_zeros(needed)?;
    bytes.copy_from_slice(stored);
    Ok(Data { dtype, shape: shape.into(), bytes })
}

fn unsupported(name: impl std::fmt::Display) -> Failure {
    let known = TYPES.map(|row| row.0.name()).join(", ");
    Failure::input(format!("its type {name} is none of {known}"))
}

/// An output that appears under its name whole, or not at all.
pub struct Output<'a> {
    path: &'a Path,
    /// The type's code, if the format is `.npy`.
    npy_code: Option<&'static str>,
    safetensors_type: Dtype,
}

impl<'a> Output<'a> {
    /// Fails now if `path` cannot hold `dtype`, or its folder cannot be written.
    pub fn new(path: &'a Path, dtype: DType) -> Outcome<Self> {
        let check = || {
            let &(_, safetensors_type, code) =
                TYPES.iter().find(|row| row.0 == dtype).ok_or_else(|| unsupported(dtype))?;
            let is_npy = Format::of(path)? == Format::Npy;
            if is_npy && code.is_none() {
                return Err(Failure::input(format!(".npy cannot hold {dtype}; use .safetensors")));
            }
            draft::check(path)?;
            Ok(Self { path, npy_code: code.filter(|_| is_npy), safetensors_type })
        };
        check().map_err(|failure| failure.at(path.display()))
    }

    pub fn write(&self, data: &Data) -> Outcome<()> {
        let write = || {
            let Some(code) = self.npy_code else {
                let tensor =
                    TensorView::new(self.safetensors_type, data.shape.clone(), &data.bytes);
                let bytes =
                    tensor.and_then(|tensor| safetensors::serialize([("out", tensor)], None));
                return Ok(draft::replace(self.path, &[&bytes.map_err(Failure::input)?])?);
            };
            let (type_descriptor, shape) = (Value::String(format!("<{code}")), data.shape.clone());
            let header = Header { type_descriptor, layout: Layout::Standard, shape }.to_bytes();
            Outcome::Ok(draft::replace(
                self.path,
                &[&header.map_err(Failure::input)?, &data.bytes],
            )?)
        };
        write().map_err(|failure| failure.at(self.path.display()))
    }
}
