//! Which thread of the first block touches which element, as SVG.

use std::collections::BTreeMap;

use html_escape::encode_text;
use tilekit_emulator::traffic::{Kind, Touch};
use tilekit_kernels::arch::{SECTOR_BYTES, Space};

use super::{Explanation, REGION};
use crate::base::TensorDesc;
use crate::plan::Operand;

/// The most cells of a tensor that are drawn.
const COLUMNS: i64 = 64;
const ROWS: usize = 16;
/// In pixels.
const CELL: usize = 19;
const MARGIN: usize = 150;
const WIDTH: usize = MARGIN + CELL * (COLUMNS as usize + 1);
/// For each of eight waves, those of its even and its odd lanes.
const COLOURS: [[&str; 2]; 8] = [
    ["#fdc", "#fb9"],
    ["#cef", "#9cf"],
    ["#dfc", "#ad9"],
    ["#edf", "#cbf"],
    ["#ffc", "#ed8"],
    ["#cfe", "#8dc"],
    ["#fde", "#fac"],
    ["#edc", "#cba"],
];
const LEGEND: &str = "A number is the first thread of block 0 to touch the element. Each wave \
                      has a colour. Grey is TMA. A dark edge starts a 32-byte sector.";

/// One tensor's part of the picture.
struct Panel {
    heading: String,
    /// Each row's first index, and its cells by column.
    rows: Vec<(Vec<i64>, BTreeMap<usize, Cell>)>,
}

/// An element's first touch, and whether it starts a sector.
type Cell = (Touch, bool);

fn text([x, y]: [usize; 2], style: &str, words: &str) -> String {
    // XML has no way to write most control characters.
    let words = words.replace(char::is_control, "\u{fffd}");
    format!("<text x=\"{x}\" y=\"{y}\"{style}>{}</text>\n", encode_text(&words))
}

impl Explanation {
    /// A picture of which thread of the first block touches which element, under `title`.
    pub fn svg(&self, title: &str) -> String {
        let instance = format!("{} for {}", self.instance(), self.device.arch());
        let mut body = text([CELL, 28], r#" font-size="16" font-weight="bold""#, title)
            + &text([CELL, 50], r#" font-size="13""#, &instance)
            + &text([CELL, 70], r#" font-size="12""#, LEGEND);
        let mut y = 70;
        for Panel { heading, rows } in self.panels() {
            body += &text([CELL, y + 34], r#" font-size="13" font-weight="bold""#, &heading);
            y += 42;
            for (index, cells) in rows {
                let style = r#" font-size="10" text-anchor="end""#;
                body += &text([MARGIN - 6, y + 13], style, &format!("{index:?}"));
                body += r#"<g font-size="8" text-anchor="middle">"#;
                for (column, cell) in cells {
                    body += &self.cell([MARGIN + column * CELL, y], cell);
                }
                body += "</g>";
                y += CELL;
            }
        }
        let size = format!(r#"width="{WIDTH}" height="{}""#, y + CELL);
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {WIDTH} {}">
<rect {size} fill="white"/><g font-family="sans-serif">
{body}</g></svg>"#,
            y + CELL
        )
    }

    fn cell(&self, [x, y]: [usize; 2], (touch, starts_sector): Cell) -> String {
        let wave = touch.thread / self.device.arch().lanes() as usize;
        let colour = if touch.by_tma { "#ddd" } else { COLOURS[wave % 8][touch.thread % 2] };
        let side = CELL - 1;
        let mut cell = format!(r#"<path d="M{x} {y}h{side}v{side}h-{side}" fill="{colour}"/>"#);
        if starts_sector {
            cell += &format!(r#"<path d="M{x} {y}v{CELL}" stroke="black"/>"#);
        }
        cell + &text([x + CELL / 2, y + 12], "", &touch.thread.to_string())
    }

    /// One for each tensor that the chosen instance touches.
    fn panels(&self) -> Vec<Panel> {
        let own = self.traced(self.instance());
        let touches = own.map_or(&[][..], |(_, traffic)| &traffic.first);
        let panel = |(place, operand, desc): (usize, &Operand, &TensorDesc)| {
            let is_own = |Touch { thread, access, .. }: &&Touch| {
                access.wanted
                    && access.space != Space::Shared
                    && access.address / REGION == place as u64
                    && *thread < self.instance().threads
            };
            Panel::new(operand.name, desc, self.addresses[place], touches.iter().filter(is_own))
        };
        self.choice.tensors().filter_map(panel).collect()
    }
}

impl Panel {
    /// A row runs along the axis that is closest in memory. `start` is the tensor's address.
    fn new<'a>(
        name: &str,
        desc: &TensorDesc,
        start: u64,
        touches: impl Iterator<Item = &'a Touch>,
    ) -> Option<Self> {
        let (size, mut elements) = (desc.dtype().bytes(), BTreeMap::new());
        for touch in touches {
            for address in (touch.access.address..).step_by(size).take(touch.access.bytes / size) {
                let starts_sector = address.is_multiple_of(SECTOR_BYTES as u64);
                let offset = address.wrapping_sub(start) as i64 / size as i64;
                elements.entry(offset).or_insert((*touch, starts_sector));
            }
        }
        let mut axes: Vec<_> = desc.axes().enumerate().filter(|(_, axis)| axis.1 != 0).collect();
        axes.sort_by_key(|(_, (_, stride))| -stride.abs());
        let across = axes.last().map_or(0, |&(axis, _)| axis);
        let index = |offset: i64| {
            let (mut index, mut rest) =
                (vec![0; desc.shape().len().max(1)], offset - desc.span().start);
            for &(axis, (length, stride)) in &axes {
                let steps = rest / stride.abs();
                rest -= steps * stride.abs();
                index[axis] = if stride < 0 { length - 1 - steps } else { steps };
            }
            index
        };

        // A long row is cut into pieces, and the first pieces of all the rows come first.
        let left = elements.keys().map(|&offset| index(offset)[across]).min()?;
        let mut rows = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (&offset, &cell) in &elements {
            let mut first = index(offset);
            let column = (first[across] - left) % COLUMNS;
            first[across] -= column;
            rows.entry((first[across], first)).or_default().insert(column as usize, cell);
        }
        let rows: Vec<_> =
            rows.into_iter().take(ROWS).map(|((_, first), cells)| (first, cells)).collect();
        let is_written = elements.values().any(|(touch, _)| touch.kind != Kind::Read);
        let heading = format!(
            "{name} {:?}, {}, across axis {across}: {} of {} elements traced",
            desc.shape(),
            if is_written { "written" } else { "read" },
            rows.iter().map(|(_, cells)| cells.len()).sum::<usize>(),
            elements.len()
        );
        Some(Self { heading, rows })
    }
}
