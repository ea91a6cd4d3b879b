//! Nothing that a sandbox sends in a pull touches anything beside the target. It writes and deletes
//! files as its input says, so it runs only inside the bubblewrap of `fuzz/run`.
#![no_main]

#[allow(dead_code)]
#[path = "../../bridge/transfer/tests/transfer/forgery.rs"]
mod forgery;

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;

use bridge_transfer::{Format, Kind, Limits, Mapping, pull};
use forgery::{AT_ONCE, after_summary_with, file, folder, hard_link, pieces};

/// What any write, link or change of mode beside the target would show in.
fn beside(root: &Path) -> impl PartialEq + std::fmt::Debug + use<> {
    let times = ["outside", "outside/secret"].map(|name| {
        let found = fs::symlink_metadata(root.join(name)).unwrap();
        (found.mode(), found.nlink(), found.len(), found.mtime(), found.mtime_nsec())
    });
    (
        times,
        root.read_dir().unwrap().filter(|it| it.as_ref().unwrap().file_name() != "target").count(),
    )
}

/// A sound stream, with the input laid over it, which reaches further than random bytes do.
fn mutated(input: &[u8]) -> Vec<u8> {
    let door = folder(&[("secret", file("x"))]);
    let links = [("a", file("one")), ("b", hard_link(0)), ("c", forgery::symlink("../outside"))];
    // A hole, a byte of data, a copy of the one chunk of `old`, and a hash.
    let old = pieces(2010, &[&[1, 9, 0, 1, 7, 2, 1, 0][..], &[0; 16]].concat());
    let tree = folder(&[&links[..], &[("door", door), ("old", old)]].concat());
    let mut values = [after_summary_with("old"), tree].concat();
    for [at, byte] in input.as_chunks().0 {
        let length = values.len();
        values[usize::from(*at) % length] = *byte;
    }
    values
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let scratch = std::env::var_os("FUZZ_SCRATCH").expect("run this target with fuzz/run");
    let [shape, input @ ..] = input else { return };
    let root = Path::new(&scratch).join("scene");
    let target = root.join("target");
    _ = fs::remove_dir_all(&root);
    fs::create_dir_all(root.join("outside")).unwrap();
    fs::write(root.join("outside/secret"), "secret").unwrap();
    fs::create_dir(&target).unwrap();
    fs::write(target.join("old"), [7; 2000]).unwrap();
    symlink("../outside", target.join("door")).unwrap();
    symlink("../outside/secret", target.join("a")).unwrap();

    let stream = match shape % 6 {
        0 => forgery::stream(0, &mutated(input)),
        1 => forgery::stream(0, &[AT_ONCE, input].concat()),
        2 => forgery::stream(0, &[&after_summary_with("old"), input].concat()),
        block => forgery::stream(block - 3, input),
    };
    let kind = [Kind::Directory, Kind::Any, Kind::File][usize::from(shape / 6 % 3)];
    let mapping = Mapping { source: ".".into(), target, kind, ..Mapping::default() };
    let before = beside(&root);
    let limits = Limits { max_bytes: 1 << 20, max_entries: 200 };
    _ = pull(&[mapping], Format::Parts, limits, &stream[..], std::io::sink(), &mut |_| {});
    assert_eq!(beside(&root), before);
});
