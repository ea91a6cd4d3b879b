//! `sandbox.toml`: set-up, services, trust, and a sandbox whose settings change.

use end_to_end::{eventually, has_program, root};

use crate::desk::{Desk, on_each_bridge};

impl Desk {
    fn settle_on(&self, text: &str) {
        std::fs::write(self.cli.path("work/sandbox.toml"), text).unwrap();
    }

    fn allowed(&self) -> String {
        self.sh("hh lease network | head -n1")
    }
}

#[test]
fn the_committed_schema_is_the_programs() {
    let committed = std::fs::read_to_string(root().join("sandbox.schema.json")).unwrap();
    let printed = end_to_end::Cli::default().ok(&["schema"]);
    assert!(committed == printed, "sandbox.schema.json is stale: run `cargo xtask generate`");
}

#[test]
fn the_setup_runs_again_only_when_it_or_a_lockfile_changes_or_it_failed() {
    on_each_bridge(|desk| {
        desk.settle_on(
            "setup = 'cat a $FILE | cat >> ~/runs; echo aloud'\n[env]\nFILE = 'deps/x.lock'",
        );
        assert!(desk.refused("there 'echo ran'").contains("setup of sandbox.toml exited 1"));
        for (edit, runs) in [
            ("mkdir deps; echo 1 > deps/x.lock", "one one 1"),
            ("echo two > a; hh lease sleep", "one one 1"),
            ("echo 2 > deps/x.lock", "one one 1 two 2"),
            ("sed -i 's/cat a/cat/' sandbox.toml", "one one 1 two 2 2"),
        ] {
            desk.sh(edit);
            assert_eq!(desk.in_project("quietly 'echo $(cat ~/runs)'").trim(), runs, "{edit}");
        }
    });
}

#[test]
fn a_service_is_waited_for_lets_its_sandbox_sleep_and_starts_again_after_the_wake() {
    on_each_bridge(|desk| {
        if !has_program("python3") {
            return;
        }
        let serve = "echo $$ started; sleep 0.3; exec python3 -m http.server -b 127.0.0.1 8123";
        desk.settle_on(&format!(
            "sleep-after = '2s'\n[services]\nmy-web = {{ run = '{serve}', port = 8123 }}"
        ));
        let fetch = "there 'curl -sS --noproxy \"*\" 127.0.0.1:8123/a'";
        assert!(desk.in_project(&format!("{fetch}; hh logs my-web")).contains("started"));
        eventually("it sleeps", || desk.listed("leases")[0]["state"] == "asleep");
        assert_eq!(desk.in_project(fetch), "one\n");

        desk.settle_on(
            "sleep-after = '2s'\n[services]\nmy-web = { run = 'echo no luck', port = 8123 }",
        );
        let said = desk.refused("there true");
        assert!(said.contains("ended before it opened port 8123"), "{said}");
    });
}

#[test]
fn what_reaches_outside_is_refused_until_it_is_trusted_and_again_when_it_changes() {
    let Some(desk) = Desk::local() else { return };
    desk.sh("mkdir ../shown ../private; echo shown > ../shown/f; ln -s ../shown link; echo {} > c.json; touch .env");
    for text in [
        "mount = '../shown'",
        "secret = 'KEY=example.com'",
        "reach = 5432",
        "publish = 3000",
        "network = 'shared'",
        "isolation = 'none'",
        "allow-host = ['npm', 'example.com']",
        "config = 'c.json'",
        "env-file = '.env'",
        "from = 'mine'",
    ] {
        desk.settle_on(text);
        for command in ["there true", "hh agent claude"] {
            assert!(desk.refused(command).contains("host-harness trust"), "{text}");
        }
    }
    assert!(desk.listed("leases").is_empty());

    desk.settle_on("mount = 'link:/data'");
    assert!(desk.sh("hh trust").ends_with("/shown, at /data\n"));
    assert_eq!(desk.in_project("there 'cat /data/f'"), "shown\n");
    // The agent points the link elsewhere, and the person pulls that.
    desk.in_project("there 'ln -sfn ../private link'; hh pull");
    assert!(desk.refused("there true").contains("/private, at /data"));
    desk.settle_on("");
    assert!(desk.refused("there true").contains("no longer asks to read"));
    desk.in_project("hh trust; there 'test ! -e /data/f'");
}

#[test]
fn a_list_closes_the_network_and_what_a_person_adds_outlasts_a_change_of_it() {
    on_each_bridge(|desk| {
        desk.in_project("there true");
        desk.settle_on("allow-host = 'pypi'\nsetup = 'true'");
        desk.in_project("there true");
        assert_eq!(desk.allowed(), "allowed:   files.pythonhosted.org, pypi.org\n");
        desk.settle_on("allow-host = 'rubygems.org'");
        desk.in_project("hh lease network --allow example.com; there true");
        assert_eq!(desk.allowed(), "allowed:   example.com, rubygems.org\n");
    });
}

#[test]
fn new_settings_move_all_files_to_a_new_sandbox_whose_work_is_still_saved_at_its_end() {
    on_each_bridge(|desk| {
        desk.in_project(
            "there 'echo two > a; git commit -qam Two; echo loose > b; echo kept | tee out ~/tool'",
        );
        for (minutes, leases) in [(5, 2), (6, 3)] {
            desk.settle_on(&format!("sleep-after = '{minutes}m'"));
            let seen = desk.in_project("quietly 'git log -1 --format=%s; cat a b out ~/tool'");
            assert_eq!(seen, "Two\ntwo\nloose\nkept\nkept\n");
            assert_eq!(desk.listed("leases").len(), leases);
        }
        assert_eq!(desk.sh("hh snapshot list --json | grep -c name || :"), "0\n");
        desk.in_project("hh lease destroy; hh fetch; merge; hh pull b");
        assert_eq!(desk.sh("cat a b"), "two\nloose\n");
    });
}

#[test]
fn another_image_is_refused_with_the_way_on() {
    let Some(desk) = Desk::local() else { return };
    desk.in_project("there 'echo only > copy'");
    desk.settle_on("image = 'some/image'");
    assert!(desk.refused("there true").contains("host-harness lease destroy"));
    assert!(desk.sh("hh diff").ends_with("+only\n"));
}

#[test]
fn a_move_to_a_new_sandbox_that_is_killed_leaves_no_copy_and_loses_nothing() {
    let Some(desk) = Desk::local() else { return };
    desk.in_project("there 'echo only > copy'");
    desk.settle_on("sleep-after = '5m'");
    let mut moving = desk.command(&["exec", "-n", "--", "true"]).spawn().unwrap();
    let copies = desk.cli.path("home/.local/state/host-harness/copies");
    while moving.try_wait().unwrap().is_none()
        && copies.read_dir().map_or(true, |mut entries| entries.next().is_none())
    {
        std::thread::yield_now();
    }
    moving.kill().and_then(|()| moving.wait()).unwrap();
    assert_eq!(desk.in_project("quietly 'cat copy'"), "only\n");
    assert_eq!(desk.sh("hh snapshot list --json | grep -c name || :"), "0\n");
    assert_eq!(desk.listed("leases").len(), 2);
}

#[test]
fn with_no_isolation_nothing_of_the_file_is_run() {
    let Some(desk) = Desk::local() else { return };
    let mark = desk.cli.path("ran");
    desk.settle_on(&format!("setup = 'touch {}'", mark.display()));
    let said = desk.refused("hh --isolation none exec -- true");
    assert!(said.contains("would run on this machine") && !mark.exists(), "{said}");
}
