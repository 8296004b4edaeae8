//! The `[patch]` lines of a project's manifest. They are whole lines with a mark, so every other byte stays.

use anyhow::{Context, Result, bail};
use toml_edit::{Document, Item};

/// The folder of the copies, beside the manifest.
pub const FOLDER: &str = ".tilekit";
const HEADER: &str = "[patch.crates-io]";
const MARK: &str = " # cargo tilekit patch-candle";

fn patches<'a>(document: &'a Document<&str>) -> Option<&'a Item> {
    document.get("patch")?.get("crates-io")
}

/// `text`, which has none of our lines, with one for each of `crates`.
pub fn with_patches(text: &str, crates: &[&str]) -> Result<String> {
    let document = Document::parse(text)?;
    let existing = patches(&document);
    for (key, entry) in
        existing.and_then(Item::as_table_like).into_iter().flat_map(|all| all.iter())
    {
        let name = entry.get("package").and_then(Item::as_str).unwrap_or(key);
        if crates.contains(&name) {
            bail!("the manifest already patches {name}: take that out first");
        }
    }
    let end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let lines = String::from_iter(
        crates.iter().map(|name| format!("{end}{name} = {{ path = \"{FOLDER}/{name}\" }}{MARK}")),
    );
    let header = existing
        .and_then(Item::as_table)
        .filter(|it| !it.is_implicit() && !it.is_dotted())
        .and_then(|it| it.span());
    // Each line goes in with the line end before it, so that a file needs none at its own end.
    let (at, new) = match header {
        Some(span) => {
            (text[span.start..].find(['\r', '\n']).map_or(text.len(), |at| span.start + at), lines)
        }
        None => {
            (text.trim_end_matches(['\r', '\n']).len(), format!("{end}{end}{HEADER}{MARK}{lines}"))
        }
    };
    let patched = [&text[..at], &new, &text[at..]].concat();
    Document::parse(&patched)
        .ok()
        .with_context(|| format!("the manifest's patches are inline: put them under {HEADER}"))?;
    Ok(patched)
}

/// `text` with none of our lines. Our header stays if the user has put patches under it.
pub fn without_patches(text: &str) -> Result<String> {
    let (mut text, header) = (text.to_owned(), format!("{HEADER}{MARK}"));
    let cut_line = |text: &mut String, end: usize| {
        let start = text[..end].rfind('\n').unwrap_or(0);
        let start = start - usize::from(text[..start].ends_with('\r'));
        text.replace_range(start..end, "");
        start
    };
    while let Some(at) = text.find(&format!("}}{MARK}")) {
        cut_line(&mut text, at + 1 + MARK.len());
    }
    if let Some(at) = text.find(&header) {
        let document = Document::parse(&*text)?;
        if patches(&document)
            .and_then(Item::as_table)
            .is_some_and(|all| !all.get_values().is_empty())
        {
            return Ok(text.replace(&header, HEADER));
        }
        let blank = cut_line(&mut text, at + header.len());
        if text[..blank].ends_with('\n') {
            cut_line(&mut text, blank);
        }
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    const CRATES: [&str; 2] = ["candle-core", "candle-nn"];
    const SECTIONS: [&str; 7] = [
        "[package]\nname = 'ünï'   # [patch.crates-io]",
        "[workspace]\nmembers = [\n  '*', # all\n]\n",
        "[dependencies]\ncandle-core   =  '0.11'\n# serde = '1'",
        "  [ patch . 'crates-io' ] # mine\nlog = { path = 'log' }",
        "[patch.crates-io.half]\npath = 'half'",
        "[patch.'https://example.com/a']\ncandle-nn.path = 'nn'",
        "[lints.rust]\nnote = \'\'\'\n[patch.crates-io]\n\'\'\'",
    ];

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(2000) })]

        #[test]
        fn patching_adds_only_our_entries_and_undoing_gives_the_same_bytes(
            sections in prop::sample::subsequence(&SECTIONS[..], 1..=7).prop_shuffle(),
            (start, end, last) in (prop::sample::select(&["", "\u{feff}"][..]), prop::sample::select(&["\n", "\r\n"][..]), 0..3usize),
        ) {
            let text = format!("{start}{}{}", sections.join("\n"), "\n".repeat(last)).replace('\n', end);
            let patched = with_patches(&text, &CRATES).unwrap();
            let document = Document::parse(&*patched).unwrap();
            for name in CRATES {
                prop_assert_eq!(patches(&document).unwrap()[name]["path"].as_str().unwrap(), format!(".tilekit/{name}"));
            }
            prop_assert_eq!(patched.matches('\n').count(), patched.matches(end).count());
            prop_assert_eq!(without_patches(&patched).unwrap(), text);
        }
    }

    #[test]
    fn a_later_patch_of_the_users_keeps_the_header() {
        let patched = with_patches("[package]\n", &CRATES).unwrap() + "log.path = 'log'\n";
        assert_eq!(
            without_patches(&patched).unwrap(),
            "[package]\n\n[patch.crates-io]\nlog.path = 'log'\n"
        );
    }

    #[test]
    fn the_users_own_patch_of_candle_and_inline_patches_are_refused() {
        for (text, reason) in [
            ("[patch.crates-io]\ncandle-nn = { path = 'nn' }", "already patches candle-nn"),
            (
                "[patch.crates-io]\nc = { path = 'c', package = 'candle-core' }",
                "already patches candle-core",
            ),
            ("[patch]\ncrates-io = { log = { path = 'log' } }", "inline"),
        ] {
            assert!(with_patches(text, &CRATES).unwrap_err().to_string().contains(reason));
        }
    }
}
