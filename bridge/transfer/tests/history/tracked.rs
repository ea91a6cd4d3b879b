//! What git tracks is recorded, even in a folder that a tool can build again.

use std::fs;
use std::path::PathBuf;

use bridge_transfer::history::{Look, paths_in_index};

use crate::desk::Desk;

const FIXTURE: &str = "test/node_modules/a/index.js";

fn with_fixture() -> Desk {
    let mut desk = Desk::new();
    desk.after(&format!(
        "git init -q; mkdir -p test/node_modules/a test/node_modules/b
         echo one > {FIXTURE}; head -c 1M /dev/urandom > test/node_modules/b/large"
    ));
    let added = desk.after(&format!("git add {FIXTURE}")).unwrap();
    assert!(added.paths.contains(&FIXTURE.into()) && added.content_bytes < 10_000, "{added:?}");
    desk
}

#[test]
fn an_edit_of_a_tracked_file_among_packages_comes_back() {
    let mut desk = with_fixture();
    assert!(desk.after("echo more >> test/node_modules/b/large").is_none());
    desk.after(&format!("echo edited > {FIXTURE}")).unwrap();
    desk.after("rm -rf test .git");
    let restored = desk.go_back(2);
    assert_eq!(fs::read(desk.root.join(FIXTURE)).unwrap(), b"edited\n");
    assert_eq!(restored.not_restored, [PathBuf::from("test/node_modules/b")]);
}

#[test]
fn without_its_repository_that_file_stays_in_the_history_and_its_neighbours_stay_out() {
    let mut desk = with_fixture();
    desk.after("rm -rf .git");
    desk.start_again();
    assert!(desk.try_step(Look::Thorough).unwrap().is_none());
    assert_eq!(
        desk.after(&format!("echo two > {FIXTURE}")).unwrap().paths,
        [PathBuf::from(FIXTURE)]
    );
}

#[test]
fn a_repository_inside_the_workspace_counts_and_a_name_that_only_begins_alike_does_not() {
    let mut desk = Desk::new();
    desk.after(
        "git init -q app; cd app; mkdir target node_modules; touch Cargo.toml target/kept
         touch node_modules.txt node_modules/x; git add target node_modules.txt",
    );
    assert!(desk.after("echo two > app/target/kept").is_some());
    assert!(desk.after("touch app/node_modules/y").is_none());
}

#[test]
fn every_kind_of_index_gives_the_paths_that_git_was_given_and_a_damaged_one_does_no_harm() {
    for seed in 0..12 {
        let mut random = fastrand::Rng::with_seed(seed);
        let desk = Desk::new();
        let mut paths = Vec::from_iter((0..random.usize(1..30)).map(|number| {
            let folders = (0..random.usize(..4)).map(|_| "d".repeat(random.usize(1..120)) + "/");
            format!("{}é {number}", folders.collect::<String>())
        }));
        paths.sort();
        for path in paths.iter().map(|path| desk.root.join(path)) {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "").unwrap();
        }
        let hash = ["sha1", "sha256"][seed as usize % 2];
        // An entry that is only intended has the further flags of version 3.
        let (version, add) = [(2, ""), (3, "-N"), (4, "-N")][seed as usize % 3];
        desk.sh(&format!(
            "git init -q --object-format={hash}; git -c index.version={version} add {add} ."
        ));
        let mut index = fs::read(desk.root.join(".git/index")).unwrap();
        assert_eq!(index[7], version);
        let paths = Vec::from_iter(paths.into_iter().map(String::into_bytes));
        assert_eq!(paths_in_index(&index).as_ref(), Some(&paths), "seed {seed}");
        assert_eq!(paths_in_index(&index[..60]), None);
        for _ in 0..200 {
            let place = random.usize(12..index.len());
            index[place] = random.u8(..);
            assert!(paths_in_index(&index).is_none_or(|it| it.len() == paths.len()));
        }
    }
}
