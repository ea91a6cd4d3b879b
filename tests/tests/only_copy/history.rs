//! Seeing steps, undoing them, and getting work out of a history once its sandbox has gone.

use end_to_end::{Kind, eventually, has_program};
use serde_json::{Value, json};

use crate::desk::{Desk, on_each_bridge};

const SHELL: &str = r#"there() { hh run --lease dev -- sh -ec "$1"; }"#;

impl Desk {
    /// It has the lease `dev`, with the repository in it.
    fn with_lease(self, options: &str) -> Self {
        self.sh(&format!(
            "hh lease acquire --name dev {options}; hh run --lease dev --sync . --git -- true"
        ));
        self
    }

    #[track_caller]
    fn sh_with_lease(&self, script: &str) -> String {
        self.sh(&format!("{SHELL}\n{script}"))
    }

    fn json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.ok(&[&["--json"], arguments].concat())).unwrap()
    }

    fn steps(&self) -> Vec<Value> {
        self.json(&["history", "dev"])["steps"].as_array().unwrap().clone()
    }

    fn last_step(&self) -> u64 {
        self.steps().pop().unwrap()["id"].as_u64().unwrap()
    }

    /// Ends its container with no warning, once the bridge has every step.
    fn lose_sandbox(&self) {
        self.steps();
        self.bridge.as_ref().unwrap().play("/kill");
        eventually("the loss is noticed", || {
            self.json(&["lease", "show", "dev"])["state"] != "running"
        });
    }
}

#[test]
fn a_deleted_repository_comes_back_whole_and_an_undo_can_be_undone() {
    on_each_bridge(|desk| {
        let desk = desk.with_lease("");
        let describe =
            "there 'git log --format=%s; git status --short; cat .env out/db; stat -c %a a'";
        desk.sh_with_lease("there 'echo two > a; chmod 751 a; git commit -qam Two; echo KEY > .env; mkdir out node_modules; echo rows > out/db'");
        let before = desk.sh_with_lease(describe);
        let whole = desk.last_step();
        desk.sh_with_lease("there 'find . -mindepth 1 -delete; exit 3' || true");
        let wiped = desk.steps().pop().unwrap();
        assert_eq!(wiped["command"], "sh -ec 'find . -mindepth 1 -delete; exit 3'");
        assert_eq!((&wiped["exitCode"], &wiped["files"][0]), (&json!(3), &json!(".env")));
        let patch = desk.sh(&format!("hh diff dev --step {} a", wiped["id"]));
        assert!(patch.contains("deleted file mode 100755") && patch.ends_with("-two\n"), "{patch}");

        let said = desk.sh("hh undo dev");
        assert!(said.starts_with(&format!("dev is as it was after step {whole}:")), "{said}");
        assert!(said.contains("could not restore node_modules"), "{said}");
        assert_eq!(desk.sh_with_lease(describe), before);
        assert_eq!(desk.sh_with_lease("hh undo dev > /dev/null 2>&1; there 'ls -A'"), "");
        desk.sh(&format!("hh lease sleep dev; hh undo dev --to {whole}"));
        assert_eq!(desk.sh_with_lease(describe), before);
        // The wake did not store the workspace again.
        assert!(desk.steps().iter().all(|step| step["cause"] != "start"));
    });
}

#[test]
fn what_the_history_leaves_out_moves_aside_for_a_file_and_the_undo_says_so() {
    let Some(desk) = Desk::local() else { return };
    let desk = desk.with_lease("");
    desk.sh_with_lease("there 'rm a; mkdir -p a/node_modules; echo patched > a/node_modules/x'");
    assert!(desk.sh("hh undo dev").contains("note: moved a/node_modules:"));
    assert_eq!(desk.sh_with_lease("there 'cat a displaced-*/node_modules/x'"), "one\npatched\n");
}

#[test]
fn an_undo_names_what_it_undid_and_says_if_it_ends_in_the_middle_of_a_command() {
    let Some(desk) = Desk::local() else { return };
    let desk = desk.with_lease("");
    let before = desk.last_step();
    desk.sh("hh run --lease dev --detach -- sh -c 'rm a; until [ -e ~/go ]; do sleep 0.1; done; touch b'");
    eventually("the first part is a step", || desk.last_step() > before);
    desk.sh_with_lease("there 'touch ~/go'");
    eventually("the rest is one", || desk.last_step() > before + 1);
    let said = desk.sh("hh undo dev");
    assert!(said.contains(&format!("that undid step {}: sh -c ", before + 2)), "{said}");
    assert!(said.contains(&format!("; step {before} is from before it")), "{said}");
}

#[test]
fn commands_that_follow_at_once_each_have_their_own_step() {
    let Some(desk) = Desk::local() else { return };
    let desk = desk.with_lease("");
    let first = desk.last_step();
    desk.sh_with_lease(
        "for n in 1 2 3; do there \"head -c 100M /dev/urandom > large; echo $n > z\"; done",
    );
    for number in 1..=3 {
        let script = format!(
            "hh undo dev --to {} > /dev/null; there 'cat z; wc -c < large'",
            first + number
        );
        assert_eq!(desk.sh_with_lease(&script), format!("{number}\n{}\n", 100 << 20));
    }
}

#[test]
fn a_pull_after_an_undo_does_not_take_back_what_the_user_has_synced_since() {
    let Some(desk) = Desk::local() else { return };
    let desk = desk.with_lease("");
    desk.sh_with_lease("there 'echo work > theirs'; hh pull dev");
    let early = desk.last_step();
    desk.sh("echo mine > a; echo new > b; hh sync dev");
    desk.sh(&format!("hh pull dev --at {early}; hh undo dev --to {early}; hh pull dev || true"));
    assert_eq!(desk.sh("cat a b theirs"), "mine\nnew\nwork\n");
}

#[test]
fn the_work_of_a_container_that_is_killed_is_shown_pulled_fetched_and_forked() {
    let Some(desk) = Desk::on(Kind::Workerd) else { return };
    desk.sh(
        "mkdir node_modules; echo sent > node_modules/tracked; git add -A; git commit -qm Tracked",
    );
    let desk = desk.with_lease("");
    desk.sh_with_lease("there 'echo two > a; git commit -qam Two; echo idea > new'");
    desk.lose_sandbox();
    let step = desk.last_step();
    let refused = desk.sh_with_lease("! there true; hh lease destroy dev");
    assert_eq!(
        refused.matches(&format!("host-harness recover dev --at {step}")).count(),
        2,
        "{refused}"
    );
    assert!(desk.sh("hh diff dev").contains("-one\n+two\n"));
    assert!(desk.sh("hh fetch dev").contains("refs/sandbox/dev/main has 1 new commit"));
    assert_eq!(
        desk.sh("hh pull dev > /dev/null 2>&1; cat a new node_modules/tracked"),
        "two\nidea\nsent\n"
    );
    let fork = format!(
        "hh lease fork dev --at {step} --name again > /dev/null 2>&1; hh run --lease again -- git status --short"
    );
    assert!(desk.sh(&fork).ends_with("?? new\n"));
    assert_eq!(desk.listed("leases").len(), 1, "the sandbox for the fetch was left");
    desk.sh("hh lease destroy --force dev");
    assert_eq!(desk.steps().len(), 0);
    assert!(!desk.sh("hh lease list").contains("histories"));
}

#[test]
fn a_lease_that_went_back_to_its_last_sleep_gives_its_later_work_and_an_undo_puts_that_in_place() {
    let Some(desk) = Desk::on(Kind::Workerd) else { return };
    let desk = desk.with_lease("");
    desk.sh_with_lease("hh lease sleep dev; there 'echo late > a'");
    desk.lose_sandbox();
    assert!(desk.sh("hh diff dev").contains("+late\n"));
    desk.sh("hh undo dev");
    assert_eq!(desk.sh_with_lease("there 'cat a'"), "late\n");
}

#[test]
fn a_hard_end_keeps_what_a_running_command_has_written() {
    let Some(desk) = Desk::local() else { return };
    let state = desk.cli.path("home/.local/state");
    desk.sh_with_lease(
        "export MAX_LIFETIME=9s; hh lease acquire --name dev; hh sync dev .
         hh run --lease dev --detach -- sh -c 'echo unfinished > a; sleep 600'",
    );
    eventually("it expires", || desk.json(&["lease", "show", "dev"])["state"] == "ended");
    assert_eq!(desk.steps().pop().unwrap()["cause"], "running");
    assert_eq!(desk.sh("hh pull dev > /dev/null 2>&1; cat a"), "unfinished\n");
    assert!(desk.sh("hh lease list").ends_with("says how to get: dev\n"));
    let logs = format!("find {} -name '*.contents' | wc -l", state.display());
    assert_eq!(desk.sh(&logs), "1\n");
    assert_eq!(desk.sh(&format!("hh lease destroy --force dev > /dev/null; {logs}")), "0\n");
}

#[test]
fn a_fork_from_a_step_has_that_workspace_and_leaves_its_source_alone() {
    let Some(desk) = Desk::local() else { return };
    let desk = desk.with_lease("");
    desk.sh_with_lease("there 'echo two > a; echo tool > ~/tool'");
    let step = desk.last_step();
    desk.sh_with_lease(&format!(
        "there 'echo three > a; touch b'; hh lease fork dev --at {step} --name other"
    ));
    assert_eq!(desk.sh("hh run --lease other -- sh -c 'ls; cat a ~/tool'"), "a\ntwo\ntool\n");
    assert_eq!(
        desk.sh_with_lease("there 'cat a'; hh pull other > /dev/null 2>&1; cat a"),
        "three\ntwo\n"
    );
}

#[test]
fn a_workspace_over_the_cap_is_said_not_to_be_covered_and_no_undo_touches_it() {
    let Some(desk) = Desk::local() else { return };
    let desk = desk.with_lease("");
    desk.sh_with_lease("there 'truncate -s 3G large; echo only > a'");
    let said = desk.sh_with_lease("! hh undo dev; there 'cat a'");
    assert!(said.contains("over the cap of 2048 MiB") && said.ends_with("only\n"), "{said}");
    eventually("`lease show` says so", || {
        desk.sh("hh lease show dev").contains("the workspace is not covered")
    });
    desk.sh_with_lease("there 'rm large'");
    assert_eq!(desk.steps().pop().unwrap()["files"], json!(["a"]));
}

#[test]
fn no_value_of_a_variable_is_kept_and_one_key_turns_it_all_off() {
    let Some(desk) = Desk::local() else { return };
    desk.sh("echo OF_LEASE=first-made-up-value > ../variables");
    let desk = desk.with_lease("--env-file ../variables");
    desk.sh("hh run --lease dev --env OWN=second-made-up-value -- touch first-made-up-value/../x second-made-up-value/../y z || true");
    assert_eq!(desk.steps().pop().unwrap()["command"], "touch $OF_LEASE/../x '$OWN/../y' z");
    let said = desk.sh(
        r#"echo '{"history": false}' > ../off.json; hh --config ../off.json lease acquire --name off > /dev/null
           hh run --lease off -- touch a; ! hh undo off"#,
    );
    assert!(said.contains("lease off has no steps: it keeps no history"), "{said}");
}

#[test]
fn an_undo_first_records_what_was_written_through_a_map_that_is_still_open() {
    let Some(desk) = Desk::local().filter(|_| has_program("python3")) else { return };
    let desk = desk.with_lease("");
    let first = desk.last_step();
    let program = "import mmap, os, time
map = mmap.mmap(os.open('a', os.O_RDWR), 3)
for name in b'two', b'six':
    map[:] = name
    open(b'/tmp/wrote-' + name, 'w')
    while not os.path.exists(b'/tmp/after-' + name): time.sleep(0.05)";
    desk.ok(&["run", "--lease", "dev", "--detach", "--", "python3", "-c", program]);
    let wait_for = |name| format!("there 'until [ -e /tmp/wrote-{name} ]; do sleep 0.05; done'");
    desk.sh_with_lease(&wait_for("two"));
    // For 20 ms after its last change, a file is read whatever its times say.
    desk.sh("sleep 0.1");
    desk.sh_with_lease(&format!(
        "hh history dev; there 'touch /tmp/after-two'; {}",
        wait_for("six")
    ));
    for (options, after) in [(&*format!("--to {first}"), "one\n"), ("", "six\n")] {
        desk.sh(&format!("hh undo dev {options}"));
        assert_eq!(desk.sh_with_lease("there 'cat a'"), after);
    }
}

#[test]
fn a_pull_does_not_delete_what_an_undo_could_not_restore_and_a_sync_sends_it_again() {
    let Some(desk) = Desk::local() else { return };
    desk.sh("mkdir node_modules; echo mine > node_modules/tracked; git add -A");
    desk.sh_with_lease("hh lease acquire --name dev; hh sync dev .; there 'rm -r ./*'");
    assert!(desk.sh("hh undo dev").contains("could not restore node_modules"));
    assert_eq!(desk.sh("hh diff dev; hh pull dev > /dev/null 2>&1; cat node_modules/*"), "mine\n");
    assert_eq!(
        desk.sh_with_lease("hh sync dev > /dev/null 2>&1; there 'cat node_modules/*'"),
        "mine\n"
    );
}

#[test]
fn a_recovery_replaces_no_file_with_a_bundle_and_writes_one_only_for_what_it_would_miss() {
    let Some(desk) = Desk::local() else { return };
    let desk = desk.with_lease("");
    desk.sh_with_lease(
        "there 'echo mine | tee workspace.bundle fork.bundle; mkdir node_modules; echo patched > node_modules/x
            git add node_modules; git init -q fork; git -C fork -c user.name=A -c user.email=a@example.com commit -qm Idea --allow-empty'",
    );
    desk.sh("hh recover dev --into ../copy");
    let bundles = "fork-2.bundle\nfork.bundle\nworkspace-2.bundle\nworkspace.bundle\n";
    assert_eq!(desk.sh("cd ../copy; LC_ALL=C ls -d *.bundle"), bundles);
    assert_eq!(desk.sh("cat ../copy/fork.bundle ../copy/workspace.bundle"), "mine\nmine\n");
    let tracked = "git fetch -q ../copy/workspace-2.bundle uncommitted-work; git show FETCH_HEAD:node_modules/x";
    assert_eq!(desk.sh(tracked), "patched\n");
    desk.sh("hh recover dev");
    let listed = desk.sh("git ls-tree --name-only sandbox/dev/uncommitted-work | grep bundle");
    assert_eq!(listed, bundles.replace("workspace-2.bundle\n", ""));
}

#[test]
fn a_recovery_that_must_copy_bundles_the_commits_of_a_repository_that_was_sent() {
    let Some(desk) = Desk::local() else { return };
    let desk = desk.with_lease("");
    desk.sh_with_lease("there 'git commit -qm Kept --allow-empty; mkdir part; mv .git part'");
    desk.sh("hh recover dev");
    assert_eq!(
        desk.sh("git fetch -q dev/part.bundle main; git log -1 --format=%s FETCH_HEAD"),
        "Kept\n"
    );
}
