//! A merge into the sandbox, which overwrites nothing that was never pulled.

use std::collections::BTreeSet;

use bridge_transfer::{Error, Plan};
use fastrand::Rng;

use crate::desk::{Desk, files, names, sh, versions};

fn merge(desk: &Desk) -> Result<Plan, Error> {
    desk.workspace().merge(&desk.local, &mut |warning| panic!("{warning:?}"))
}

#[test]
fn each_side_keeps_its_changes_unless_they_clash_and_then_nothing_is_sent() {
    const START: &str = "put a 1; put d/x 1";
    for (here, there, result) in [
        ("put a 2", "put b 3; rm d/x", Ok("a=2 b=3")),
        ("rm -r d", "put d/new 3", Ok("a=1 d/new=3")),
        ("put d/new 2", "rm -r d", Ok("a=1 d/new=2")),
        ("put b 2; chmod 600 b", "put b 2", Ok("a=1 b=2 d/x=1")),
        ("touch a", "rm a", Ok("d/x=1")),
        ("rm a; put a/x 2", "rm a", Ok("a/x=2 d/x=1")),
        ("put a 2; put b 2", "put a 3", Err("a")),
        ("rm a", "put a 3", Err("a")),
        ("put a 2", "rm a", Err("a")),
        ("put b 2", "put b 3", Err("b")),
        ("rm -r d; put d 2", "put d/new 3", Err("d")),
        ("put d/new 2", "rm -r d; put d 3", Err("d")),
    ] {
        let desk = Desk::synced(START);
        desk.here(here);
        desk.there(there);
        let before = files(&desk.remote);
        let merged = merge(&desk).map(|_| files(&desk.remote)).map_err(|error| {
            assert_eq!(files(&desk.remote), before, "{here} / {there}");
            error.message().rsplit(" in ").next().unwrap().to_owned()
        });
        assert_eq!(merged.as_deref().map_err(String::as_str), result, "{here} / {there}");
    }
}

#[test]
fn lines_merge_again_and_again_and_a_pull_still_brings_the_sandboxs() {
    let desk = Desk::synced("seq 9 > text");
    desk.there("sed -i s/1/theirs/ text");
    for script in ["sed -i s/9/ours/ text", "sed -i s/ours/later/ text"] {
        desk.here(script);
        assert_eq!(names(&merge(&desk).unwrap().merged), "text");
    }
    assert_eq!(sh(&desk.remote, "sed -n '1p;$p' text"), "theirs\nlater\n");
    assert_eq!(names(&desk.pull(&["."]).updated), "text");
    assert_eq!(versions(&desk.local), versions(&desk.remote));
    assert_eq!(merge(&desk).unwrap(), Plan::default());
}

/// Files are few, so that the two sides meet, and so that files meet folders.
fn random_edit(rng: &mut Rng, version: usize) -> String {
    let path = rng.choice(["a", "b", "d", "d/a", "d/e/a", "a/x"]).unwrap();
    let clear = format!("rm -rf {path}; rm -f $(dirname {path}) {} 2>/dev/null || :", &path[..1]);
    match rng.u8(..4) {
        0 => format!("rm -rf {path}"),
        _ => format!("{clear}; put {path} {version}"),
    }
}

#[test]
fn no_merge_loses_a_version_that_the_folder_never_had_or_leaves_out_one_of_the_folders() {
    let mut outcomes = [0; 2];
    for seed in 0..25 {
        let rng = &mut Rng::with_seed(seed);
        let desk = Desk::synced("put a 0");
        let texts = |root| BTreeSet::from_iter(versions(root).into_values().map(|it| it.0));
        let mut had_here = texts(&desk.local);
        let mut had_there = had_here.clone();
        for version in 1..25 {
            match rng.u8(..7) {
                0 | 1 => desk.here(&random_edit(rng, version)),
                2 | 3 => desk.there(&random_edit(rng, version)),
                4 => drop(desk.pull(&["."])),
                _ => {
                    let before = versions(&desk.remote);
                    let is_merged = merge(&desk).is_ok();
                    outcomes[usize::from(is_merged)] += 1;
                    let after = versions(&desk.remote);
                    assert!(is_merged || after == before, "seed {seed}");
                    for (path, own) in before.iter().filter(|it| !had_here.contains(&it.1.0)) {
                        assert_eq!(after.get(path), Some(own), "seed {seed}: {path:?}");
                    }
                    let mut new = versions(&desk.local);
                    new.retain(|_, version| is_merged && !had_there.contains(&version.0));
                    for (path, own) in &new {
                        assert_eq!(after.get(path), Some(own), "seed {seed}: {path:?}");
                    }
                }
            }
            had_here.extend(texts(&desk.local));
            had_there.extend(texts(&desk.remote));
        }
    }
    assert!(outcomes.iter().all(|count| *count > 10), "{outcomes:?}");
}
