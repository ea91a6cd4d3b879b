//! `exec`, in a project's own sandbox.

use std::process::Stdio;

use end_to_end::eventually;

use crate::desk::{Desk, on_each_bridge};

/// `there` runs a script in the sandbox, and `quietly` leaves out our own remarks.
const SHELL: &str = r#"there() { hh exec -n -- sh -ec "$1"; }; quietly() { there "$1" 2>/dev/null; }
    merge() { git merge -q "$@" $(git for-each-ref --format='%(refname)' 'refs/sandbox/*/main'); }"#;

impl Desk {
    #[track_caller]
    pub fn in_project(&self, script: &str) -> String {
        self.sh(&format!("{SHELL}\n{script}"))
    }

    /// What a script prints, whose last command must fail as we do.
    #[track_caller]
    pub fn refused(&self, script: &str) -> String {
        self.in_project(&format!("{script} && exit 1; test $? = 125"))
    }
}

fn last_step(desk: &Desk) -> u64 {
    let history: serde_json::Value =
        serde_json::from_str(&desk.ok(&["--json", "history"])).unwrap();
    history["steps"].as_array().unwrap().last().unwrap()["id"].as_u64().unwrap()
}

#[test]
fn a_command_runs_in_its_subfolder_with_the_edits_and_the_history_and_no_lease_is_named() {
    on_each_bridge(|desk| {
        let said = desk.in_project(
            "mkdir sub; cd sub; echo two > b; there 'git log --format=%s; cat b; echo made > c'",
        );
        assert_eq!(said, "One\ntwo\n");
        desk.in_project("hh lease sleep; git add -A; git commit -qm Two");
        assert_eq!(
            desk.in_project("quietly 'git log --format=%s; git status -s'"),
            "Two\nOne\n?? sub/c\n"
        );
        assert!(desk.sh("hh lease destroy --force || :").contains("needs the lease's name"));
        assert_eq!(desk.listed("leases").len(), 1);
        assert!(desk.in_project("hh diff").ends_with("+made\n"));
        assert!(desk.in_project("hh history").contains("echo made"));
        assert_eq!(desk.in_project("hh pull sub/c >/dev/null 2>&1; cat sub/c; hh diff"), "made\n");
    });
}

#[test]
fn the_sandboxs_files_are_merged_with_and_a_clash_stops_the_command() {
    let Some(desk) = Desk::local() else { return };
    desk.in_project("seq 9 > a; there 'sed -i s/1/theirs/ a'; sed -i s/9/ours/ a");
    let said = desk.in_project("there 'sed -n \"1p;9p\" a'");
    assert!(said.ends_with("have not pulled: a\ntheirs\nours\n"), "{said}");
    let said = desk.refused("sed -i s/1/mine/ a; there 'touch ran'");
    assert!(said.contains("clash with the sandbox's in a") && said.contains("pull"), "{said}");
    assert_eq!(
        desk.in_project("hh pull >/dev/null 2>&1 || head -n1 a.sandbox; ls"),
        "theirs\na\na.sandbox\n"
    );
    assert_eq!(desk.in_project("quietly 'head -n1 a'"), "mine\n");
}

#[test]
fn the_sandboxs_commits_stay_on_its_branch_until_they_are_merged() {
    let Some(desk) = Desk::local() else { return };
    desk.in_project("there 'echo theirs > a; git commit -qam Theirs; echo staged > s; git add s'");
    let state = "quietly 'git log --format=%s; git status -s; cat a'";
    desk.in_project("touch a; git status");
    assert_eq!(desk.in_project(state), "Theirs\nOne\nA  s\ntheirs\n");
    let said = desk.in_project("echo ours > b; git add b; git commit -qm Ours; there true");
    assert!(said.contains("host-harness fetch"), "{said}");
    assert_eq!(desk.in_project(state), "Theirs\nOne\nA  s\n?? b\ntheirs\n");

    let said = desk.refused("git switch -q --orphan other; there true");
    assert!(said.contains("a branch that you have left"), "{said}");
    // An edit of the very line that was merged is no clash.
    desk.in_project("git switch -q main; hh fetch; merge -m Both; echo later > a");
    assert_eq!(
        desk.in_project("quietly 'git log -1 --format=%s; git status -s; cat a'"),
        "Both\n M a\n?? s\nlater\n"
    );
}

#[test]
fn commands_that_start_together_share_one_sandbox() {
    let Some(desk) = Desk::local() else { return };
    desk.in_project("for n in 1 2 3; do quietly \"touch made-$n\" & done; wait");
    assert_eq!(desk.in_project("quietly 'echo made-*'"), "made-1 made-2 made-3\n");
    assert_eq!(desk.listed("leases").len(), 1);
}

#[test]
fn a_folder_that_is_no_project_is_refused_and_so_is_a_whole_home() {
    let Some(desk) = Desk::local() else { return };
    assert!(desk.refused("cd ../tmp; there true").contains("in no git repository"));
    assert!(desk.refused("cd; git init -q; mkdir new; cd new; there true").contains("whole home"));
    assert!(desk.in_project("hh pull || :").contains("has no sandbox on this bridge yet"));
    assert!(desk.listed("leases").is_empty());
}

#[test]
fn a_watch_sends_each_edit_new_folder_and_deletion_and_spares_the_sandboxs_work() {
    on_each_bridge(|desk| {
        let script = "echo own > own; until [ -e done ]; do sleep 0.05; done";
        let mut watching = desk.command(&["exec", "-n", "--watch", "--", "sh", "-c", script]);
        let mut watching = watching.stdout(Stdio::null()).spawn().unwrap();
        eventually("it has a lease", || !desk.listed("leases").is_empty());
        let id = desk.listed("leases")[0]["id"].as_str().unwrap().to_owned();
        let look =
            format!("hh run -n --lease {id} -- sh -c 'cat a new/deep/b own out' 2>/dev/null || :");
        for (edit, seen) in [
            (":", "one\nown\n"),
            ("echo two > a; echo ignored > out", "two\nown\n"),
            ("mkdir -p new/deep; echo b > new/deep/b", "two\nb\nown\n"),
            ("echo again > new/deep/.b.swp; mv new/deep/.b.swp new/deep/b", "two\nagain\nown\n"),
            ("rm a", "again\nown\n"),
        ] {
            desk.sh(edit);
            eventually(edit, || desk.sh(&look) == seen);
        }
        desk.sh("touch done");
        assert!(watching.wait().unwrap().success());
        assert_eq!(desk.sh("hh pull 2>/dev/null"), "add own\n");
    });
}

#[test]
fn a_command_is_found_by_the_start_of_its_id_and_several_are_listed_with_their_programs() {
    let Some(desk) = Desk::local() else { return };
    desk.sh("hh lease acquire --name dev; hh run -d --lease dev -- sleep 600");
    let started = desk.sh("hh run -d --lease dev -- echo found 2>/dev/null");
    assert_eq!(desk.sh(&format!("hh attach dev {}", &started[4..12])), "found\n");
    let said = desk.sh("hh logs dev || :");
    assert!(said.contains("(sleep), ") && said.ends_with("(echo)\n"), "{said}");
}

#[test]
fn what_the_sandbox_did_after_a_commit_outlasts_the_taking_of_that_commit() {
    let after = "echo debug >> a; echo 1 | tee gone moved grown; git add .; git commit -qm Theirs
        sed -i /debug/d a; rm gone; git mv moved here; echo 2 >> grown";
    let look = "echo *; cat a grown";
    let seen = "a grown here\none\n1\n2\n";
    for take in ["merge", "merge --squash; git commit -qm Squashed"] {
        for next in [format!("quietly '{look}'"), format!("hh pull >/dev/null 2>&1; {look}")] {
            let Some(desk) = Desk::local() else { return };
            desk.in_project(&format!("there '{after}'; hh fetch; {take}"));
            assert_eq!(desk.in_project(&next), seen, "{take}; {next}");
        }
    }
}

#[test]
fn the_hint_of_a_fetch_merges_a_commit_that_has_an_untracked_file_of_ours() {
    let Some(desk) = Desk::local() else { return };
    let said =
        desk.in_project("echo mine > 'my file'; there 'git add .; git commit -qm All'; hh fetch");
    desk.sh(said.split_once("to merge:").unwrap().1.lines().next().unwrap());
    assert_eq!(desk.sh("git log -1 --format=%s; git status -s; cat my*"), "All\nmine\n");
}

#[test]
fn after_an_undo_the_edits_and_commits_that_it_took_back_are_sent_again() {
    let Some(desk) = Desk::local() else { return };
    desk.in_project(
        "seq 9 > a; touch old; git add .; git commit -qm Two; there 'sed -i s/1/theirs/ a'",
    );
    let step = last_step(&desk);
    desk.in_project("sed -i s/9/ours/ a; rm old; touch new; git add .; git commit -qm Three");
    let look = "quietly 'git log -1 --format=%s; git status -s; echo *; sed -n \"1p;9p\" a'";
    for undo in [String::from("hh undo"), format!("hh undo --to {step}")] {
        desk.in_project(&format!("there 'touch bad'; {undo}"));
        assert_eq!(desk.sh("hh pull --dry-run 2>/dev/null | cut -d' ' -f2"), "a\n", "{undo}");
        assert_eq!(desk.in_project(look), "Three\n M a\na new\ntheirs\nours\n", "{undo}");
    }
}

#[test]
fn an_earlier_commit_that_the_sandbox_has_checked_out_stays_checked_out() {
    let Some(desk) = Desk::local() else { return };
    desk.in_project("echo two > a; git commit -qam Two; there 'git checkout -q HEAD~'");
    desk.sh("git commit -q --allow-empty -m Three");
    assert_eq!(desk.in_project("quietly 'git log --format=%s; git status -s'"), "One\n");
}

#[test]
fn a_command_gets_the_toolchain_that_its_terminal_has() {
    let Some(desk) = Desk::local() else { return };
    desk.sh("for name in A B; do mkdir -p ~/$name/bin ~/$name/lib/node_modules
        printf '#!/bin/sh\\necho %s' $name > ~/$name/bin/node; chmod +x ~/$name/bin/node; done");
    for (path, leases) in [("A", 1), ("B", 2), ("A", 2), ("B/bin:$HOME/A", 2)] {
        let said = desk.in_project(&format!("PATH=$HOME/{path}/bin:/usr/bin:/bin; quietly node"));
        assert_eq!((said.trim(), desk.listed("leases").len()), (&path[..1], leases));
    }
}

#[test]
fn whichever_side_drops_a_line_of_a_commit_that_was_taken_has_its_way() {
    let start = "seq 9 > a; git commit -qam Nine; there 'git switch -qc main-2; sed -i 1aA a; git commit -qam A'
        hh fetch; taken=$(git for-each-ref --format='%(refname)' 'refs/sandbox/*/HEAD')";
    for (next, has_line) in [
        ("git merge $taken; git revert --no-edit HEAD", false),
        ("there 'sed -i /A/d a'; sed -i 8aU a; git commit -qam U; git cherry-pick $taken", false),
        // Ours is another line of that name, which was sent and never committed.
        ("sed -i 8aA a; there 'sed -i 2d a'; git checkout -q a; git merge $taken", false),
        // Nobody has dropped it.
        ("there 'git switch -q -'; git merge $taken", true),
    ] {
        let Some(desk) = Desk::local() else { return };
        desk.in_project(&format!("{start}; {next}"));
        let counts = desk
            .in_project("hh pull >/dev/null 2>&1; grep -c A a || :; quietly 'grep -c A a || :'");
        assert_eq!(counts, format!("{0}\n{0}\n", u8::from(has_line)), "{next}");
    }
}

#[test]
fn an_undo_changes_nothing_about_a_file_that_it_leaves_alone() {
    let Some(desk) = Desk::local() else { return };
    desk.in_project("there true; echo mine > one; there 'mv one two'; there 'touch junk'; hh undo");
    assert_eq!(desk.sh("hh pull 2>/dev/null"), "add two\ndelete one\n");
}

#[test]
fn a_pull_after_an_undo_leaves_our_lines_in_a_file_that_was_pulled_before() {
    let Some(desk) = Desk::local() else { return };
    desk.in_project("seq 9 > a; there true");
    let step = last_step(&desk);
    desk.in_project(&format!(
        "sed -i 8aU a; there 'sed -i 1aA a'; hh pull; hh undo --to {step}; hh pull"
    ));
    assert_eq!(desk.in_project("grep U a; quietly 'grep U a'"), "U\nU\n");
}
