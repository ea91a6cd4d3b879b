//! No history that a sandbox has written makes its reader fail badly, or write beside its folder. It
//! writes files as its input says, so it runs only inside `fuzz/run`.
#![no_main]

#[allow(dead_code)]
#[path = "../../bridge/transfer/tests/transfer/forgery.rs"]
mod forgery;

use std::ops::Range;
use std::path::Path;
use std::{fs, io};

use bridge_transfer::history::{Logs, Point, Recorded};

struct Forged {
    listings: Vec<u8>,
    contents: Vec<u8>,
}

impl Logs for Forged {
    fn listings(&self, _: u64, range: Range<u64>) -> io::Result<Vec<u8>> {
        Ok(self.listings[range.start as usize..range.end as usize].into())
    }

    fn contents(&self, _: u64, range: Range<u64>) -> io::Result<Vec<u8>> {
        Ok(self.contents[range.start as usize..range.end as usize].into())
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let scratch = std::env::var_os("FUZZ_SCRATCH").expect("run this target with fuzz/run");
    let [length, input @ ..] = input else { return };
    let (contents, listing) = input.split_at(input.len().min(usize::from(*length)));
    let logs = &Forged { listings: forgery::stream_in(6, 0, listing), contents: contents.into() };
    let point = Point {
        chain: 1,
        listing_end: logs.listings.len() as u64,
        content_end: contents.len() as u64,
    };
    let Ok(step) = Recorded::read(logs, point) else { return };
    let root = Path::new(&scratch).join("history");
    _ = fs::remove_dir_all(&root);
    _ = step.lay_out(logs, &root.join("folder"));
    assert!(root.read_dir().unwrap().all(|entry| entry.unwrap().file_name() == "folder"));
});
