//! What closing saves, what it says, and how that comes back.

use serde_json::json;

use crate::desk::Desk;
use crate::mcp::Session;

const SAVED: &str = "note: work that was never pulled is saved:";

#[test]
fn a_destroy_saves_files_and_commits_which_come_back_as_from_the_lease() {
    let Some(desk) = Desk::local() else { return };
    desk.sh("hh lease acquire --name dev
        hh run --lease dev --sync . --git -- sh -ec 'git switch -qc side; git commit -q --allow-empty -m Side
            git switch -q main; echo idea > b; git stash -qu; echo two >> a; rm .gitignore; ln -s a link'");
    let live = desk.sh("hh diff dev");
    let how = "`host-harness diff dev@1` shows 3 changed files, and `host-harness fetch dev@1` brings the commits";
    assert_eq!(desk.sh("hh lease destroy dev"), format!("dev destroyed\n{SAVED} {how}\n"));
    assert_eq!(desk.sh("hh diff dev"), live);
    desk.sh("hh fetch dev; hh diff dev | git apply");
    let taken =
        "git log -1 --format=%s sandbox/dev/side; git show sandbox/dev/stashed-0:b; cat link";
    assert_eq!(desk.sh(taken), "Side\nidea\none\ntwo\n");
    assert!(desk.sh("hh lease list").contains("dev@1  -      saved (3 files, commits)"));
    assert!(desk.sh("hh lease show dev").contains(how));
}

#[test]
fn what_is_saved_is_what_diff_showed_and_is_merged_by_a_pull() {
    let Some(desk) = Desk::local() else { return };
    desk.sh("seq 9 > lines; hh lease acquire --name dev; hh run --lease dev --sync . -- sh -ec '
        mkdir out notes .venv; touch out/built .venv/pyvenv.cfg; echo notes >> .gitignore; rm a
        echo \"*\" > notes/.gitignore; echo hours > notes/plan; sed -i s/9/theirs/ lines'");
    let live = desk.sh("hh diff dev 2> /dev/null");
    assert_eq!(desk.sh("hh lease destroy dev > /dev/null 2>&1; hh diff dev"), live);
    let listed = desk.sh("sed -i s/1/mine/ lines; cd ..; hh pull dev@1 2> /dev/null");
    let expected =
        "add notes/.gitignore\nadd notes/plan\nupdate .gitignore\nmerge lines\ndelete a\n";
    assert_eq!(listed, expected);
    assert_eq!(desk.sh("echo $(cat lines notes/plan)"), "mine 2 3 4 5 6 7 8 theirs hours\n");
    assert_eq!(desk.sh("hh diff dev"), "");
    desk.sh("hh run --name other -- touch other; hh pull other; ! hh pull dev --undo; hh pull other --undo");
    let moved = "cd ..; mv work moved; mkdir work; hh pull dev --moved-to moved; rm moved/notes/plan; hh pull dev";
    desk.sh(&format!("{moved}; test -e moved/notes/plan; rmdir work; mv moved work"));
}

#[test]
fn sources_beside_a_python_environment_are_saved_and_its_packages_are_not() {
    let Some(desk) = Desk::local() else { return };
    for (name, options) in [("synced", "--sync ."), ("empty", "")] {
        desk.sh(&format!(
            "hh run --name {name} {options} -- sh -ec 'for top in app env; do mkdir -p $top/lib/python3/site-packages
                touch $top/pyvenv.cfg $top/lib/python3/site-packages/x; done; echo work > app/lib.py'
             mkdir ../{name}; hh pull {name} --into ../{name}"
        ));
        let pulled = desk.sh(&format!("cd ../{name}; find . -type f | sort"));
        assert_eq!(pulled, "./app/lib.py\n./app/pyvenv.cfg\n");
    }
}

#[test]
fn what_the_sandbox_no_longer_ignores_or_has_taken_back_is_saved() {
    let Some(desk) = Desk::local() else { return };
    desk.sh("hh lease acquire --name dev; hh run --lease dev --sync . --pull . -- sh -c 'rm a; touch new'
        hh run --lease dev -- sh -c 'echo one > a; rm new; : > .gitignore; mkdir out; touch out/source'
        hh lease destroy dev");
    let listed = desk.sh("hh pull dev 2> /dev/null");
    assert_eq!(listed, "add a\nadd out/source\nupdate .gitignore\ndelete new\n");
}

#[test]
fn what_has_a_copy_already_or_is_no_work_is_not_saved() {
    let Some(desk) = Desk::local() else { return };
    for script in [
        "hh run -- true",
        "hh run --sync . --git -- sh -c 'mkdir out node_modules empty; touch a out/built node_modules/x'",
        "hh run --sync . --pull . -- sh -c 'echo two > b'",
        "echo staged >> a; git add a; echo more >> a; hh run --sync . --git -- true",
        "hh run --mount .:/workspace/evermore:rw -- touch c",
        "hh run --mount '.:/workspace/evermore/my [1] data' -- true",
        "echo 'echo x > x; git init -q; git -c user.name=a -c user.email=a@b commit -qm X --allow-empty' > ../setup
        hh run --setup ../setup -- test -f x",
        "hh lease acquire --name dev; hh run --lease dev --sync . --git -- git commit -qm Two --allow-empty
        hh fetch dev; hh lease destroy dev",
        "hh lease acquire --name dev; hh run --lease dev -- touch d; hh lease destroy --force dev",
    ] {
        assert!(!desk.sh(script).contains("saved"), "{script}");
        assert_eq!([desk.listed("leases"), desk.listed("saved")].concat().len(), 0, "{script}");
    }
}

#[test]
fn only_what_was_not_pulled_is_saved_even_if_the_folder_has_changed_meanwhile() {
    let Some(desk) = Desk::local() else { return };
    let said = desk.sh("hh run --sync . --pull b -- sh -c 'echo two >> a; echo b > b'");
    assert_eq!(said, format!("{SAVED} `host-harness diff LEASE@1` shows 1 changed file\n"));
    assert_eq!(desk.sh("hh diff pc-cli | git apply; cat a b"), "one\ntwo\nb\n");

    // What was sent is gone from this machine by the end of the run.
    let clash =
        "hh run --sync . --mount .:/here:rw -- sh -c 'echo theirs >> a; echo mine > /here/a'";
    desk.sh(clash);
    let name = desk.listed("saved")[1]["name"].take();
    let said = desk.sh(&format!("hh diff {}", name.as_str().unwrap()));
    assert!(
        said.contains("shows 1 file as new") && said.contains("+one\n+two\n+theirs\nclash: a "),
        "{said}"
    );

    // Git still has it.
    desk.sh(&format!("git checkout -q a; {clash}"));
    let name = desk.listed("saved")[2]["name"].take();
    assert!(desk.ok(&["diff", name.as_str().unwrap()]).ends_with(" one\n+theirs\n"));
}

#[test]
fn the_commits_of_a_repository_that_is_not_here_are_saved_too() {
    let Some(desk) = Desk::local() else { return };
    desk.sh("hh run --sync . --git -- sh -ec 'git clone -q . out/clean; git clone -q . out/fork; cd out/fork
        git switch -qc side; git -c user.name=a -c user.email=a@b commit -qm Fork --allow-empty; git switch -q main'");
    let said = desk.sh("hh fetch pc-cli");
    assert!(said.contains("commits in out/fork;") && !said.contains("out/clean"), "{said}");
    let take = "eval \"$(hh fetch pc-cli 2>&1 | grep -o 'git fetch [^`]*')\"; git log --format=%s --glob=sandbox --not main";
    assert!(desk.sh(take).ends_with("Fork\n"));
}

#[test]
fn a_spent_budget_does_not_cost_a_run_its_pull() {
    let Some(desk) = Desk::local() else { return };
    let run =
        "hh run --sync . --pull . --budget 0.0001 -- sh -c 'echo x > f; sleep 600' || echo $?";
    let said = desk.sh(&format!("{run}; cat f"));
    assert!(said.contains("used up its budget") && said.ends_with("125\nx\n"), "{said}");
    assert_eq!([desk.listed("leases"), desk.listed("saved")].concat().len(), 0);
}

#[test]
fn a_pull_that_finds_no_room_leaves_the_sandbox_asleep() {
    let Some(desk) = Desk::local().filter(|_| end_to_end::is_root()) else { return };
    let run = r#""$HARNESS" run --sync . --pull out -- sh -c "mkdir out; yes | head -c 1000000 > out/big""#;
    let small = format!(
        "mkdir ../small; unshare -m sh -c 'mount -t tmpfs -o size=64k x ../small; cd ../small; {run}'"
    );
    let said = desk.sh(&format!("{small} || echo $?"));
    assert!(said.starts_with("note: the sandbox sleeps;") && said.ends_with("125\n"), "{said}");
    assert_eq!(desk.sh("hh run --lease pc-cli -- stat -c %s out/big"), "1000000\n");
}

#[test]
fn work_that_cannot_be_saved_is_left_asleep_until_it_is_discarded() {
    let Some(desk) = Desk::local() else { return };
    desk.sh("hh lease acquire --name big; hh run --lease big -- truncate -s 257M data");
    let said = desk.sh("hh lease destroy big || echo $?");
    assert!(said.starts_with("big asleep\nnote: ") && said.ends_with("discards it\n1\n"), "{said}");
    assert_eq!(desk.sh("hh lease destroy --force big"), "big destroyed\n");
}

#[test]
fn saved_work_is_never_overwritten_and_the_next_session_hears_of_it() {
    let Some(desk) = Desk::local() else { return };
    for (number, word) in [(1, "first"), (2, "second")] {
        let mut session = Session::start(&desk, &["--sync", ".", "--name", "dev"]);
        assert_eq!(session.instructions.contains("`host-harness diff dev@1`"), number == 2);
        session.call("run", json!({ "command": format!("echo {word} > b") }));
        let said = session.call("destroy", json!({ "sandbox": "main" }));
        assert!(said.contains(&format!("`host-harness diff dev@{number}`")), "{said}");
        session.leave();
    }
    assert!(desk.sh("hh diff dev@1").ends_with("+first\n"));
    let latest = desk.sh("hh diff dev");
    assert!(latest.contains("left work too: dev@1\n") && latest.ends_with("+second\n"), "{latest}");
    assert!(desk.sh("! hh lease destroy dev@1").contains("--force dev@1"));
    desk.sh("hh lease destroy --force dev dev@1");
    assert_eq!(desk.listed("saved").len(), 1);
}

#[test]
fn with_no_state_folder_work_is_saved_in_a_temporary_one() {
    let Some(desk) = Desk::local() else { return };
    assert_eq!(desk.sh("unset HOME; hh run -- true; ls -A $TMPDIR"), "");
    let said = desk.sh("unset HOME; hh run -- sh -c 'echo x > f'");
    let option = said.split('`').nth(3).unwrap();
    assert!(desk.sh(&format!("hh {option} diff pc-cli")).ends_with("+x\n"));
}

#[test]
fn work_is_found_wherever_git_keeps_it() {
    let Some(desk) = Desk::local() else { return };
    desk.sh("git init -q ../lib; git -C ../lib commit -qm Lib --allow-empty
        git -c protocol.file.allow=always submodule -q add ../lib lib; git commit -qm Lib");
    for (number, script) in [
        "mkdir out; echo $0 > out/f; git add -f out/f",
        "mkdir node_modules; touch node_modules/f; git add node_modules; git commit -qm F; echo $0 > node_modules/f",
        "echo $0 > new; git add new; rm new",
        "echo $0 > HEAD; git add HEAD; git commit -qm Head; mv HEAD main; touch HEAD",
        "echo $0 >> a; git add a; git show HEAD:a > a",
        "git switch -qc side; echo side > a; git commit -qam Side; git switch -q main; echo main > a
        git commit -qam Main; echo $0 >> .gitignore; ! git rebase --autostash side",
        "git switch -q --detach; echo $0 > t; git add t; git commit -qm T; git tag v9; git switch -q main",
        "git switch -q --detach; echo x > a; git commit -qam X; git branch x; git checkout -q HEAD~; echo y > a
        git commit -qam Y; echo $0 > z; git add z; git commit -qm Z; ! git rebase x",
        "git switch -q --detach; git commit -qm X --allow-empty; echo $0 > z; git add z; git commit -qm Z; git bisect start HEAD main",
        "git switch -qc x; echo x > a; git commit -qam X; git switch -q main; echo y > a; git commit -qam Y
        git merge x || echo $0 > new; git add new; rm new",
        "git worktree add -q /tmp/w; cd /tmp/w; echo $0 > new; git add new; rm new",
        "git notes add -m $0",
        "cd lib; echo $0 > l; git add l; git commit -qm L; cd ..; git submodule -q deinit -f lib; git submodule -q init",
    ]
    .into_iter()
    .enumerate()
    {
        let name = format!("case-{number}");
        desk.ok(&["run", "--name", &name, "--sync", ".", "--git", "--", "sh", "-ec", script, &name]);
        let log = "log -p --all --not main";
        let found = desk.sh(&format!("hh diff {name}; hh fetch {name}; git {log}; git -C lib {log}"));
        assert!(found.contains(&format!("+{name}\n")), "{script}\n{found}");
    }
}

#[test]
fn a_submodule_in_a_folder_called_modules_is_saved_once_and_under_its_own_name() {
    let Some(desk) = Desk::local() else { return };
    desk.sh("git init -q ../lib; git -C ../lib commit -qm Lib --allow-empty
        git -c protocol.file.allow=always submodule -q add ../lib modules/lib; git commit -qm Lib");
    for (name, then) in [("present", ":"), ("absent", "git submodule -q deinit -f modules/lib")] {
        let script = format!("git -C modules/lib commit -qm {name} --allow-empty; {then}");
        desk.ok(&["run", "--name", name, "--sync", ".", "--git", "--", "sh", "-ec", &script]);
        let saved = desk.listed("saved").pop().unwrap();
        let places = saved["repositories"].as_array().unwrap().iter().map(|it| &it["path"]);
        assert_eq!(Vec::from_iter(places), ["modules/lib"]);
        assert!(desk.sh(&format!("hh fetch {name}; git -C modules/lib log --all")).contains(name));
    }
}

#[test]
fn a_second_sync_overwrites_nothing_of_which_it_cannot_keep_a_copy() {
    let Some(desk) = Desk::local() else { return };
    let run = "hh run --lease dev --sync . --git --";
    desk.sh(&format!("hh lease acquire --name dev; {run} truncate -s 257M big"));
    assert!(desk.sh(&format!("! {run} true")).contains("no copy could be kept of big"));
    desk.sh("hh run --lease dev -- sh -c 'rm big; echo staged > new; git add new; rm new'");
    assert!(desk.sh(&format!("{run} git log -p --branches")).contains("+staged\n"));
}

#[test]
fn a_second_sync_hides_no_work_from_the_save() {
    let Some(desk) = Desk::local() else { return };
    let run = "hh run --lease dev --sync . --git --";
    desk.sh(&format!(
        "hh lease acquire --name dev
        {run} sh -c 'git switch -q --detach; git commit -qm X --allow-empty; echo suspended > z; git add z; git commit -qm Z
            git bisect start HEAD main; mkdir out; echo forced > out/é; git add -f out'
        {run} true; hh lease destroy dev; hh fetch dev"
    ));
    let log = desk.sh("git log -p --all --not main");
    assert!(log.contains("+suspended\n") && log.contains("+forced\n"), "{log}");
}

#[test]
fn a_tag_with_a_message_is_work_unless_it_was_sent() {
    let Some(desk) = Desk::local() else { return };
    assert!(!desk.sh("git tag -am Sent v1; hh run --sync . --git -- true").contains("saved"));
    let said = desk.sh("hh run --name dev --sync . --git -- git tag -am Notes v2; hh fetch dev");
    assert!(said.contains("TAGS/v2") && !said.contains("TAGS/v1"), "{said}");
    assert!(desk.sh("git cat-file tag sandbox/dev/TAGS/v2").ends_with("Notes\n"));
}

#[test]
fn what_a_snapshot_has_is_saved_once_the_snapshot_has_gone_and_no_bundle_stands_on_it() {
    let Some(desk) = Desk::local() else { return };
    desk.sh("hh lease acquire --name source
        hh run --lease source --sync . --git -- sh -c 'git commit -qm Early --allow-empty; echo draft > b'
        hh snapshot create source early; hh lease destroy --force source");
    assert!(!desk.sh("hh run --from early -- true").contains("saved"));
    let commits = |name: &str| {
        let log = format!("git log --format=%s --glob=sandbox/{name} --not main");
        desk.sh(&format!("rm -rf ../clone; git clone -q --no-local . ../clone; cd ../clone; hh fetch {name} > /dev/null 2>&1; {log}"))
    };
    desk.sh("hh run --name later --from early -- git commit -qm Later --allow-empty");
    assert_eq!(commits("later"), "Later\nEarly\n");
    desk.sh("hh run --name synced --from early --sync . --git -- true");
    assert_eq!(commits("synced"), "Early\n");

    desk.sh("hh lease acquire --name last --from early");
    let fork = desk.ok(&["lease", "fork", "last"]);
    desk.sh("hh snapshot delete early");
    for name in ["last", fork.trim()] {
        assert!(desk.sh(&format!("hh lease destroy {name}; hh diff {name}")).contains("+draft\n"));
        assert_eq!(commits(name), "Early\n");
    }
}

#[test]
fn a_pull_spares_a_save_only_while_its_copy_lasts() {
    let Some(desk) = Desk::local() else { return };
    for (number, script) in [
        "mkdir ../look; hh pull dev0 b --into ../look; rm -r ../look",
        "pull; rm b",
        "pull; hh run --pull b -- sh -c 'echo another > b'",
    ]
    .into_iter()
    .enumerate()
    {
        let run = format!("hh run --lease dev{number}");
        let said = desk.sh(&format!(
            "pull() {{ {run} --pull b -- true; }}
            hh lease acquire --name dev{number}; {run} --sync . -- sh -c 'echo idea > b'
            {script}; hh lease destroy dev{number}; hh diff dev{number}"
        ));
        assert!(said.contains("+idea\n"), "{script}\n{said}");
    }
    let clash = "hh run --sync . --mount .:/here:rw --pull a -- sh -c 'echo theirs > a; echo mine > /here/a'";
    assert!(!desk.sh(&format!("! {clash}")).contains(SAVED));
}

#[test]
fn a_sync_saves_what_was_pulled_and_is_no_longer_here() {
    let Some(desk) = Desk::local() else { return };
    let run = "hh run --lease dev";
    let said = desk.sh(&format!(
        "hh lease acquire --name dev; {run} --sync . -- sh -c 'echo two >> a; echo idea > b'
        mkdir ../look; hh pull dev a --into ../look; rm -r ../look
        {run} --pull b -- true; rm b; {run} --sync . -- true"
    ));
    assert!(said.contains("never pulled: a, b\n"), "{said}");
}

#[test]
fn a_sync_saves_a_pulled_edit_that_was_discarded_and_only_notes_one_that_was_built_on() {
    let Some(desk) = Desk::local() else { return };
    let run = "hh run --lease dev --sync .";
    let edit = "--pull . -- sh -c 'echo idea >> a'";
    desk.sh(&format!("hh lease acquire --name dev; {run} {edit}; git checkout -q a"));
    assert!(desk.sh(&format!("{run} {edit}")).contains("never pulled: a\n"));
    assert_eq!(
        desk.sh("cat ~/.local/state/host-harness/sync/overwritten/*/a | grep idea"),
        "idea\n"
    );
    let said = desk.sh(&format!("echo mine >> a; {run} -- true"));
    assert!(said.starts_with("note: a changed here after a pull;"), "{said}");
}

#[test]
fn a_saved_patch_applies_after_an_earlier_pull_of_its_file_was_discarded() {
    let Some(desk) = Desk::local() else { return };
    let said = desk.sh(
        "hh lease acquire --name dev; hh run --lease dev --sync . --pull . -- sh -c 'echo two >> a'
        hh run --lease dev -- sh -c 'echo three >> a'; git checkout -q a
        hh lease destroy dev; hh diff dev | git apply; cat a",
    );
    assert!(said.ends_with("\none\ntwo\nthree\n"), "{said}");
}

#[test]
fn a_bundle_has_the_whole_history_only_if_its_owner_has_lost_what_it_sent() {
    let Some(desk) = Desk::local() else { return };
    let rewrite = "git commit -q --amend --allow-empty -m Reworded; git reflog expire --expire=now --all; git gc -q --prune=now";
    for (name, script, prerequisites) in [("kept", ":", 1), ("lost", rewrite, 0)] {
        let said = desk.sh(&format!(
            "hh lease acquire --name {name}; git commit -qm Base --allow-empty
            hh run --lease {name} --sync . --git -- git commit -qm {name} --allow-empty
            {script}; hh lease destroy {name}; hh fetch {name}; git log -2 --format=%s sandbox/{name}/main
            sed '/^$/q' ~/.local/state/host-harness/saved/{name}@1/0.bundle | grep ^- | wc -l"
        ));
        assert!(said.ends_with(&format!("\n{name}\nBase\n{prerequisites}\n")), "{said}");
    }
}

#[test]
fn commits_stay_asleep_if_the_incomplete_clone_that_they_need_has_gone() {
    let Some(desk) = Desk::local() else { return };
    desk.sh("echo two >> a; git commit -qam Two; git config uploadpack.allowFilter true");
    for (name, option) in [("shallow", "--depth=1"), ("partial", "--filter=blob:none")] {
        let commit = format!(
            "hh lease acquire --name {name}; cd ../{name}
            hh run --lease {name} --sync . --git -- git commit -qm Idea --allow-empty"
        );
        let clone = format!("git clone -q {option} file://$PWD ../{name}");
        assert!(desk.sh(&format!("{clone}; {commit}; hh lease destroy {name}")).contains(SAVED));
        let said = desk.sh(&format!(
            "{commit}; cd ../work; rm -rf ../{name}
            ! hh lease destroy {name}; hh fetch {name}; git log -1 --format=%s sandbox/{name}/main"
        ));
        assert!(said.contains("need the shallow or partial clone that was synced"), "{said}");
        assert!(said.ends_with("\nIdea\n"), "{said}");
    }
}

#[test]
fn a_deletion_is_saved_if_it_was_pulled_and_then_reverted() {
    let Some(desk) = Desk::local() else { return };
    let said = desk
        .sh("hh lease acquire --name dev; hh run --lease dev --sync . --pull . -- mv a b
        git checkout -q a; rm b; hh lease destroy dev; hh diff dev | git apply; echo *");
    assert!(said.ends_with("\nb\n"), "{said}");
}

#[test]
fn a_fetch_spares_a_save_only_while_the_synced_repository_has_the_commits() {
    let Some(desk) = Desk::local() else { return };
    for (name, script) in [
        ("cloned", "git clone -q . ../look; (cd ../look; hh fetch cloned); rm -rf ../look"),
        (
            "tidied",
            "hh fetch tidied; git update-ref -d refs/sandbox/tidied/main; git update-ref -d refs/sandbox/tidied/HEAD",
        ),
    ] {
        let said = desk.sh(&format!(
            "hh lease acquire --name {name}; hh run --lease {name} --sync . --git -- git commit -qm {name} --allow-empty
            {script}; hh lease destroy {name}; hh fetch {name}; git log -1 --format=%s sandbox/{name}/main"
        ));
        assert!(said.ends_with(&format!("\n{name}\n")), "{said}");
    }
}

#[test]
fn what_a_sync_has_overwritten_never_expires() {
    let Some(desk) = Desk::local() else { return };
    let run = "hh run --lease dev --sync . --";
    let all = "$(find ~ .. -path '*/sync/overwritten' -prune | head -n 1)";
    desk.sh(&format!(
        "hh lease acquire --name dev; {run} sh -c 'echo first > b'; {run} sh -c 'echo second > b'
        touch -d '1 year ago' {all}/*; {run} true"
    ));
    assert_eq!(desk.sh(&format!("sort {all}/*/b")), "first\nsecond\n");
}

#[test]
fn a_lease_that_has_ended_is_said_to_have_and_its_saved_work_is_named() {
    let Some(desk) = Desk::local() else { return };
    desk.sh(
        "hh lease acquire --name dev; hh run --lease dev --sync . -- true; hh lease destroy dev",
    );
    assert!(desk.sh("! hh diff dev").contains("lease dev has ended (destroyed)"));
    desk.sh("hh lease acquire --name dev; hh run --lease dev -- touch b; hh lease destroy dev");
    for name in ["dev", "dev@1"] {
        assert!(desk.sh(&format!("! hh recover {name}")).contains("`host-harness diff dev@1`"));
    }
}

#[test]
fn a_mistyped_pull_leaves_the_results_in_a_sleeper() {
    let Some(desk) = Desk::local() else { return };
    desk.sh("! hh run --name dev --sync . --pull otu -- sh -c 'mkdir out; echo built > out/f'");
    assert_eq!(desk.sh("hh run --lease dev -- cat out/f"), "built\n");
}

#[test]
fn no_write_that_succeeds_during_a_destroy_is_lost() {
    let Some(desk) = Desk::local() else { return };
    let writer = "(for n in $(seq 40); do hh run --lease dev -- sh -c \"echo > $n\" && echo $n >> ../written; done) 2> /dev/null &";
    let destroy =
        "until [ -s ../written ]; do sleep 0.01; done; until hh lease destroy dev; do :; done";
    desk.sh(&format!(
        "hh lease acquire --name dev; {writer} {destroy}; wait; hh diff dev | git apply"
    ));
    desk.sh("xargs ls < ../written");
}
