//! `fetch` takes commits, and nothing else that a sandbox has.

use serde_json::{Value, json};

use crate::desk::Desk;

#[test]
fn only_the_leases_refs_are_written_whatever_the_config_says() {
    let Some(desk) = Desk::with_history() else { return };
    desk.sh("git config fetch.prune true; git config fetch.pruneTags true; git config protocol.allow never
        echo mine > b; sync");
    desk.sh(r#"inside 'echo theirs > a; git commit -qm "Change a" a; git tag -f v1; git tag v2; git replace HEAD~ HEAD~2
        git update-ref refs/remotes/origin/main HEAD; git config alias.x y; touch .git/hooks/post-merge; git replace -d HEAD~'"#);
    let before = desk.files();
    let finished = desk.attempt("hh fetch $LEASE");
    let tip = desk.sh("git rev-parse --short sandbox/$LEASE/main");
    assert_eq!(
        finished.stdout.replace(tip.trim(), "TIP"),
        "refs/sandbox/LEASE/main has 1 new commit\n  TIP Change a\n\
         to review: git log -p HEAD..sandbox/LEASE/main\n\
         to merge:  git merge --autostash sandbox/LEASE/main\n"
    );
    assert!(finished.stderr.contains("also has 1 uncommitted change;"), "{finished:?}");
    let after = desk.files();
    let others = after.lines().filter(|line| !line.contains("/refs/sandbox/LEASE/"));
    let others: Vec<_> =
        others.filter(|line| !line.contains("/objects/") || before.contains(line)).collect();
    assert_eq!(others, before.lines().collect::<Vec<_>>());

    desk.sh("git merge -q --autostash sandbox/$LEASE/main");
    assert_eq!(desk.sh("cat a b; hh fetch $LEASE"), "theirs\nmine\nno new commits\n");
}

#[test]
fn a_commit_that_would_write_into_a_git_folder_is_refused() {
    let Some(desk) = Desk::with_history() else { return };
    desk.sh(r#"git config fetch.fsckObjects false; sync
        inside 'tree=$(printf "040000 tree %s\t.GIT\n" $(git rev-parse HEAD:) | git mktree)
        git update-ref HEAD $(git commit-tree -p HEAD -m bad $tree)'"#);
    let said = desk.refused("hh fetch $LEASE");
    assert!(said.contains("hasDotgit"), "{said}");
    assert_eq!(desk.sh("git for-each-ref refs/sandbox; git fsck --no-dangling"), "");
}

#[test]
fn a_sandboxs_names_stay_text_in_the_commands_that_are_printed() {
    let Some(desk) = Desk::with_history() else { return };
    desk.sh(r#"sync; inside 'git switch -qc "x;>planted"; git commit -q --allow-empty -m "$(printf "a\033[2Jb")"'"#);
    let printed = desk.sh("hh fetch $LEASE");
    assert!(printed.contains(" a?[2Jb\n"), "{printed}");
    desk.sh(printed.split_once("to merge:").unwrap().1);
    assert_eq!(desk.sh("ls; git rev-list --count HEAD"), "a\nb\n3\n");
}

#[test]
fn what_was_fetched_outlasts_a_rewrite_or_a_deletion_inside() {
    let Some(desk) = Desk::with_history() else { return };
    desk.sh("git config fetch.prune true; sync
        inside 'git switch -qc gone; git commit -q --allow-empty -m gone; git switch -q main; git commit -q --allow-empty -m first'
        hh fetch $LEASE");
    let first = desk.sh("git rev-parse sandbox/$LEASE/main");
    desk.sh("inside 'git branch -qD gone; git commit -q --allow-empty --amend -m second'");
    let result: Value = serde_json::from_str(&desk.sh("hh --json fetch $LEASE")).unwrap();
    let tip =
        |name: &str| desk.sh(&format!("git rev-parse sandbox/$LEASE/{name}")).trim().to_owned();
    let branches = json!([
        { "ref": "refs/sandbox/LEASE/gone", "tip": tip("gone"), "newCommits": 1, "replaced": null },
        { "ref": "refs/sandbox/LEASE/main", "tip": tip("main"), "newCommits": 1, "replaced": first.trim() },
    ]);
    assert_eq!(
        result,
        json!({ "repositories": [{ "path": ".", "branches": branches, "uncommitted": 0 }] })
    );
    assert_eq!(
        desk.sh("git reflog expire --expire=all --all; git gc -q --prune=now; git log -1 --format=%s --glob=sandbox/$LEASE/REPLACED"),
        "first\n"
    );
}

#[test]
fn a_fetch_that_can_bring_nothing_says_why() {
    let Some(desk) = Desk::with_history() else { return };
    let said = desk.refused("hh fetch $LEASE");
    assert!(said.contains("is not a git repository") && said.contains("--git"), "{said}");
    let said = desk.refused("cd ../home; hh fetch $LEASE");
    assert!(said.contains("no repository here to fetch into"), "{said}");
    let said = desk.refused(
        "git clone -q --depth 1 file://$PWD ../shallow; (cd ../shallow; sync)
        git init -q ../other; cd ../other; commit c other; hh fetch $LEASE",
    );
    assert!(said.contains("git left a branch out"), "{said}");
}
