//! `tilekit devices` and `tilekit tilings`.

use serde_json::json;

use super::failure::Outcome;
use super::options::Options;
use super::report::print;
use tilekit::{Device, Error, Instance, Result, Selector, instances};

pub fn devices(json: bool) -> Outcome<()> {
    let show = |selector: Selector, opened: Result<Device>| match (opened, json) {
        (Ok(device), false) => {
            print(format!("{selector:9} {}, as {}", device.name(), device.arch()))
        }
        (Err(error), false) => print(format!("{selector:9} not usable: {error}")),
        (Ok(device), true) => print(json!({
            "device": selector.to_string(), "name": device.name(), "arch": device.arch().name(),
        })),
        (Err(error), true) => {
            print(json!({ "device": selector.to_string(), "error": error.to_string() }))
        }
    };
    for numbered in [Selector::Cuda, Selector::Hip] {
        for number in 0.. {
            let opened = Device::open(numbered(number));
            // An old card may stand before a usable one, but a broken driver fails for every
            // number.
            let has_more = matches!(
                opened,
                Ok(_) | Err(Error::UnsupportedArch { .. } | Error::UnknownArch { .. })
            );
            if number == 0 || !matches!(opened, Err(Error::NoDevice { .. })) {
                show(numbered(number), opened)?;
            }
            if !has_more {
                break;
            }
        }
    }
    show(Selector::Emulator, Device::open(Selector::Emulator))
}

pub fn tilings(operation: Option<String>, options: &Options) -> Outcome<()> {
    let (prefix, arch) = (operation.unwrap_or_default().to_ascii_lowercase(), options.arch()?);
    let is_chosen = |instance: &&Instance| {
        let takes = |from| instance.reads(from) || instance.serves(from, from);
        instance.kernel().starts_with(&prefix)
            && arch.is_none_or(|arch| instance.is_built_for(arch))
            && options.dtype.is_none_or(takes)
    };
    let chosen = || instances().iter().filter(is_chosen);
    let width = chosen().map(|instance| instance.name().len()).max().unwrap_or(0);
    chosen().try_for_each(|instance| match options.json {
        false => print(format!("{instance:width$}  {}", instance.tiling())),
        true => print(json!({
            "instance": instance.name(),
            "kernel": instance.kernel(),
            "types": instance.types(),
            "tiling": instance.tiling().to_string(),
        })),
    })
}
