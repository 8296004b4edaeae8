//! Tensor files: `.npy` and `.safetensors`.

use std::fs::File;
use std::path::{Path, PathBuf};

use ndarray::ArrayViewD;
use ndarray_npy::npy::header::{Header, Layout};
use py_literal::Value;
use safetensors::tensor::TensorInfo;
use safetensors::{Dtype, SafeTensors};

use super::atomic_write;
use super::data::{Data, host_zeros};
use super::failure::{Failure, Outcome};
use tilekit::{DType, TensorDesc};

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

/// The types that only files have, each with its code in `.npy` and a type of its size. See [`widen`].
const WIDENED: [(Dtype, &str, DType); 3] = [
    (Dtype::BOOL, "b1", DType::U8),
    (Dtype::U16, "u2", DType::I16),
    (Dtype::U64, "u8", DType::I64),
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

/// The path and the tensor's name in `FILE[:NAME]`.
pub fn split(argument: &str) -> (&Path, Option<&str>) {
    const MARK: &str = ".safetensors:";
    match argument.to_ascii_lowercase().find(MARK).map(|at| at + MARK.len()) {
        Some(end) => (argument[..end - 1].as_ref(), Some(&argument[end..])),
        None => (argument.as_ref(), None),
    }
}

/// Reads `FILE.npy` or `FILE.safetensors[:NAME]`.
pub fn read(argument: &str) -> Outcome<Data> {
    let (path, name) = split(argument);
    let read = || match Format::of(path) {
        _ if path.is_dir() => Err(Failure::input("it is a directory, not a file")),
        Ok(Format::Npy) => read_npy(&map(path)?),
        Ok(Format::Safetensors) => read_safetensors(&map(path)?, name),
        Err(failure) => Err(failure),
    };
    read().map_err(|failure| failure.at(path.display()))
}

/// Mapping spares reading a whole checkpoint.
fn map(path: &Path) -> Outcome<memmap2::Mmap> {
    if !path.metadata()?.is_file() {
        return Err(Failure::input("it is a pipe or a device, not a file"));
    }
    // SAFETY: the map is only read, and only in this module.
    Ok(unsafe { memmap2::Mmap::map(&File::open(path)?) }?)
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
    let plain = code.trim_start_matches(['<', '>', '|', '=']);
    let stored = TYPES.iter().find(|row| row.2 == Some(plain)).map(|row| row.1);
    let stored = stored.or(WIDENED.iter().find(|row| row.1 == plain).map(|row| row.0));
    let stored = stored.ok_or_else(|| unsupported(&header.type_descriptor))?;
    let mut data = new(stored, &header.shape, bytes)?;
    let size = data.dtype.bytes();
    if header.layout.is_fortran() && !bytes.is_empty() {
        let shape: Vec<_> = header.shape.iter().rev().copied().chain([size]).collect();
        let order: Vec<_> = (0..header.shape.len()).rev().chain([header.shape.len()]).collect();
        let view =
            ArrayViewD::from_shape(shape, bytes).map_err(Failure::input)?.permuted_axes(order);
        data.bytes.iter_mut().zip(view).for_each(|(to, from)| *to = *from);
    }
    if code.starts_with('>') {
        data.bytes.chunks_exact_mut(size).for_each(<[u8]>::reverse);
    }
    widen(data, stored)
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
    widen(new(tensor.dtype(), tensor.shape(), tensor.data())?, tensor.dtype())
}

/// The bits as they are stored, as some type of their size.
fn new(stored_type: Dtype, shape: &[usize], stored: &[u8]) -> Outcome<Data> {
    let own = TYPES.iter().find(|row| row.1 == stored_type).map(|row| row.0);
    let widened = WIDENED.iter().find(|row| row.0 == stored_type).map(|row| row.2);
    let dtype = own.or(widened).ok_or_else(|| unsupported(stored_type))?;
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

/// Keeps the values of a type that only files have: bool becomes u8, u16 becomes u32, and u64
/// becomes i64.
fn widen(data: Data, stored: Dtype) -> Outcome<Data> {
    match stored {
        Dtype::U16 => {
            let mut bytes = host_zeros(TensorDesc::new(DType::U32, &data.shape)?.bytes())?;
            let pairs = bytes.chunks_exact_mut(4).zip(data.bytes.chunks_exact(2));
            pairs.for_each(|(wide, narrow)| wide[..2].copy_from_slice(narrow));
            Ok(Data { dtype: DType::U32, bytes, ..data })
        }
        Dtype::U64 => match (0..data.len()).find(|&at| i64::try_from(data.bits(at)).is_err()) {
            Some(at) => Err(Failure::input(format!(
                "u64 is read as i64, which cannot hold element {:?}, {}",
                data.index(at),
                data.bits(at)
            ))),
            None => Ok(data),
        },
        _ => Ok(data),
    }
}

fn unsupported(name: impl std::fmt::Display) -> Failure {
    let known = TYPES.map(|row| row.0.name()).join(", ");
    Failure::input(format!("its type {name} is none of {known}, bool, u16, u64"))
}

/// An output that appears under its name whole, or not at all.
#[derive(Clone)]
pub struct Output {
    path: PathBuf,
    /// The type's code, if the format is `.npy`.
    npy_code: Option<&'static str>,
    safetensors_type: Dtype,
}

impl Output {
    /// Fails now if `path` cannot hold `dtype`, cannot be written, or has tensors that would be lost.
    pub fn new(path: &Path, dtype: DType) -> Outcome<Self> {
        let check = || {
            let &(_, safetensors_type, code) =
                TYPES.iter().find(|row| row.0 == dtype).ok_or_else(|| unsupported(dtype))?;
            let is_npy = Format::of(path)? == Format::Npy;
            if is_npy && code.is_none() {
                return Err(Failure::input(format!(".npy cannot hold {dtype}; use .safetensors")));
            }
            atomic_write::begin(path)?;
            let count = |bytes: memmap2::Mmap| Some(SafeTensors::deserialize(&bytes).ok()?.len());
            if let Some(count @ 2..) = map(path).ok().and_then(count) {
                return Err(Failure::input(format!(
                    "it holds {count} tensors, and an output replaces the whole file; name another"
                )));
            }
            Ok(Self { path: path.into(), npy_code: code.filter(|_| is_npy), safetensors_type })
        };
        check().map_err(|failure| failure.at(path.display()))
    }

    pub fn write(&self, data: &Data) -> Outcome<()> {
        let write =
            || Outcome::Ok(atomic_write::replace(&self.path, &[&self.header(data)?, &data.bytes])?);
        write().map_err(|failure| failure.at(self.path.display()))
    }

    /// All that comes before the elements.
    fn header(&self, data: &Data) -> Outcome<Vec<u8>> {
        let shape = data.shape.clone();
        if let Some(code) = self.npy_code {
            // One byte has no order.
            let order = if data.dtype.bytes() == 1 { '|' } else { '<' };
            let type_descriptor = Value::String(format!("{order}{code}"));
            let header = Header { type_descriptor, layout: Layout::Standard, shape };
            return header.to_bytes().map_err(Failure::input);
        }
        // The crate's writers would copy the elements, or replace a link and a FIFO.
        let out =
            TensorInfo { dtype: self.safetensors_type, shape, data_offsets: (0, data.bytes.len()) };
        let mut text = serde_json::json!({ "out": out }).to_string().into_bytes();
        text.resize(text.len().next_multiple_of(8), b' ');
        Ok([&(text.len() as u64).to_le_bytes(), &text[..]].concat())
    }
}
