//! What arrives is what was there, and what is there already does not travel.

use std::fs::{self, File};

use bridge_transfer::{Kind, Limits, Progress, Totals};
use fastrand::Rng;

use crate::link::{BOTH_WAYS, Way, map};
use crate::tree::{Scene, chmod, churn, describe, noise, write};

#[test]
fn random_trees_arrive_identical_as_both_sides_change() {
    for seed in 0..24 {
        println!("seed {seed}");
        let rng = &mut Rng::with_seed(seed);
        let scene = Scene::with(&[]);
        let mapping = map(Kind::Directory, &scene.source, &scene.target);
        churn(rng, &scene.source, 25);
        for round in 0..4 {
            let way = rng.choice(BOTH_WAYS).unwrap();
            way.copy(&mapping);
            scene.assert_copied();
            assert_eq!(way.copy(&mapping), Totals { files: 0, bytes: 0 });
            churn(rng, if round == 1 { &scene.target } else { &scene.source }, 5);
        }
    }
}

#[test]
fn a_large_tree_costs_only_what_changed() {
    for way in BOTH_WAYS {
        let scene = Scene::with(&[]);
        let file = |number: usize| scene.source.join(format!("{}/{number}", number % 10));
        (0..2000).for_each(|number| write(file(number), format!("{number:>1024}")));
        fs::hard_link(file(0), scene.source.join("twin")).unwrap();
        let mapping = map(Kind::Directory, &scene.source, &scene.target);
        let first = way.run(&mapping);
        assert_eq!(first.round_trips, if way == Way::Push { 2 } else { 1 });
        let again = way.run(&mapping);
        assert!(again.wire_bytes() * 50 < first.wire_bytes(), "{}", again.wire_bytes());
        assert_eq!(again.round_trips, if way == Way::Push { 1 } else { 2 });

        write(file(7), "edited");
        fs::remove_file(file(8)).unwrap();
        chmod(file(9), 0o700);
        write(scene.target.join("3/stray/file"), "");
        let edited = way.run(&mapping);
        assert_eq!(edited.round_trips, 2);
        assert_eq!(edited.result.unwrap(), Totals { files: 1, bytes: 6 });
        scene.assert_copied();
    }
}

#[test]
fn an_edit_that_keeps_the_size_and_the_time_is_sent() {
    for (way, kind) in [(Way::Push, Kind::Directory), (Way::Pull, Kind::Any)] {
        let scene = Scene::with(&["one", "two"]);
        let mapping = map(kind, scene.source.join("."), &scene.target);
        way.copy(&mapping);
        let path = scene.source.join("one");
        let time = path.metadata().unwrap().modified().unwrap();
        write(&path, "eno");
        File::open(path).unwrap().set_modified(time).unwrap();
        assert_eq!(way.copy(&mapping), Totals { files: 1, bytes: 3 });
        scene.assert_copied();
    }
}

#[test]
fn a_large_file_reports_progress_and_is_not_sent_again_for_a_new_time() {
    for way in BOTH_WAYS {
        let scene = Scene::with(&[]);
        let source = scene.source.join("big");
        let size = 3_000_000;
        write(&source, noise(&mut Rng::with_seed(1), size as usize));
        let mappings = [map(Kind::File, &source, scene.target.join("big"))];
        let mut seen = Vec::new();
        way.run_all(&mappings, Limits::default(), &mut |step| seen.push(step)).result.unwrap();
        assert!(seen.len() > 5 && seen.is_sorted_by_key(|step| step.bytes));
        assert_eq!(seen.last(), Some(&Progress { bytes: size, total_bytes: size }));
        File::open(source).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        assert!(way.run(&mappings[0]).wire_bytes() < 1000);
        scene.assert_copied();
    }
}

#[test]
fn a_batch_of_small_files_takes_one_round_trip() {
    for way in BOTH_WAYS {
        let scene = Scene::with(&["a", "b"]);
        let mappings = ["a", "b"]
            .map(|name| map(Kind::File, scene.source.join(name), scene.target.join(name)));
        for _ in 0..2 {
            assert_eq!(way.run_all(&mappings, Limits::default(), &mut |_| {}).round_trips, 1);
            scene.assert_copied();
        }
        let nothing = way.run_all(&[], Limits::default(), &mut |_| {});
        assert_eq!(nothing.result.unwrap(), Totals::default());
    }
}

#[test]
fn a_hard_link_from_outside_the_target_keeps_its_mode() {
    for way in BOTH_WAYS {
        let scene = Scene::with(&["file"]);
        let mapping = map(Kind::Directory, &scene.source, &scene.target);
        way.copy(&mapping);
        let store = scene.root.join("store");
        fs::create_dir(&store).unwrap();
        fs::hard_link(scene.target.join("file"), store.join("file")).unwrap();
        let before = describe(&store);
        chmod(scene.source.join("file"), 0o777);
        way.copy(&mapping);
        scene.assert_copied();
        assert_eq!(describe(&store), before);
    }
}
