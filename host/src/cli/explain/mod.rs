//! `tilekit explain`: a plan's choice, its launches, and how they touch memory.

mod arguments;
mod picture;
mod text;

use std::path::PathBuf;
use std::ptr;

use serde_json::{Value, json};
use tilekit_kernels::arch::WIDEST_ACCESS;
use tilekit_kernels::thread::Scaling;

use super::args::Case;
use super::case::{Job, Operation};
use super::failure::{Failure, Outcome};
use super::options::Options;
use super::report::print;
use crate::backend::{Binding, Launch, Machine, Operand, workspace_bytes};
use crate::emulator::traffic::{Class, Count, Kind, Traffic};
use crate::ops::WORKSPACE;
use crate::tuning::Choice;
use crate::{DType, Device, Instance, Result, TensorDesc, draft};

/// Each tensor has this many bytes of made-up addresses, with its first element in the middle.
const REGION: u64 = 1 << 59;

pub struct Explanation {
    device: Device,
    choice: Choice,
    binding: Binding,
    /// For the first launch of each instance, with its number. The phases of a strided gradient and
    /// the pieces of a huge copy are alike, and there can be a thousand.
    traffic: Vec<(usize, Traffic)>,
}

impl Explanation {
    pub fn new(device: &Device, case: &Case, options: &Options) -> Outcome<Self> {
        let (job, mut device) = (Job::new(case, options)?, device.clone());
        // The emulator gives persistent kernels fewer blocks than a card would.
        device.machine = Machine { most_blocks: usize::MAX, ..device.machine };
        let choice = device.watch(|device| job.plan(device, options.tiling()))?.remove(0);

        let operand = |place: usize| {
            let desc = choice.operands.get(place).and_then(Option::as_ref).map(|(_, desc)| desc);
            let past = desc.map_or(0, TensorDesc::bytes_into_sector) as u64;
            Operand { address: place as u64 * REGION + REGION / 2 + past, ..Operand::default() }
        };
        let mut scaling = Scaling { relu: options.relu, ..Scaling::NONE };
        if let Operation::Gemm(gemm) = &job.operation {
            (scaling.alpha, scaling.beta) = (gemm.alpha, gemm.beta);
        }
        let binding = Binding { operands: (0..=WORKSPACE).map(operand).collect(), scaling };
        let launches = &choice.ranking.offers[choice.chosen].1.launches;
        let mut traffic = Vec::<(usize, _)>::new();
        for (nth, launch) in launches.iter().enumerate() {
            if !traffic.iter().any(|(first, _)| ptr::eq(launches[*first].instance, launch.instance))
            {
                traffic.push((nth, Traffic::of(launch, device.arch(), &binding)?));
            }
        }
        Ok(Self { traffic, device, choice, binding })
    }

    /// `svg` says whether a picture is wanted, and in which file.
    pub fn show(&self, command: &str, svg: Option<Option<PathBuf>>, json: bool) -> Outcome<()> {
        let case = command.strip_prefix("explain ").unwrap_or(command);
        match svg {
            Some(None) => return print(self.picture(case)),
            Some(Some(path)) => draft::replace(&path, &[self.picture(case).as_bytes()])
                .map_err(|error| Failure::from(error).at(path.display()))?,
            None => {}
        }
        if json { print(self.object(case)?) } else { print(self.text().trim_end()) }
    }

    fn instance(&self) -> &'static Instance {
        self.choice.ranking.offers[self.choice.chosen].0
    }

    fn launches(&self) -> &[Launch] {
        &self.choice.ranking.offers[self.choice.chosen].1.launches
    }

    /// The number and the traffic of the first launch of `instance`.
    fn traced(&self, instance: &Instance) -> Option<&(usize, Traffic)> {
        self.traffic.iter().find(|(nth, _)| ptr::eq(self.launches()[*nth].instance, instance))
    }

    fn workspace_bytes(&self) -> usize {
        workspace_bytes(self.launches())
    }

    /// That of the tensor at a place of the binding.
    fn name(&self, place: usize) -> &'static str {
        self.choice.operands.get(place).and_then(Option::as_ref).map_or("workspace", |one| one.0)
    }

    /// Every other instance, with its estimated time over the lowest, and why it is not chosen.
    fn others(&self) -> impl Iterator<Item = (&'static Instance, Option<f64>, String)> {
        let Choice { ranking, chosen, .. } = &self.choice;
        let offers = ranking.offers.iter().enumerate().filter(move |(nth, _)| nth != chosen);
        let lost = offers.map(move |(nth, (instance, offer))| {
            let (lowest, is_rival) = (ranking.offers[0].1.cost, nth < ranking.rivals().len());
            let ratio = if offer.cost == lowest { 1.0 } else { offer.cost / lowest };
            let reason = match ratio {
                _ if !is_rival => "it runs only on request".into(),
                _ if *chosen > 0 => "the tuning file has another as faster".into(),
                1.0 => "its estimated time is the same, and it is later in the catalog".into(),
                _ => format!("its estimated time is {ratio:.2} times as long"),
            };
            (*instance, is_rival.then_some(ratio), reason)
        });
        lost.chain(
            ranking.refusals.iter().map(|&(instance, reason)| (instance, None, reason.into())),
        )
    }

    fn object(&self, case: &str) -> Result<Value> {
        let launch = |launch: &Launch| {
            let Launch { instance, grid, .. } = *launch;
            let (traced, traffic) = self.traced(instance).expect("it is launched");
            let accesses = traffic.counts.iter().map(|(&class, count)| {
                let Count { requests, units, fewest_units } = *count;
                let counts = match class.0 {
                    true => json!({
                        "requests": requests,
                        "passes": units,
                        "bank_conflicts": units - fewest_units,
                    }),
                    false => json!({
                        "requests": requests,
                        "sectors": units,
                        "fewest_sectors": fewest_units,
                    }),
                };
                (class_name(class).replace(' ', "_"), counts)
            });
            Ok(json!({
                "instance": instance.name(),
                "grid": [grid.width, grid.height, 1],
                "block": [instance.threads, 1, 1],
                "cluster": instance.cluster,
                "registers": instance.registers(self.device.arch()),
                "shared_bytes": instance.shared_bytes,
                "arguments": self.arguments(launch)?,
                "traced_launch": traced,
                "traced_blocks": traffic.blocks,
                "accesses": accesses.collect::<Value>(),
            }))
        };
        let other = |(instance, ratio, reason): (&Instance, Option<f64>, String)| {
            json!({
                "instance": instance.name(),
                "relative_cost": ratio,
                "reason": reason,
            })
        };
        let tensor = |(name, desc): &(&str, TensorDesc)| {
            json!({
                "name": name,
                "type": desc.dtype().name(),
                "shape": desc.shape(),
                "strides": desc.strides(),
                "alignment": desc.alignment(),
            })
        };
        let mut tensors: Vec<_> = self.choice.operands.iter().flatten().map(tensor).collect();
        if self.workspace_bytes() > 0 {
            let desc = TensorDesc::new(DType::U8, [self.workspace_bytes()])?;
            tensors.push(tensor(&(self.name(WORKSPACE), desc.with_alignment(WIDEST_ACCESS))));
        }
        Ok(json!({
            "case": case,
            "device": self.device.to_string(),
            "problem": self.choice.key,
            "tensors": tensors,
            "instance": self.instance().name(),
            "workspace_bytes": self.workspace_bytes(),
            "launches": self.launches().iter().map(launch).collect::<Result<Vec<_>>>()?,
            "others": self.others().map(other).collect::<Vec<_>>(),
        }))
    }
}

fn class_name((is_shared, kind): Class) -> String {
    let action = match kind {
        Kind::Read => "loads",
        Kind::Write => "stores",
        Kind::Atomic => "atomics",
    };
    format!("{} {action}", if is_shared { "shared" } else { "global" })
}
