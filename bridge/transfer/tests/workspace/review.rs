//! What `diff` shows is what a pull brings, and nothing that the sandbox writes can hide a file.

use std::fs;

use bridge_transfer::{Selection, Workspace};

use crate::desk::{Desk, clashes, files, names, sh};

/// With today's runner, and with one that has no review.
fn desks(script: &str) -> [Desk; 2] {
    [false, true].map(|lacks_review| {
        let mut desk = Desk::synced(script);
        desk.lacks_review = lacks_review;
        desk
    })
}

#[test]
fn the_sandboxs_own_rules_hide_nothing() {
    for desk in desks("put src/a 0; put b 0") {
        desk.there("put .gitignore src; put src/a 1; put src/new 1; put src/CACHEDIR.TAG 1");
        desk.there("put tests/z/conftest.py 1; put tests/z/.gitignore '*'");
        desk.changes("shown");
        let expected = "src/CACHEDIR.TAG=1 src/a=1 src/new=1 tests/z/conftest.py=1";
        assert_eq!(files(&desk.root.join("shown/new")), expected);
        desk.pull(&["."]);
        assert_eq!(files(&desk.local), format!("b=0 {expected}"));
    }
}

#[test]
fn what_is_ignored_or_can_be_built_again_comes_only_when_it_is_named() {
    let ours = "printf 'out\\n*.log\\n' > .gitignore; put out/kept 0; git add -f out; put own/.gitignore '*'";
    let theirs = "rm .gitignore; put out/kept 1; put out/a.xml 1; put d/x.log 1; put own/x 1
        put .venv/pyvenv.cfg 1; put d/node_modules/x 1; put cache/CACHEDIR.TAG 1";
    let cases = [
        (".", "out/kept=1"),
        ("*", "out/kept=1"),
        ("**", "out/kept=1"),
        ("d/*", "out/kept=0"),
        ("out", "out/a.xml=1 out/kept=1"),
        ("**/*.xml", "out/a.xml=1 out/kept=0"),
        ("d/*.log", "d/x.log=1 out/kept=0"),
        ("d/node_modules", "d/node_modules/x=1 out/kept=0"),
        (".venv", ".venv/pyvenv.cfg=1 out/kept=0"),
    ];
    for (pattern, after) in cases {
        for desk in desks(ours) {
            desk.there(theirs);
            let pulled = desk.pull(&[pattern]);
            assert_eq!(
                (&*files(&desk.local), &*names(&pulled.unmatched)),
                (after, ""),
                "{pattern}"
            );
            if pattern == "." {
                assert_eq!(
                    names(&pulled.ignored_left_out),
                    ".venv cache d/node_modules d/x.log own"
                );
            }
        }
    }
}

#[test]
fn a_result_that_was_named_once_is_not_deleted_by_a_pull_of_everything() {
    let desk = Desk::synced("put .gitignore out");
    desk.there("put out/report 1");
    desk.pull(&["out"]);
    desk.there("rm -r out");
    desk.pull(&["."]);
    assert_eq!(files(&desk.local), "out/report=1");
}

#[test]
fn the_changes_are_those_that_a_pull_has_yet_to_make() {
    let desk = Desk::new("put a 0; put b 0b; put c 0; seq 5 > lines; ln -s a link");
    let unsynced = desk.workspace().changes(&desk.root.join("none"), &Selection::all());
    assert!(unsynced.unwrap_err().hint().contains("--dry-run"));
    desk.sync();
    desk.there(
        "put a 1; rm b; put c 1; put d/e 1; ln -sf b link; put d/.GIT/x 1; sed -i s/5/t/ lines",
    );
    desk.pull(&["a"]);
    desk.here("put c mine; sed -i s/1/m/ lines");
    let foretold = desk.changes("shown");
    assert_eq!(clashes(&foretold), "c>c.sandbox");
    assert_eq!(
        files(&desk.root.join("shown")).replace('\n', ""),
        "new/c=1 new/d/e=1 new/lines=m234t new/link=->b old/b=0b old/c=0 old/lines=m2345 old/link=->a"
    );
    assert_eq!(desk.workspace().plan_pull(&desk.local, &Selection::all()).unwrap(), foretold);
}

#[test]
fn a_clash_is_shown_even_where_its_folder_has_become_a_file_here() {
    let desk = Desk::synced("put d/x 0");
    desk.there("rm -r d; put d file");
    desk.pull(&["."]);
    desk.there("rm d; put d/x 1");
    desk.pull(&["d/x"]);
    desk.there("put d/x 2");
    desk.changes("shown");
    assert_eq!(files(&desk.root.join("shown")), "new/d/x=2 old/d=file");
}

#[test]
fn the_changes_are_still_shown_when_the_folder_has_gone() {
    let desk = Desk::synced("put a 0");
    desk.there("put a 1");
    desk.pull(&["."]);
    fs::remove_dir_all(&desk.local).unwrap();
    desk.changes("shown");
    assert_eq!(files(&desk.root.join("shown")), "new/a=1 old/a=0");
}

#[test]
fn a_pull_that_was_discarded_comes_again() {
    let desk = Desk::synced("put a 0; put gone 0; put d/x 0; put f 0; git add .; git commit -qm 0");
    desk.there("put a 1; rm -r gone d f; put new/x 1; put d 1; put f/x 1");
    for _ in 0..2 {
        assert_eq!(clashes(&desk.pull(&["."])), "");
        assert_eq!(files(&desk.local), "a=1 d=1 f/x=1 new/x=1");
        desk.here("git reset -q --hard; git clean -qfd");
    }
}

#[test]
fn a_pull_that_was_discarded_for_other_content_is_named_and_can_be_had_again_or_is_saved() {
    let desk = Desk::synced("put a committed; git add .; git commit -qm 0; put a sent");
    desk.there("put a theirs");
    desk.pull(&["."]);
    desk.here("git checkout -q a");
    assert_eq!(names(&desk.pull(&["."]).changed_since), "a");
    let again = desk.workspace().pull(&desk.local, &Selection::all().again(true)).unwrap();
    assert_eq!(clashes(&again), "a>a.sandbox");
    desk.here("rm a.sandbox");
    assert_eq!(files(&desk.sync().saved_in.unwrap()), "a=theirs");
}

#[test]
#[cfg(target_os = "linux")]
fn a_write_that_changes_none_of_a_files_times_is_found() {
    use std::os::fd::AsRawFd;

    let desk = Desk::synced("head -c 40000000 /dev/zero > large");
    let file = fs::File::options().read(true).write(true).open(desk.remote.join("large")).unwrap();
    let both = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: the map is new, and only its first byte is written.
    let map =
        unsafe { libc::mmap(std::ptr::null_mut(), 1, both, libc::MAP_SHARED, file.as_raw_fd(), 0) };
    for byte in *b"12" {
        // SAFETY: as above.
        unsafe { map.cast::<u8>().write_volatile(byte) };
        desk.workspace().plan(&desk.local).unwrap();
        desk.pull(&["."]);
        assert_eq!(files(&desk.local), format!("large={}", char::from(byte)));
    }
}

#[test]
fn two_sandboxes_are_compared_by_their_work() {
    let desk = Desk::synced("put .gitignore out; put same 0; put a 0");
    sh(&desk.root, "cp -a remote second; cp -a state/record state/second");
    desk.there("put a one; put only 1; put out 1");
    sh(&desk.root, "put second/a other; put second/node_modules/x 1");
    let (root, place) = (&*desk.root.join("second"), &*desk.state.join("second"));
    let other = Workspace { root, place, ..desk.workspace() };
    desk.workspace().compare(&other, &desk.root.join("shown"), &Selection::all()).unwrap();
    assert_eq!(files(&desk.root.join("shown")), "new/a=other old/a=one old/only=1");
}
