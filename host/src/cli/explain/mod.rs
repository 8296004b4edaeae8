//! `tilekit explain`: a plan's choice, its launches, and how they touch memory.

mod arguments;
mod picture;
mod text;

use std::path::PathBuf;

use serde_json::{Value, json};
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
use crate::{Device, Instance, Result, TensorDesc, draft};

/// Each tensor has this many bytes of made-up addresses, with its first element in the middle.
const REGION: u64 = 1 << 59;

pub struct Explanation {
    device: Device,
    choice: Choice,
    binding: Binding,
    /// For each launch.
    traffic: Vec<Traffic>,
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
        let traffic = launches.iter().map(|launch| Traffic::of(launch, device.arch(), &binding));
        Ok(Self { traffic: traffic.collect::<Result<_>>()?, device, choice, binding })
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

    fn launches(&self) -> impl Iterator<Item = (&Launch, &Traffic)> {
        self.choice.ranking.offers[self.choice.chosen].1.launches.iter().zip(&self.traffic)
    }

    fn workspace_bytes(&self) -> usize {
        workspace_bytes(self.launches().map(|(launch, _)| launch))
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
        let launch = |(launch, traffic): (&Launch, &Traffic)| {
            let Launch { instance, grid, .. } = *launch;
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
        Ok(json!({
            "case": case,
            "device": self.device.to_string(),
            "problem": self.choice.key,
            "instance": self.instance().name(),
            "workspace_bytes": self.workspace_bytes(),
            "launches": self.launches().map(launch).collect::<Result<Vec<_>>>()?,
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
