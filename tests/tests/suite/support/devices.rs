//! The device that `TILEKIT_DEVICE` and `TILEKIT_ARCH` name.

use std::sync::LazyLock;

use tilekit::{Arch, Device, Selector};

fn asked_arch() -> Option<Arch> {
    std::env::var("TILEKIT_ARCH").ok().map(|name| Arch::named(&name).expect("TILEKIT_ARCH"))
}

pub fn device() -> Device {
    static DEVICE: LazyLock<Device> = LazyLock::new(|| {
        let selector =
            std::env::var("TILEKIT_DEVICE").map_or(Ok(Selector::Auto), |text| text.parse());
        let device = Device::open(selector.unwrap()).unwrap();
        device.with_arch(asked_arch().unwrap_or(device.arch())).unwrap()
    });
    DEVICE.clone()
}

pub fn on_gpu() -> bool {
    device().selector() != Selector::Emulator
}

/// The device as the architecture that is asked for. If none is, a GPU as each that it runs, and the
/// emulator as each of `emulated`.
pub fn devices(emulated: &[Arch]) -> Vec<Device> {
    if asked_arch().is_some() {
        return vec![device()];
    }
    let archs = if on_gpu() { Arch::ALL } else { emulated };
    archs.iter().filter_map(|&arch| device().with_arch(arch).ok()).collect()
}
