//! A plan's choice, its launches, and how they touch memory.

mod arguments;
mod picture;
mod text;

use std::ptr;

use serde_json::{Value, json};
use tilekit_emulator::traffic::{Class, Count, Kind, Traffic};
use tilekit_kernels::arch::WIDEST_ACCESS;

use super::choice::{Choice, arrange};
use super::launch::{Use, workspace_bytes};
use super::{Binding, Card, Launch, Operation};
use crate::base::{DType, Result, TensorDesc};
use crate::runtime::backend::Dispatch;
use crate::runtime::emulator;
use crate::runtime::{Device, Instance};

/// Each tensor has this many bytes of made-up addresses, with its first element in the middle.
const REGION: u64 = 1 << 59;

/// Which instance a plan takes and why, and how its launches touch memory. It displays as a report.
///
/// ```
/// use tilekit::{CopyOp, DType, Device, TensorDesc, plan::Explanation};
///
/// let (matrix, device) = (TensorDesc::new(DType::F32, [64, 64])?, Device::auto()?);
/// let operands = [&matrix.permuted(&[1, 0])?, &matrix];
/// let report = Explanation::new(&device, &CopyOp::new(), operands, ())?.to_string();
/// assert!(report.contains("bank conflicts"));
/// # Ok::<(), tilekit::Error>(())
/// ```
pub struct Explanation {
    device: Device,
    choice: Choice,
    /// Made-up ones, of each operand and then of the workspace.
    addresses: Vec<u64>,
    /// For the first launch of each instance, with its number. The phases of a strided gradient and
    /// the pieces of a huge copy are alike, and there can be a thousand.
    traffic: Vec<(usize, Traffic)>,
}

/// Gives `user` the arguments of `launch`, for operands and then a workspace at `addresses`.
fn bind(launch: &Launch, addresses: &[u64], user: Use<'_>) -> Result<()> {
    let (&workspace, addresses) = addresses.split_last().expect("the workspace has one");
    (launch.arguments)(
        &Binding { addresses, workspace, scalars: (), report: Default::default() },
        user,
    )
}

impl Explanation {
    /// For the plan that [`Plan::new`](super::Plan::new) would make, run with `scalars`. It loads and
    /// allocates nothing on the device, and traces some of the blocks on the emulator.
    pub fn new<'a, O: Operation>(
        device: &Device,
        operation: &O,
        operands: impl IntoIterator<Item = impl Into<Option<&'a TensorDesc>>>,
        scalars: O::Scalars,
    ) -> Result<Self> {
        // The emulator gives persistent kernels fewer blocks than a card would.
        let card = Card { most_blocks: usize::MAX, ..device.card };
        let descs = arrange(operation.operands(), operands)?;
        let mut choice =
            Choice::new((device, card), operation, &descs, true)?.with_scalars(scalars);
        let address = |(nth, into_sector): (u64, Option<usize>)| {
            into_sector.map_or(0, |bytes| nth.wrapping_mul(REGION) + REGION / 2 + bytes as u64)
        };
        // An operand that is left out has the address 0, as in a launch. The workspace comes last.
        let starts = descs.iter().map(|desc| desc.map(TensorDesc::bytes_into_sector));
        let addresses: Vec<_> = (0..).zip(starts.chain([Some(0)])).map(address).collect();
        choice.ranking.candidates[choice.chosen].candidate.launches.retain(|launch| {
            let mut is_run = false;
            bind(launch, &addresses, &mut |_| {
                is_run = true;
                Ok(())
            })
            .is_ok_and(|()| is_run)
        });
        let mut all = Self { device: device.clone(), choice, addresses, traffic: Vec::new() };
        for (nth, launch) in all.launches().to_vec().iter().enumerate() {
            if all.traced(launch.instance()).is_none() {
                bind(launch, &all.addresses, &mut |args| {
                    // SAFETY: the arguments are the instance's.
                    let traffic =
                        unsafe { Traffic::of(&emulator::job(&launch.dispatch, card.arch, args)) };
                    let traffic =
                        traffic.map_err(|stop| emulator::stopped(launch.instance(), stop))?;
                    all.traffic.push((nth, traffic));
                    Ok(())
                })?;
            }
        }
        Ok(all)
    }

    /// The instance that the plan takes.
    pub fn instance(&self) -> &'static Instance {
        self.choice.ranking.candidates[self.choice.chosen].instance
    }

    fn launches(&self) -> &[Launch] {
        &self.choice.ranking.candidates[self.choice.chosen].candidate.launches
    }

    /// The number and the traffic of the first launch of `instance`.
    fn traced(&self, instance: &Instance) -> Option<&(usize, Traffic)> {
        self.traffic.iter().find(|(nth, _)| ptr::eq(self.launches()[*nth].instance(), instance))
    }

    fn workspace_bytes(&self) -> usize {
        workspace_bytes(self.launches())
    }

    /// That of the tensor at one of the addresses.
    fn name(&self, nth: usize) -> &'static str {
        self.choice.operands.get(nth).map_or("workspace", |operand| operand.name)
    }

    /// Every other instance, with its estimated time over the lowest, and why it is not chosen.
    fn others(&self) -> impl Iterator<Item = (&'static Instance, Option<f64>, String)> {
        let Choice { ranking, chosen, .. } = &self.choice;
        let others = ranking.candidates.iter().enumerate().filter(move |(nth, _)| nth != chosen);
        let lost = others.map(move |(nth, other)| {
            let (cost, lowest) = (other.candidate.cost, ranking.candidates[0].candidate.cost);
            let could_win = nth < ranking.interchangeable().len();
            let ratio = if cost == lowest { 1.0 } else { cost / lowest };
            let reason = match ratio {
                _ if !could_win => "it runs only on request".into(),
                _ if *chosen > 0 => "the tuning file has another as faster".into(),
                1.0 => "its estimated time is the same, and it is later in the catalog".into(),
                _ => format!("its estimated time is {ratio:.2} times as long"),
            };
            (other.instance, could_win.then_some(ratio), reason)
        });
        lost.chain(
            ranking.refusals.iter().map(|&(instance, reason)| (instance, None, reason.into())),
        )
    }

    /// The report as one JSON object, whose `case` is `title`.
    pub fn json(&self, title: &str) -> String {
        let launch = |launch: &Launch| {
            let Dispatch { instance, grid, .. } = launch.dispatch;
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
            json!({
                "instance": instance.name(),
                "grid": [grid.width, grid.height, 1],
                "block": [instance.threads, 1, 1],
                "cluster": instance.cluster,
                "registers": instance.registers(self.device.arch()),
                "shared_bytes": instance.shared_bytes,
                "arguments": self.arguments(launch),
                "traced_launch": traced,
                "traced_blocks": traffic.blocks,
                "accesses": accesses.collect::<Value>(),
            })
        };
        let other = |(instance, ratio, reason): (&Instance, Option<f64>, String)| {
            json!({
                "instance": instance.name(),
                "relative_cost": ratio,
                "reason": reason,
            })
        };
        let tensor = |name: &str, desc: &TensorDesc| {
            json!({
                "name": name,
                "type": desc.dtype().name(),
                "shape": desc.shape(),
                "strides": desc.strides(),
                "alignment": desc.alignment(),
            })
        };
        let given = self.choice.tensors().map(|(_, operand, desc)| tensor(operand.name, desc));
        let workspace = TensorDesc::new(DType::U8, [self.workspace_bytes()]).into_iter();
        let workspace = workspace.filter(|desc| !desc.is_empty());
        let workspace = workspace.map(|it| tensor("workspace", &it.with_alignment(WIDEST_ACCESS)));
        let tensors: Vec<_> = given.chain(workspace).collect();
        json!({
            "case": title,
            "device": self.device.to_string(),
            "problem": self.choice.key,
            "tensors": tensors,
            "instance": self.instance().name(),
            "workspace_bytes": self.workspace_bytes(),
            "launches": self.launches().iter().map(launch).collect::<Vec<_>>(),
            "others": self.others().map(other).collect::<Vec<_>>(),
        })
        .to_string()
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
