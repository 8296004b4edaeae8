//! No text makes a parser panic. `fuzz/run` explores the same functions for longer.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use tilekit_tests::fuzz;

use crate::support::{for_all_on, stream};

const PIECES: &[&str] = &[
    "",
    "0",
    "1",
    "-1",
    "7",
    "65536",
    "2147483647",
    "4294967296",
    "4611686018427387904",
    "9223372036854775807",
    "18446744073709551615",
    "18446744073709551616",
    "1e999",
    "nan",
    "x",
    ",",
    "=",
    "_",
    " ",
    "\t",
    "\r",
    "\n",
    "#",
    "'",
    "\"",
    "\\",
    "--",
    "{",
    "}",
    "[",
    "null",
    "\0",
    "É",
    "\u{feff}",
];

/// Gives `parse` each of `texts` with a few of its numbers or characters changed.
fn mutations(cases: u32, texts: Vec<&'static str>, parse: fn(&str)) {
    let edits = prop::collection::vec((any::<Index>(), select(PIECES), 0..4), 1..4);
    for_all_on(vec![stream()], cases, (select(texts), edits), |_, (text, edits)| {
        let mut text: Vec<_> = text.chars().collect();
        for (place, piece, how) in edits {
            let digits: Vec<_> = (0..text.len()).filter(|&at| text[at].is_ascii_digit()).collect();
            let range = match place.index(text.len() + 1) {
                at if how == 0 || digits.is_empty() => at..at,
                at if how == 1 => at..text.len().min(at + 3),
                _ => {
                    let at = *place.get(&digits);
                    at..at + text[at..].iter().take_while(|c| c.is_ascii_digit()).count()
                }
            };
            text.splice(range, piece.chars());
        }
        parse(&String::from_iter(text));
    });
}

#[test]
fn geometries() {
    mutations(
        3000,
        include_str!("../../../fuzz/seeds/geometry.txt").lines().collect(),
        fuzz::geometry,
    );
}

#[test]
fn tilings() {
    mutations(3000, include_str!("../../../fuzz/seeds/tiling.txt").lines().collect(), fuzz::tiling);
}

#[test]
fn case_files() {
    let files = fuzz::checks().chain([include_str!("stored/cases-1.txt")]);
    mutations(4000, files.flat_map(str::lines).collect(), fuzz::case_file);
}

#[test]
fn tuning_files() {
    mutations(2000, vec![include_str!("stored/tuning-1.json")], fuzz::tuning_file);
}
