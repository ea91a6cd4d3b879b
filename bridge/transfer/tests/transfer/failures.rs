//! Transfers that stop half-way say why, and leave only whole files.

use std::fs::{self, File};
use std::io::{Write, sink};

use bridge_transfer::{Format, Kind, Limits, Progress, pull, serve};
use fastrand::Rng;

use crate::link::{BOTH_WAYS, Way, map};
use crate::tree::{Scene, leaves, noise, paths, text, write};

#[test]
fn a_file_that_shrinks_is_an_error_and_the_old_one_stays() {
    let scene = Scene::with(&[]);
    let file = scene.source.join("log");
    write(&file, noise(&mut Rng::with_seed(1), 2 << 20));
    write(scene.target.join("log"), "old");
    let mappings = [map(Kind::Directory, &scene.source, &scene.target)];
    let mut truncate = |step: Progress| {
        if step.bytes > 1 << 20 {
            write(&file, "");
        }
    };
    Way::Push.run_all(&mappings, Limits::default(), &mut truncate).fails_with("log shrank");
    assert_eq!(
        (leaves(&scene.target), text(scene.target.join("log"))),
        ("log".into(), "old".into())
    );
}

#[test]
fn a_file_that_grows_or_vanishes_does_not_stop_the_rest() {
    let scene = Scene::with(&["log", "vanishes", "z"]);
    let mappings = [map(Kind::Directory, &scene.source, &scene.target)];
    let run = Way::Push.run_all(&mappings, Limits::default(), &mut |_| {
        let _ = fs::remove_file(scene.source.join("vanishes"));
        File::options()
            .append(true)
            .open(scene.source.join("log"))
            .unwrap()
            .write_all(b"+")
            .unwrap();
    });
    assert_eq!(run.result.unwrap().files, 2);
    assert_eq!(
        (leaves(&scene.target), text(scene.target.join("log"))),
        ("log z".into(), "log+".into())
    );
}

#[test]
fn the_sandboxs_reason_arrives_while_the_host_is_still_writing() {
    let scene = Scene::with(&[]);
    write(scene.source.join("big"), noise(&mut Rng::with_seed(1), 4 << 20));
    fs::create_dir(&scene.target).unwrap();
    let run = Way::Push.run(&map(Kind::File, scene.source.join("big"), &scene.target));
    let error = run.fails_with(&format!("sandbox: can't write {}", scene.target.display()));
    assert!(!error.is_stream_failure() && error.hint().contains("choose another path"));
}

#[test]
fn a_cut_or_damaged_stream_is_a_stream_failure_and_leaves_no_part() {
    let rng = &mut Rng::with_seed(2);
    for way in BOTH_WAYS {
        let scene = Scene::with(&[]);
        write(scene.source.join("a"), noise(rng, 300_000));
        write(scene.source.join("d/b"), noise(rng, 600_000));
        let mappings = [map(Kind::Directory, &scene.source, &scene.target)];
        let run = way.run(&mappings[0]);
        for _ in 0..20 {
            let _ = fs::remove_dir_all(&scene.target);
            let mut stream =
                if way == Way::Push { run.to_sandbox.clone() } else { run.from_sandbox.clone() };
            let at = rng.usize(8..stream.len());
            if rng.bool() {
                stream.truncate(at);
            } else {
                stream[at] ^= rng.u8(1..);
            }
            let error = match way {
                Way::Push => serve(&stream[..], sink()).unwrap_err(),
                Way::Pull => pull(
                    &mappings,
                    Format::Parts,
                    Limits::default(),
                    &stream[..],
                    sink(),
                    &mut |_| {},
                )
                .unwrap_err(),
            };
            assert!(error.is_stream_failure(), "{error}");
            for path in paths(&scene.target) {
                let [sent, got] =
                    [&scene.source, &scene.target].map(|root| fs::read(root.join(&path)));
                assert!(sent.unwrap() == got.unwrap(), "{path:?}");
            }
        }
    }
}

#[test]
fn another_program_or_version_is_named() {
    for (stream, words) in [(&b"usage: runner"[..], "usage: r"), (b"EVMFILE\x09", "version 9")] {
        let error =
            pull(&[], Format::Parts, Limits::default(), stream, sink(), &mut |_| {}).unwrap_err();
        assert!(error.message().contains(words) && !error.is_stream_failure(), "{error}");
    }
}

#[test]
fn a_pull_keeps_to_its_limits() {
    let scene = Scene::with(&["one", "two", "six"]);
    let mappings = [map(Kind::Directory, &scene.source, &scene.target)];
    let run = |max_bytes, max_entries| {
        Way::Pull.run_all(&mappings, Limits { max_bytes, max_entries }, &mut |_| {})
    };
    run(8, 3).fails_with("limit of 8 bytes");
    run(9, 2).fails_with("limit of 2 entries");
    assert!(!scene.target.exists());
    assert_eq!(run(9, 3).result.unwrap().bytes, 9);
}

#[test]
fn a_tree_may_be_200_deep_and_no_more() {
    for way in BOTH_WAYS {
        let scene = Scene::with(&[&format!("{}f", "d/".repeat(199))]);
        way.copy(&map(Kind::Directory, &scene.source, &scene.target));
        scene.assert_copied();
        write(scene.source.join("d/".repeat(200)).join("f"), "");
        way.run(&map(Kind::Directory, &scene.source, &scene.target)).fails_with("over 200 deep");
    }
}
