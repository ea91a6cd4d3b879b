//! A sync sends what git would list, and says what it overwrites.

use std::fs;

use crate::desk::{Desk, files, names, sh};
use crate::forgery;

#[test]
fn what_either_side_ignores_stays_and_what_is_no_longer_listed_goes() {
    let desk = Desk::synced("put .gitignore '*.o'; put kept.o 0; git add -f kept.o; mkdir empty");
    desk.there("test -d empty; put .venv/.gitignore '*'; put .venv/bin/python 1; put x.o 1; put .git/HEAD 1; put stray/a 1");
    desk.sync();
    assert_eq!(files(&desk.remote), ".venv/bin/python=1 kept.o=0 x.o=1");
    desk.here("git rm -qf kept.o");
    assert_eq!(names(&desk.sync().deleted), "kept.o");
    assert_eq!(files(&desk.remote), ".venv/bin/python=1 x.o=1");
    assert!(desk.remote.join(".git/HEAD").exists());
    let desk = Desk::synced("true");
    desk.there("put build/app 1");
    desk.here("put .gitignore build/");
    desk.sync();
    assert_eq!(files(&desk.remote), "build/app=1");
}

#[test]
fn a_linked_worktree_has_the_excludes_of_its_repository() {
    let mut desk = Desk::new(
        "put a 0; git add a; git commit -qm a; put .git/info/exclude private.env; put ../more own; git config core.excludesFile \"$PWD/../more\"; git worktree add -q ../linked",
    );
    desk.local = desk.root.join("linked");
    desk.here("put private.env secret; put own secret");
    desk.sync();
    assert!(files(&desk.remote) == "a=0" && !desk.remote.join(".git").exists());
    desk.there("put private.env theirs; put own theirs");
    desk.sync();
    assert_eq!(files(&desk.remote), "a=0 own=theirs private.env=theirs");
}

#[test]
fn each_repository_in_a_tree_lists_its_own_files() {
    let inner = "git init -q; put .gitignore '*.gen'; put t.gen 0; put a.log 0; git add -f .; git commit -qm a; put u.gen 0; put b.log 0";
    let mut desk = Desk::synced(&format!(
        "put .gitignore '*.log'; mkdir sub loose; (cd sub; {inner}); (cd loose; {inner}); git add sub 2>&1; put c.log 0"
    ));
    let listed = "loose/a.log=0 loose/b.log=0 loose/t.gen=0 sub/a.log=0 sub/b.log=0 sub/t.gen=0";
    assert_eq!(files(&desk.remote), listed);

    desk.here("rm -rf .git .gitignore c.log; mv ../local ../plain");
    desk.local = desk.root.join("plain");
    desk.replace_sandbox();
    desk.sync();
    assert_eq!(files(&desk.remote), listed);
}

#[test]
fn a_folder_that_its_repository_ignores_is_sent_when_it_is_named() {
    let mut desk =
        Desk::new("printf 'dist\\n*.env\\n' > .gitignore; put dist/a 0; put secrets/a.env 0");
    for (folder, sent) in [("local/dist", "a=0"), ("local/secrets", "")] {
        desk.local = desk.root.join(folder);
        desk.sync();
        assert_eq!(files(&desk.remote), sent);
    }
}

#[test]
fn a_repository_that_git_refuses_changes_nothing() {
    for (damage, words) in
        [("put .git/index junk", "index"), ("put .git/HEAD junk", "not a git repository")]
    {
        let desk = Desk::synced("put a 0");
        desk.here(&format!("put a 1; {damage}"));
        let error = desk.try_sync().unwrap_err();
        assert!(error.message().contains("fatal: ") && error.message().contains(words), "{error}");
        assert_eq!(files(&desk.remote), "a=0");
    }
}

#[test]
fn a_tracked_path_behind_a_link_is_not_read() {
    let desk = Desk::synced("put d/key 0; git add d; put ../outside/key secret");
    desk.there("rm -r d; ln -s ../outside d");
    desk.pull(&["."]);
    desk.replace_sandbox();
    desk.sync();
    assert_eq!(files(&desk.remote), "d=->../outside");
}

#[test]
fn changed_content_is_newer_than_what_was_built_and_a_first_sync_keeps_times() {
    let desk = Desk::synced(
        "put .gitignore built; put a 0; put b 0; put c 0; touch -t 201001010000 a b c",
    );
    desk.there("touch -t 201101010000 built; test built -nt a");
    desk.here("put a 1; put new 1; touch -t 200001010000 a new");
    // The clock of files lags that of programs by a tick.
    let now = std::time::SystemTime::now();
    fs::File::open(desk.local.join("c")).unwrap().set_modified(now).unwrap();
    desk.sync();
    assert_eq!(sh(&desk.remote, "find a b c new -newer built"), "a\nc\nnew\n");
}

#[test]
fn work_that_was_never_pulled_is_named_and_saved_before_it_is_overwritten() {
    let desk = Desk::synced("put a 0; put b 0; put c 0");
    desk.there("put a theirs; put b pulled; put d/new theirs");
    desk.pull(&["b"]);
    desk.here("put b later; put c mine; put e mine");
    let before = files(&desk.remote);
    let plan = desk.workspace().plan(&desk.local).unwrap();
    let lists = [&plan.added, &plan.updated, &plan.deleted, &plan.unpulled];
    assert_eq!(lists.map(|paths| names(paths)), ["e", "a b c", "d/new", "a d/new"]);
    assert_eq!(files(&desk.remote), before);

    let done = desk.sync();
    assert_eq!((done.updated, names(&done.superseded)), (plan.updated, "b".into()));
    desk.sync();
    let [warning] = &desk.warnings.take()[..] else { panic!("one warning is due") };
    assert_eq!(
        (&*names(&warning.paths), &*files(warning.saved_in.as_ref().unwrap())),
        ("a d/new", "a=theirs b=pulled d/new=theirs")
    );
    assert_eq!(files(&desk.remote), files(&desk.local));
}

#[test]
fn what_is_ignored_in_a_folder_that_a_file_replaces_moves_aside() {
    let desk = Desk::synced("put d/sent 0");
    desk.there("put d/.gitignore '*'; put d/only-copy 1");
    desk.here("rm -r d; put d file");
    desk.sync();
    assert_eq!(sh(&desk.remote, "cat d displaced-*/only-copy"), "file1");
}

#[test]
fn a_folder_that_a_tool_can_build_again_outlasts_a_sync_though_no_rule_ignores_it() {
    let desk = Desk::synced("put a 0");
    desk.there("put .venv/pyvenv.cfg 1; put .venv/lib/x 1; put d/node_modules/x 1");
    assert_eq!(desk.sync().unpulled, [] as [std::path::PathBuf; 0]);
    assert_eq!(files(&desk.remote), ".venv/lib/x=1 .venv/pyvenv.cfg=1 a=0 d/node_modules/x=1");
}

#[test]
fn a_deletion_that_was_never_pulled_is_named_too() {
    let desk = Desk::synced("put a 0; put b 0");
    desk.there("rm a b");
    desk.pull(&["b"]);
    desk.here("put b again");
    assert_eq!(names(&desk.sync().unpulled), "a");
    let warning = desk.warnings.take().remove(0);
    assert!(warning.saved_in.is_none(), "{warning:?}");
}

#[test]
fn a_sync_with_nothing_changed_is_one_round_trip_of_a_few_bytes() {
    let desk = Desk::new(
        "put .gitignore '*.o'; put a.o 0; git add -f a.o; seq 2000 | split -l 1 -a 3; touch -t 201001010000 * .gitignore",
    );
    desk.sync();
    desk.there("put build/b.o 1; put .evermore-0123456789abcdef.part killed");
    desk.sync();
    assert!(!files(&desk.remote).contains("killed"));
    desk.round_trips.set(0);
    desk.budget.set(2000);
    desk.sync();
    assert_eq!(desk.round_trips.get(), 1);
}

#[test]
fn a_diff_has_each_file_as_it_was_sent_however_it_travelled() {
    let desk = Desk::synced("seq 400000 > parts");
    desk.here("echo more >> parts; put a twin; put b twin; put there 0");
    desk.here("truncate -s 1M holes; echo middle >> holes; truncate -s 2M holes");
    desk.there("put there 0");
    desk.sync();
    sh(&desk.root, "mv local sent; rm -rf sent/.git");
    desk.there("rm *");
    desk.changes("scratch");
    sh(&desk.root, "diff -r sent scratch/old");
}

#[test]
fn a_diff_has_what_landed_of_a_sync_that_was_cut() {
    let desk = Desk::new("put a sent; head -c 900000 /dev/urandom > z");
    desk.budget.set(600_000);
    desk.try_sync().unwrap_err();
    desk.budget.set(usize::MAX);
    // This finds out that `a` has landed.
    desk.pull(&["."]);
    desk.here("put a mine");
    desk.there("put a theirs");
    desk.changes("scratch");
    assert_eq!(files(&desk.root.join("scratch")), "new/a=theirs old/a=sent");
}

#[test]
fn a_diff_has_a_file_that_was_edited_just_before_it_was_sent() {
    let desk = Desk::new("put a twin; put b twin");
    desk.meanwhile.set(Some("put b late"));
    desk.sync();
    desk.here("put b mine");
    desk.there("put b theirs");
    desk.changes("scratch");
    assert_eq!(files(&desk.root.join("scratch")), "new/b=theirs old/b=late");
}

#[test]
fn a_cut_in_a_new_folder_leaves_its_whole_files_and_nothing_else() {
    let script = "put a/b/c 1; put a.d/e 2; put a.txt 3; ln -s b a/link; put a/z 4";
    let desk = Desk::new(script);
    desk.here("head -c 900000 /dev/urandom > a/m");
    desk.budget.set(600_000);
    desk.try_sync().unwrap_err();
    assert_eq!(files(&desk.remote), "a/b/c=1 a/link=->b a.d/e=2 a.txt=3");
    desk.budget.set(usize::MAX);
    assert_eq!(names(&desk.sync().added), "a/m a/z");
    sh(&desk.root, "diff -r -x .git local remote");
}

#[test]
fn a_new_folder_that_the_sandbox_makes_too_is_kept_and_fails_the_sync() {
    let mut desk = Desk::new("mkdir d; head -c 9M /dev/urandom > d/a");
    // This is more than the streams hold, so the sandbox's end has begun the folder.
    desk.head_start = 8 << 20;
    desk.meanwhile.set(Some("put ../remote/d/theirs 2"));
    let error = desk.try_sync().unwrap_err();
    assert!(error.message().contains("remote/d") && error.hint().contains("meanwhile"), "{error}");
    assert_eq!(files(&desk.remote), "d/theirs=2");
    assert_eq!(names(&desk.sync().unpulled), "d/theirs");
}

#[test]
#[cfg(target_os = "linux")]
fn content_that_a_full_disk_did_not_take_is_kept_by_the_next_sync() {
    let desk = Desk::new("put a sent");
    sh(&desk.root, "mkdir -p state/record; ln -s /dev/full state/record/contents");
    assert!(desk.try_sync().unwrap_err().message().contains("contents"));
    fs::remove_file(desk.place.join("contents")).unwrap();
    desk.sync();
    desk.here("put a mine");
    desk.there("put a theirs");
    desk.changes("scratch");
    assert_eq!(files(&desk.root.join("scratch")), "new/a=theirs old/a=sent");
}

#[test]
fn old_contents_do_not_pile_up() {
    let desk = Desk::new("true");
    for round in 0..8 {
        fs::write(desk.local.join("big"), vec![round; 5 << 20]).unwrap();
        desk.sync();
        assert!(desk.place.join("contents").metadata().unwrap().len() <= 26 << 20);
    }
}

#[test]
fn a_record_that_is_damaged_or_later_is_refused() {
    let desk = Desk::synced("put a 0");
    for (bytes, words) in
        [(b"junk".to_vec(), "is damaged"), (forgery::stream_in(1, 0, &[4]), "later version")]
    {
        fs::write(desk.place.join("record"), bytes).unwrap();
        assert!(desk.try_pull(&["."]).unwrap_err().message().contains(words));
    }
}

#[test]
fn a_record_of_format_1_still_opens() {
    let desk = Desk::new("true");
    let count = |bytes: &[u8]| [&forgery::number(bytes.len() as u64), bytes].concat();
    let hash = twox_hash::XxHash3_128::oneshot(b"old").to_le_bytes();
    let file = [&[1][..], &forgery::number(0o644), &[3], &hash].concat();
    let record = [
        &[1][..],
        &count(desk.local.as_os_str().as_encoded_bytes()),
        // The time, and one repository with one file of rules.
        &[7, 1, 0, 1, 0],
        &count(b"*.log"),
        // No tracked files; one file was sent.
        &[0, 1],
        &count(b"f"),
        &file,
        // Nothing is hidden, pending or pulled, and one content is kept.
        &[0, 0, 0, 1],
        &hash,
        &[2],
    ];
    sh(&desk.root, "put state/record/contents ..old; put remote/f new; put remote/x.log 1");
    fs::write(desk.place.join("record"), forgery::stream_in(1, 0, &record.concat())).unwrap();
    desk.changes("scratch");
    assert_eq!(files(&desk.root.join("scratch")), "new/f=new old/f=old");
}

#[test]
fn a_large_tree_is_surveyed_by_its_present_rules_though_the_sandbox_starts_early() {
    let desk = Desk::synced("seq 1000 | xargs touch; put .git/info/exclude x");
    desk.there("put x built; put y built");
    desk.here("put .git/info/exclude y; put 7 edited");
    let plan = desk.sync();
    assert_eq!((names(&plan.updated), names(&plan.deleted)), ("7".into(), "x".into()));
    desk.round_trips.set(0);
    desk.sync();
    assert_eq!(desk.round_trips.get(), 1);
}

#[test]
fn a_record_outlasts_a_long_sleep_and_its_contents_come_back_with_the_next_sync() {
    let mut desk = Desk::new("put f sent; put g sent");
    let sleeper = desk.state.join("leases/sleeper");
    desk.place = sleeper.clone();
    desk.sync();
    sh(&desk.state, "put leases/unsynced/lock ''; touch -d '40 days ago' leases/*");
    // The first use of another lease sweeps.
    desk.place = desk.state.join("leases/other");
    desk.workspace().plan(&desk.local).unwrap();
    assert_eq!(sh(&desk.state, "ls leases; ls leases/sleeper"), "other\nsleeper\nrecord\n");

    desk.place = sleeper;
    desk.there("put f theirs");
    desk.changes("first");
    assert_eq!(files(&desk.root.join("first")), "new/f=theirs old/f=sent");

    desk.sync();
    desk.here("put g ours");
    desk.there("put g theirs");
    desk.changes("second");
    assert_eq!(files(&desk.root.join("second")), "new/g=theirs old/g=sent");
}
