//! Writes the format by hand, as a hostile sandbox would: with checksums that hold.

use twox_hash::XxHash3_128;

pub fn number(mut number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}

fn counted(bytes: &str) -> Vec<u8> {
    [number(bytes.len() as u64), bytes.into()].concat()
}

fn record(tag: u8, rest: &[Vec<u8>]) -> Vec<u8> {
    [vec![tag], number(0o6777), vec![0, 0], rest.concat()].concat()
}

pub fn folder(entries: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let names = entries.iter().flat_map(|(name, _)| counted(name)).collect();
    let records = entries.iter().flat_map(|(_, record)| record.clone()).collect();
    record(0, &[number(entries.len() as u64), names, records])
}

pub fn endless_folder() -> Vec<u8> {
    record(0, &[number(u64::MAX)])
}

/// Content in one piece of data.
fn whole(content: &str) -> Vec<u8> {
    [number(content.len() as u64), vec![0], counted(content)].concat()
}

/// A file that hard links may refer to.
pub fn file(content: &str) -> Vec<u8> {
    record(1, &[whole(content), vec![1]])
}

/// The same from its size and the numbers of its pieces.
pub fn pieces(size: u64, numbers: &[u64]) -> Vec<u8> {
    record(1, &[number(size), numbers.iter().copied().flat_map(number).collect(), vec![1]])
}

pub fn endless_file() -> Vec<u8> {
    record(1, &[number(u64::MAX)])
}

pub fn kept(content: &str) -> Vec<u8> {
    record(2, &[XxHash3_128::oneshot(content.as_bytes()).to_le_bytes().into(), vec![1]])
}

pub fn symlink(target: &str) -> Vec<u8> {
    record(3, &[counted(target)])
}

pub fn hard_link(first: u8) -> Vec<u8> {
    vec![4, first]
}

/// The values that come before the records when nothing is compared.
pub const AT_ONCE: &[u8] = &[1, 0, 0];

/// The same after a summary of a folder with one differing group and no subfolders.
pub fn after_summary() -> Vec<u8> {
    [&[1, 1, 1][..], &[7; 16], &[0, 1, 0, 0]].concat()
}

/// The same with a large file at `path`, for which the host then offers chunks.
pub fn after_summary_with(path: &str) -> Vec<u8> {
    let key = XxHash3_128::oneshot(path.as_bytes()).to_le_bytes();
    [&[1, 1, 1][..], &[7; 16], &[1], &key, &[7; 16], &[1, 0, 0]].concat()
}

/// A whole stream of one block.
pub fn stream(kind: u8, payload: &[u8]) -> Vec<u8> {
    stream_in(3, kind, payload)
}

pub fn stream_in(version: u8, kind: u8, payload: &[u8]) -> Vec<u8> {
    let sum = XxHash3_128::oneshot_with_seed(kind.into(), payload) as u64;
    let length = (payload.len() as u32).to_le_bytes();
    [&b"EVMFILE"[..], &[version, kind], &length, &sum.to_le_bytes(), payload].concat()
}

/// The same in the version that is for a workspace.
#[allow(dead_code)]
pub fn workspace_stream(payload: &[u8]) -> Vec<u8> {
    stream_in(4, 0, payload)
}

/// The answers to a pull from a workspace that has these links, and files where there is no text.
#[allow(dead_code)]
pub fn listing(entries: &[(&str, Option<&str>)]) -> Vec<u8> {
    let mut survey = vec![0, 0, 1, entries.len() as u8];
    let mut fetch = Vec::new();
    for (path, link) in entries {
        survey.extend(counted(path));
        if let Some(text) = link {
            survey.extend([vec![2], counted(text)].concat());
        } else {
            survey.extend([vec![1], number(0o644), vec![6], vec![7; 16]].concat());
            fetch.extend([vec![1], number(0o644), whole("forged")].concat());
        }
    }
    [survey, fetch, vec![1]].concat()
}
