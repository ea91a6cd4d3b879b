//! A file's bytes as an agent reads and edits them: in either encoding, and with either line end.

use std::borrow::Cow;

use anyhow::Result;
use encoding_rs::WINDOWS_1252;
use host_sandbox::words::refusal;

use crate::output::SHOWN_BYTES;

/// How many of the lines that match are named.
const NAMED: usize = 10;

/// Numbers the lines of `bytes`, which begin at line `first`, as far as one result has room.
/// `bytes` is the rest of the file, or else longer than that room.
pub fn numbered(bytes: &[u8], first: u64, most_lines: usize) -> String {
    // The last character may have been cut in two.
    let is_cut =
        |error: std::str::Utf8Error| error.error_len().is_none() && bytes.len() > SHOWN_BYTES;
    let is_utf8 = str::from_utf8(bytes).err().is_none_or(is_cut);
    let text = match is_utf8 {
        true => String::from_utf8_lossy(bytes),
        false => WINDOWS_1252.decode_without_bom_handling(bytes).0,
    };
    let mut shown = String::new();
    for (index, line) in text.lines().enumerate() {
        let number = first.saturating_add(index as u64);
        if index == most_lines || index > 0 && shown.len() + line.len() > SHOWN_BYTES {
            shown += &format!("[it goes on at firstLine {number}]\n");
            break;
        }
        if line.len() > SHOWN_BYTES {
            let beginning = &line[..line.floor_char_boundary(SHOWN_BYTES)];
            shown += &format!(
                "{number}\t{beginning}\n[this line is cut short: `run` can read the rest, and a later firstLine what follows]\n"
            );
            break;
        }
        shown += &format!("{number}\t{line}\n");
    }
    if !is_utf8 {
        shown += "[the file is not UTF-8, and is shown as Latin-1; `edit` keeps its encoding, and `write_file` writes UTF-8]\n";
    }
    if text.contains("\r\n") {
        shown += "[it has CRLF line ends, which `edit` keeps]\n";
    }
    shown
}

#[derive(Debug)]
pub struct Edited {
    pub bytes: Vec<u8>,
    /// Where the replacement begins.
    pub line: usize,
    pub is_latin1: bool,
}

/// Replaces the one place that has `old`. No byte outside it changes.
pub fn replace_once(file: &[u8], old: &str, new: &str) -> Result<Edited> {
    let (plain, returns) = without_returns(file);
    let old = old.replace("\r\n", "\n");
    // A file that is not UTF-8 as a whole may still be that where the agent read it.
    let is_latin1 = str::from_utf8(file).is_err()
        && (old.is_ascii() || places(&plain, old.as_bytes()).next().is_none());
    let encode = |text: &str| match is_latin1 {
        true => latin1(text),
        false => Some(text.as_bytes().to_vec()),
    };
    let old = encode(&old).ok_or_else(no_match)?;
    let line_of = |at: usize| 1 + plain[..at].iter().filter(|&&byte| byte == b'\n').count();
    let found = Vec::from_iter(places(&plain, &old).take(NAMED));
    let start = match found[..] {
        [] => return Err(no_match()),
        [start] => start,
        _ => {
            let lines = Vec::from_iter(found.iter().map(|at| line_of(*at).to_string())).join(", ");
            return Err(refusal(
                format!("oldText is in the file more than once, first on lines {lines}"),
                "give more of the text around it, so that it matches once",
            ));
        }
    };
    let line_end = places(&plain[start..], b"\n").next().map(|after| start + after);
    let line_end = line_end.or_else(|| plain.iter().rposition(|&byte| byte == b'\n'));
    let new = match line_end.is_some_and(|at| returns.binary_search(&at).is_ok()) {
        true => Cow::Owned(new.replace("\r\n", "\n").replace('\n', "\r\n")),
        false => Cow::Borrowed(new),
    };
    let new = encode(&new).ok_or_else(|| {
        refusal(
            "the file is not UTF-8, and Latin-1 lacks a character of newText",
            "write that character as an escape, or convert the file with `iconv` first",
        )
    })?;
    let in_file = |at: usize| at + returns.partition_point(|&it| it < at);
    let bytes = [&file[..in_file(start)], &new, &file[in_file(start + old.len())..]].concat();
    Ok(Edited { bytes, line: line_of(start), is_latin1 })
}

fn no_match() -> anyhow::Error {
    refusal(
        "oldText is not in the file",
        "read the file again, and copy the text with its spaces and without the lines' numbers",
    )
}

/// Every place where `part` begins, even those that overlap.
fn places<'a>(whole: &'a [u8], part: &'a [u8]) -> impl Iterator<Item = usize> + 'a {
    let from = move |at: usize| Some(at + memchr::memmem::find(whole.get(at..)?, part)?);
    std::iter::successors(from(0), move |at| from(at + 1))
}

fn latin1(text: &str) -> Option<Vec<u8>> {
    let (bytes, _, is_lossy) = WINDOWS_1252.encode(text);
    (!is_lossy).then(|| bytes.into_owned())
}

/// The bytes with LF for each CRLF, and where in them those are.
fn without_returns(file: &[u8]) -> (Vec<u8>, Vec<usize>) {
    let mut plain = Vec::with_capacity(file.len());
    let mut returns = Vec::new();
    for (at, &byte) in file.iter().enumerate() {
        match file[at..].starts_with(b"\r\n") {
            true => returns.push(plain.len()),
            false => plain.push(byte),
        }
    }
    (plain, returns)
}
