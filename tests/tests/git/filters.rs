//! Files under real Git LFS and git-crypt come back whole, and are never committed unfiltered.

use end_to_end::has_program;

use crate::desk::Desk;

/// The large file takes several of git's packets, and its name needs every kind of quoting.
const FILES: &str = r#"
printf '*.bin filter=lfs -text\n*.key filter=git-crypt\n' > .gitattributes; git add .gitattributes
commit a.bin 'old large'; commit a.key 'old SECRET'; git tag old
seq 30000 > "$(printf -- '-big \377%%s\\"\n.bin')"; git add -A
commit a.bin large; commit a.key SECRET
"#;

const PULL: &str = "hh run --lease $LEASE -n --pull . -- true";
const SUMS: &str = "cksum ./*.bin ./*.key";

fn synced_desk() -> Option<Desk> {
    let desk = (has_program("git-lfs") && has_program("git-crypt")).then(Desk::with_history)??;
    desk.sh(&format!("git lfs install --skip-repo; git-crypt init{FILES}sync"));
    Some(desk)
}

#[track_caller]
fn assert_nothing_raw_inside(desk: &Desk) {
    let blobs = "git cat-file --batch-all-objects --batch-check | grep blob | cut -c -40 | git cat-file --batch";
    let found = desk.sh(&format!(
        "inside '{blobs}' > ../blobs; grep -aE 'SECRET|large$|^version https' ../blobs"
    ));
    assert!(found.lines().all(|line| line.starts_with("version https")), "{found}");
}

#[test]
fn whatever_git_does_inside_a_pull_leaves_filtered_files_whole() {
    let Some(desk) = synced_desk() else { return };
    let sums = desk.sh(SUMS);
    // The sandbox's own LFS has none of the objects, and must not take over.
    desk.sh("inside 'git config --global filter.lfs.process \"git-lfs filter-process\"'");
    for script in [
        "touch ./*.bin a.key; echo x > a; git stash -q; git stash pop -q; git commit -qam x",
        "rm ./*.bin; echo x > a.key; git reset -q --hard",
        "git checkout -q v1; test ! -e a.key; git checkout -q main",
        "git switch -qc other old; git switch -q main",
        "git worktree add -q tree other; git -C tree merge -q main; cp tree/*.bin tree/a.key .; git worktree remove tree",
    ] {
        let inside = desk.sh(&format!("inside '{script}; git status --short; {SUMS}'"));
        assert_eq!(inside, sums, "{script}");
    }
    desk.sh("inside 'git mv a.key b.key; git commit -qm moved; rm b.key; git checkout -q .'");
    assert_eq!(desk.sh(&format!("{PULL}; cat b.key")), "SECRET\n");
    // No sync has sent what the files were then.
    desk.sh("inside 'git reset -q --hard old; test -z \"$(git status --short)\"'");
    assert_eq!(desk.sh(&format!("{PULL}; cat a.bin a.key")), "large\nSECRET\n");
    assert_nothing_raw_inside(&desk);
}

#[test]
fn an_edit_or_a_new_file_under_a_filter_is_in_no_commit_and_comes_back_with_a_pull() {
    let Some(desk) = synced_desk() else { return };
    let edit = "echo very large > a.bin; echo secret > a.key; git status --short";
    assert_eq!(desk.sh(&format!("inside '{edit}'")), " M a.bin\n M a.key\n");
    assert!(desk.refused("inside 'git checkout old'").contains("would be overwritten"));
    let committed = desk.attempt(
        "inside 'echo x > a; git stash -q; git stash pop -q; echo SECRET 2 > a.key; git add -A
        git commit -qm x; git reset -q --hard; git checkout -q v1; git checkout -q main'",
    );
    assert!(committed.stderr.contains("leaves out the change to a.key"), "{committed:?}");

    let said = desk.refused("inside 'echo new SECRET > new.key; echo x > b; git add -A'");
    let fix = said.lines().find_map(|line| line.split_once("to add the rest: ")).unwrap().1;
    desk.sh(&format!("inside \"{fix}; git commit -qm y\"; hh fetch $LEASE"));
    assert_eq!(desk.sh("git diff --name-only main sandbox/$LEASE/main"), "a\nb\n");
    let pulled = desk.sh(&format!("{PULL}; cat a.bin a.key new.key"));
    assert_eq!(pulled, "very large\nSECRET 2\nnew SECRET\n");
    assert_nothing_raw_inside(&desk);
}

#[test]
fn a_second_sync_brings_new_versions_uncommitted_edits_and_a_submodules_files() {
    let Some(desk) = synced_desk() else { return };
    desk.sh("inside 'echo dropped > a.bin; git add -A'
        git init -q lib; (cd lib; commit .gitattributes '*.bin filter=lfs'; commit b.bin 'also large')
        git submodule add -q ./lib lib; commit a.bin 'twice as large'; echo my SECRET > a.key; sync");
    let inside = "rm a.bin a.key lib/b.bin; git reset -q --hard; git -C lib reset -q --hard
        git status --short; cat a.bin a.key lib/b.bin; git checkout -q HEAD~ -- a.bin; cat a.bin";
    let expected = "twice as large\nmy SECRET\nalso large\nlarge\n";
    assert_eq!(desk.sh(&format!("inside '{inside}'")), expected);
    assert_nothing_raw_inside(&desk);
}

#[test]
fn a_sandbox_does_not_end_with_a_filtered_edit_in_a_worktree_that_nothing_can_save() {
    let Some(desk) = synced_desk() else { return };
    desk.sh("inside 'git worktree add -q ~/tree; echo new SECRET > ~/tree/a.key'");
    let said = desk.refused("hh lease destroy $LEASE");
    assert!(said.contains("has changes to files under a filter"), "{said}");
    assert_nothing_raw_inside(&desk);
}
