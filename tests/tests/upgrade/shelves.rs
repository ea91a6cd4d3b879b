//! What transfers of 07f904c left in the temporary folder, to make later ones cheaper.

use std::fs;
use std::path::PathBuf;

use end_to_end::{Bridge, Kind};

use crate::fixtures::{self, entries};
use crate::person::Person;

/// Unpacks one shelf where this user's belongs, and gives its one file.
fn restore(person: &Person, shelf: &str) -> PathBuf {
    fixtures::unpack("07f904c/shelves.tar.gz", &person.path("released"));
    let user = rustix::process::geteuid().as_raw();
    let folder = person.path(&format!("tmp/.evermore-{shelf}-{user}"));
    fs::rename(person.path(&format!("released/.evermore-{shelf}-0")), &folder).unwrap();
    entries(&folder).remove(0)
}

#[test]
fn a_pull_that_was_cut_short_is_finished_and_its_part_is_cleared_away() {
    let Some(bridge) = Bridge::start(Kind::Isolated, &[]) else { return };
    let person = Person::using(&bridge);
    let part = restore(&person, "partials-v1");
    person.ok(&["lease", "acquire", "--name", "copy"]);
    person.sh("copy", "yes line | head -c 5000000 > /tmp/huge");
    person.ok(&["cp", "copy:/tmp/huge", "huge"]);
    assert!(fs::read(person.path("huge")).unwrap() == b"line\n".repeat(1_000_000));
    assert!(!part.exists());
}

#[test]
fn an_index_keeps_its_entries() {
    let Some(bridge) = Bridge::start(Kind::Isolated, &[]) else { return };
    let person = Person::using(&bridge);
    let released = restore(&person, "indexes-v1");
    let stored = fs::read(&released).unwrap();
    fs::remove_file(&released).unwrap();
    fs::create_dir(person.path("indexed")).unwrap();
    fs::write(person.path("indexed/large"), b"line\n".repeat(400_000)).unwrap();
    person.ok(&["lease", "acquire", "--name", "copy"]);

    // An index is named after the machine's boot, so a first copy must show what it is called now.
    let shelf = released.parent().unwrap();
    end_to_end::eventually("the file is old enough to be indexed", || {
        person.ok(&["cp", "indexed/.", "copy:indexed"]);
        !entries(shelf).is_empty()
    });
    let index = entries(shelf).remove(0);
    fs::write(&index, &stored).unwrap();
    person.ok(&["cp", "indexed/.", "copy:indexed"]);
    let saved = fs::read(index).unwrap();
    let stamp_and_hash = ..32;
    assert!(saved.len() > stored.len() && saved[stamp_and_hash] == stored[stamp_and_hash]);
}
