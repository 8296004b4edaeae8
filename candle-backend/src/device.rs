//! Which card a device is, and the storage that it makes from nothing.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tilekit::{
    Arch, DType, Elementwise, Error, Map, MapScalars, Random, RandomScalars, Result, Selector,
    Stream, Tensor,
};

use crate::Storage;

/// That of candle's CUDA backend.
const FIRST_SEED: u64 = 299_792_458;

/// By their ordinals.
static STREAMS: Mutex<BTreeMap<usize, Arc<Stream>>> = Mutex::new(BTreeMap::new());

/// A stream of a card, with a generator of random numbers. Its clones share both.
#[derive(Clone, Debug)]
pub struct Device(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    id: DeviceId,
    ordinal: usize,
    stream: Arc<Stream>,
    /// The seed and the counter.
    generator: Mutex<(u64, u64)>,
}

/// Each device that is opened has its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DeviceId(usize);

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The value of an environment variable, unless it is unset or empty.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|text| !text.is_empty())
}

/// The card that candle's device 0 is. The emulator is one only if `TILEKIT_DEVICE` says so.
fn first_card() -> Result<Option<Selector>> {
    Ok(match variable("TILEKIT_DEVICE").map_or(Ok(Selector::Auto), |name| name.parse())? {
        Selector::Auto => {
            Some(tilekit::Device::auto()?.selector()).filter(|&it| it != Selector::Emulator)
        }
        named => Some(named),
    })
}

/// The default stream of a card. All of a card's devices share its plans and its cache of memory, and so may
/// mix their tensors, as candle lets them.
fn default_stream(ordinal: usize) -> Result<Arc<Stream>> {
    let mut all = locked(&STREAMS);
    if let Some(stream) = all.get(&ordinal) {
        return Ok(stream.clone());
    }
    let card = tilekit::Device::open(match first_card()? {
        Some(Selector::Cuda(first)) => Selector::Cuda(first.saturating_add(ordinal)),
        Some(Selector::Hip(first)) => Selector::Hip(first.saturating_add(ordinal)),
        Some(emulator) if ordinal < 2 => emulator,
        Some(_) => {
            return Err(Error::invalid(format!("the emulator has devices 0 and 1, not {ordinal}")));
        }
        None => {
            return Err(Error::invalid(
                "there is no NVIDIA or AMD GPU. TILEKIT_DEVICE=emulator runs its kernels on the CPU",
            ));
        }
    })?;
    let card = match variable("TILEKIT_ARCH") {
        Some(name) => {
            let arch = Arch::named(&name);
            card.with_arch(arch.ok_or_else(|| {
                Error::invalid(format!("TILEKIT_ARCH: there is no architecture {name}"))
            })?)?
        }
        None => card,
    };
    Ok(all.entry(ordinal).or_insert(Arc::new(card.stream()?)).clone())
}

impl Device {
    /// Whether there is a card. One that fails counts, so that opening it says why.
    pub fn is_available() -> bool {
        !locked(&STREAMS).is_empty() || !matches!(first_card(), Ok(None))
    }

    /// On the card's default stream.
    pub fn open(ordinal: usize) -> Result<Self> {
        Ok(Self::on(ordinal, default_stream(ordinal)?))
    }

    /// On a stream of its own.
    pub fn new_with_stream(ordinal: usize) -> Result<Self> {
        Ok(Self::on(ordinal, Arc::new(default_stream(ordinal)?.device().stream()?)))
    }

    fn on(ordinal: usize, stream: Arc<Stream>) -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(1);
        let id = DeviceId(NEXT.fetch_add(1, Ordering::Relaxed));
        Self(Arc::new(Shared { id, ordinal, stream, generator: Mutex::new((FIRST_SEED, 0)) }))
    }

    pub fn id(&self) -> DeviceId {
        self.0.id
    }

    pub fn ordinal(&self) -> usize {
        self.0.ordinal
    }

    pub fn stream(&self) -> &Stream {
        &self.0.stream
    }

    /// New row-major storage, all of which `write` fills.
    pub fn produce(
        &self,
        dtype: DType,
        shape: &[usize],
        write: impl FnOnce(&Stream, &mut Tensor) -> Result<()>,
    ) -> Result<Storage> {
        let mut tensor = self.stream().empty_of(dtype, shape)?;
        write(self.stream(), &mut tensor)?;
        Ok(Storage::new(self, tensor))
    }

    pub fn zeros(&self, dtype: DType, length: usize) -> Result<Storage> {
        Ok(Storage::new(self, self.stream().zeros_of(dtype, [length])?))
    }

    /// An upload waits for the stream. Models make scalars in every layer, so a kernel writes those.
    pub fn upload(&self, dtype: DType, bytes: &[u8]) -> Result<Storage> {
        if bytes.len() != dtype.bytes() {
            let length = bytes.len() / dtype.bytes();
            return Ok(Storage::new(self, self.stream().upload_bytes(dtype, [length], bytes)?));
        }
        let bits = bytes.iter().rfold(0, |bits, &byte| bits << 8 | i64::from(byte));
        let integer = [DType::U8, DType::I16, DType::I32, DType::I64][bytes.len().ilog2() as usize];
        self.produce(dtype, &[1], |stream, y| {
            Map::new(Elementwise::Fill).run(
                stream,
                &[],
                &mut y.reinterpret(integer)?,
                MapScalars::integers(bits, 0),
            )
        })
    }

    /// Fresh numbers, with the ends of a range, or a mean and a standard deviation.
    pub fn random(
        &self,
        random: &Random,
        dtype: DType,
        length: usize,
        [first, second]: [f64; 2],
    ) -> Result<Storage> {
        let mut generator = locked(&self.0.generator);
        let scalars =
            RandomScalars::new(generator.0).counter(generator.1).parameters(first, second);
        generator.1 = generator.1.wrapping_add(length as u64);
        self.produce(dtype, &[length], |stream, y| random.run(stream, y, scalars))
    }

    pub fn seed(&self) -> u64 {
        locked(&self.0.generator).0
    }

    pub fn reseed(&self, seed: u64) {
        *locked(&self.0.generator) = (seed, 0);
    }
}
