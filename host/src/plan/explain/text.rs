//! The explanation, for a reader.

use std::fmt;

use tilekit_emulator::traffic::{Count, Traffic};

use super::{Explanation, class_name};
use crate::plan::Launch;
use crate::runtime::backend::Dispatch;

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text().trim_end())
    }
}

impl fmt::Debug for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "an explanation of `{}`", self.choice.key)
    }
}

impl Explanation {
    fn text(&self) -> String {
        let instance = self.instance();
        let why = match (self.choice.chosen, self.choice.ranking.candidates.len()) {
            (0, 1) => "no other applies".into(),
            (0, count) => format!("its estimated time is the lowest of the {count} that apply"),
            _ => "the tuning file has it as the fastest".into(),
        };
        let mut text = format!(
            "device:    {}\nproblem:   {}\ninstance:  {instance}, because {why}\n\
             tiling:    {}\nworkspace: {} bytes\n",
            self.device,
            self.choice.key,
            instance.tiling(),
            self.workspace_bytes()
        );
        for (nth, traffic) in &self.traffic {
            let launch = &self.launches()[*nth];
            let is_alike = |other: &&Launch| std::ptr::eq(other.instance(), launch.instance());
            let more = match self.launches().iter().filter(is_alike).count() {
                1 => String::new(),
                count => format!(", the first of {count}"),
            };
            text += &format!("\nlaunch {}: {}{more}\n", nth + 1, launch.instance());
            text.extend(self.launch(launch, traffic).iter().map(|line| format!("  {line}\n")));
        }
        let width = self.others().map(|other| other.0.name().len()).max();
        if let Some(width) = width {
            text += "\nnot chosen:\n";
            text.extend(self.others().map(|(other, _, why)| format!("  {other:width$}  {why}\n")));
        }
        text
    }

    fn launch(&self, launch: &Launch, traffic: &Traffic) -> Vec<String> {
        let Dispatch { instance, grid, .. } = launch.dispatch;
        let registers = instance.registers(self.device.arch());
        let mut lines = vec![
            format!("grid {}x{}, blocks of {} threads", grid.width, grid.height, instance.threads),
            format!(
                "{} registers for a thread, {} bytes of shared memory for a block",
                registers.map_or("unknown".into(), |count| count.to_string()),
                instance.shared_bytes
            ),
            match traffic.blocks {
                0 => "in the start of one block:".into(),
                blocks => format!("in {blocks} of its blocks:"),
            },
        ];
        for (&class, &Count { requests, units, fewest_units }) in &traffic.counts {
            let [each, fewest] = [units, fewest_units].map(|all| all as f64 / requests as f64);
            let cost = match class.0 {
                true => format!("passes each, of which {:.2} are bank conflicts", each - fewest),
                false => format!("sectors each, where {fewest:.2} would hold the bytes"),
            };
            lines.push(format!(
                "  {:14} {requests:7} requests, {each:5.2} {cost}",
                class_name(class)
            ));
        }
        if traffic.uses_tma {
            lines.push("  TMA moves whole boxes, which are not counted".into());
        }
        lines
    }
}
