//! Case files: a command on each line, with `#` starting a comment.

use std::fs::File;
use std::io::{self, BufRead, Read};

use clap::Parser;

use super::failure::{Failure, Outcome};
use super::options::Options;
use super::registry::Case;

const MAX_LINE_BYTES: usize = 4096;
const MAX_FILE_BYTES: usize = 1 << 20;

#[derive(Clone, Parser)]
#[command(no_binary_name = true, disable_help_flag = true, disable_help_subcommand = true)]
#[command(name = "a case", arg_required_else_help = false)]
pub struct Line {
    #[command(subcommand)]
    pub case: Case,
    #[command(flatten)]
    pub options: Options,
    /// `FILE:LINE`.
    #[arg(skip)]
    pub place: String,
    /// The command without its comment.
    #[arg(skip)]
    pub text: String,
}

/// Every case of the files, so that a bad line is found before any case runs.
pub fn read_all(paths: &[String]) -> Outcome<Vec<Line>> {
    if paths == ["-"] {
        return from_stdin().collect();
    }
    Ok(paths.iter().map(|path| read(path)).collect::<Outcome<Vec<_>>>()?.concat())
}

fn read(path: &str) -> Outcome<Vec<Line>> {
    let read = || {
        let text = io::read_to_string(File::open(path)?.take(MAX_FILE_BYTES as u64 + 1))?;
        if text.len() > MAX_FILE_BYTES {
            return Err(Failure::input(format!("a case file has at most {MAX_FILE_BYTES} bytes")));
        }
        Ok(text)
    };
    let lines = parse(path, &read().map_err(|failure| failure.at(path))?)?;
    if lines.is_empty() { Err(Failure::input("it has no cases").at(path)) } else { Ok(lines) }
}

pub fn parse(name: &str, text: &str) -> Outcome<Vec<Line>> {
    let lines = text.lines().zip(1..).map(|(line, number)| parse_line(name, number, line));
    lines.filter_map(Result::transpose).collect()
}

/// The cases of standard input, each as soon as its line ends.
pub fn from_stdin() -> impl Iterator<Item = Outcome<Line>> {
    const NAME: &str = "standard input";
    let lines = (1..).map_while(|number| {
        let mut line = String::new();
        match io::stdin().lock().take(MAX_LINE_BYTES as u64 + 2).read_line(&mut line) {
            Ok(0) => None,
            Ok(_) => Some(parse_line(NAME, number, line.trim_end_matches(['\r', '\n']))),
            Err(error) => Some(Err(Failure::from(error).at(NAME))),
        }
    });
    lines.filter_map(Result::transpose)
}

pub fn parse_line(name: &str, number: usize, line: &str) -> Outcome<Option<Line>> {
    let place = format!("{name}:{number}");
    let refuse = |message: &str| Failure::input(message).at(&place);
    if line.len() > MAX_LINE_BYTES {
        return Err(refuse(&format!("a line has at most {MAX_LINE_BYTES} bytes")));
    } else if line.trim_end().contains('\r') {
        return Err(refuse("lines end in LF or CRLF, not in CR alone"));
    }
    let line = line.trim_start_matches('\u{feff}').trim();
    let mut words = shlex::split(line).ok_or_else(|| {
        refuse(match line.strip_suffix('\\').and_then(shlex::split) {
            Some(_) => "it ends in a backslash, but a case cannot continue on the next line",
            None => "a quote is not closed",
        })
    })?;
    let Some(operation) = words.first_mut() else { return Ok(None) };
    operation.make_ascii_lowercase();
    let line = Line::try_parse_from(&words).map_err(|error| Failure::from(error).at(&place))?;
    Ok(Some(Line { place, text: words.join(" "), ..line }))
}
