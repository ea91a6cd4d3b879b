//! The sleepers, snapshots, usage book and sync record of 07f904c, on both bridges.

use std::fs;
use std::process::Command;

use end_to_end::raw::{HOUR, each, number, pick, text};
use end_to_end::{Kind, Worker};
use serde_json::json;

use crate::fixtures;
use crate::upgraded::{SECRET, Upgraded};

/// All that an upgrade must leave as it was in the listing of a lease that does not run.
const LASTING: &str = "id generation name owner remoteCwd reusable keepAlive state spec \
                       createdAt expiresAt deadline endReason previews spending/total spending/budget";

fn every_record_opens_whole(Upgraded { bridge, fixture, .. }: &Upgraded) {
    let mut then = json!(fixture.listing());
    for lease in then.as_array_mut().unwrap() {
        lease["spending"]["total"]["historyKibSeconds"] = 0.into();
        // A sleeper wakes with a network of its own.
        if lease["state"] == "asleep" && lease["spec"]["network"] == "shared" {
            lease["spec"]["network"] = "private".into();
        }
    }
    let today = bridge.get("/leases?ended=true").ok()["leases"].take();
    assert_eq!(each(&today, "id"), each(&then, "id"));
    let pairs = then.as_array().unwrap().iter().zip(today.as_array().unwrap());
    for (then, listed) in pairs.filter(|(then, _)| then["id"] != "running") {
        assert_eq!(pick(listed, LASTING), pick(then, LASTING));
        assert_eq!(pick(&bridge.show(then), LASTING), pick(then, LASTING));
    }

    let mut then = fixture.json("said.json")["snapshots"]["snapshots"].take();
    let mut today = bridge.get("/snapshots").ok()["snapshots"].take();
    for (then, today) in then.as_array_mut().unwrap().iter_mut().zip(today.as_array_mut().unwrap())
    {
        // The release counted this from the last use, which came a moment after the save.
        let [was, is] = [then, today].map(|it| it["expiresAt"].take().as_u64().unwrap_or(0));
        assert!(was.abs_diff(is) < 1_000, "{was} {is}");
    }
    assert_eq!(today, then);
}

fn the_usage_is_reported(Upgraded { bridge, person, fixture, .. }: &Upgraded) {
    let then = fixture.json("said.json")["usage"]["rows"].take();
    let report = person.ok(&["usage", "--by", "agent"]);
    // The sandbox of `tester` was still running, so its figures have grown.
    for row in then.as_array().unwrap().iter().filter(|row| row["name"].is_string()) {
        let agent = text(&row["name"]);
        assert!(report.contains(agent), "{report}");
        let today = bridge.used_by(agent);
        match agent {
            "tester" => assert!(number(&today["runningMs"]) >= number(&row["totals"]["runningMs"])),
            _ => {
                let mut totals = row["totals"].clone();
                totals["historyKibSeconds"] = 0.into();
                assert_eq!(today, totals, "{agent}");
            }
        }
    }
}

fn the_sleeper_wakes_whole(Upgraded { bridge, person, fixture, .. }: &Upgraded) {
    let sleeper = fixture.listed("dev");
    assert!(bridge.is_asleep(&sleeper));
    let files = "grep . both ours report theirs; test ! -e gone; readlink door; \
                 cat ~/tool; stat -c %a ~/tool";
    assert_eq!(
        person.sh("dev", files),
        "both:sandbox\nours:sent\nreport:second\ntheirs:sandbox\n/etc/passwd\ninstalled\n750\n"
    );
    assert_eq!(person.sh("dev", "echo $COLOUR"), "green\n");

    let placeholder = person.sh("dev", "echo $KEY");
    assert!(placeholder == person.sh("dev", "cat ~/placeholder") && !placeholder.contains(SECRET));
    let who = |host: &str| {
        person.sh("dev", &format!(r#"curl -sS -H "Authorization: Bearer $KEY" https://{host}/who"#))
    };
    assert_eq!(who("api.example"), "known\n");
    assert_eq!(who("open.example"), "stranger\n");
    assert!(who("other.example").starts_with("Blocked"));

    let shown = bridge.show(&sleeper);
    assert_eq!(shown["generation"], sleeper["generation"]);
    assert_eq!(shown["spending"]["total"]["boots"], 2);
    // Exposing the port again gives its token again.
    let url = fixture.json("said.json")["preview"].take();
    let (label, _) = text(&url).split_once('.').unwrap();
    let token = "0".repeat(32);
    let expose = json!({
        "port": 8000, "token": token, "url": format!("http://8000-{token}.localhost"), "ttlMs": HOUR,
    });
    assert_eq!(
        bridge.on(&sleeper, "POST /previews", expose).ok()["url"],
        format!("{label}.localhost")
    );
}

fn a_pull_merges_against_the_record(Upgraded { person, .. }: &Upgraded) {
    // This comes first, since a pull would note the link again.
    let refused = person.run_in("", &["cp", "project/door", "dev:"]);
    assert!(refused.stderr.contains("came from a sandbox"), "{refused:?}");

    let patch = person.ok(&["diff", "dev"]);
    assert!(patch.contains("+++ b/theirs\n@@ -1 +1 @@\n-sent\n+sandbox\n"), "{patch}");

    let pulled = person.run_in("project", &["run", "--lease", "dev", "--pull", ".", "--", "true"]);
    assert!(pulled.code == Some(125) && pulled.stderr.contains("clash: both"), "{pulled:?}");
    let mut grep = Command::new("sh");
    grep.args(["-c", "grep -r . | LC_ALL=C sort"]).current_dir(person.path("project"));
    assert_eq!(
        String::from_utf8(grep.output().unwrap().stdout).unwrap(),
        "both.sandbox:sandbox\nboth:mine\nours:mine\nreport:second\ntheirs:sandbox\n"
    );
}

fn the_snapshots_start_leases(Upgraded { person, fixture, .. }: &Upgraded) {
    let from_tools = ["run", "--from", "tools", "--", "sh", "-c", "cat ~/tool gone"];
    assert_eq!(person.ok(&from_tools), "installed\nsent\n");
    // The script writes another number each time that it runs.
    let said = fixture.json("said.json");
    let read =
        |option, value| person.ok(&["run", option, value, "--", "sh", "-c", "cat ~/prepared"]);
    assert_eq!(read("--from", text(&said["snapshots"]["snapshots"][0]["name"])), said["prepared"]);
    // A result's name now depends on the system under it, so the script runs once more.
    let again = read("--setup", "setup.sh");
    assert_ne!(again, said["prepared"]);
    assert_eq!(read("--setup", "setup.sh"), again);
}

fn the_host_resumes_its_sleeper(Upgraded { process, fixture, .. }: &Upgraded) {
    let stored = fixtures::json(&fixture.name("metadata.json"));
    let mut worker =
        Worker::start(process.config(json!({ "reuseLease": true, "whenIdle": "sleep" })));
    let resumed = worker.call("environmentResumeLease", Worker::naming(&stored));
    assert_eq!(resumed["providerLeaseId"], stored["providerLeaseId"]);
    for lease in [&stored, &resumed] {
        let read = worker.call("environmentExecute", Worker::script(lease, "cat note"));
        assert_eq!(read["stdout"], "kept\n");
    }
}

fn all_is_as_it_was_left(upgraded: &Upgraded) {
    every_record_opens_whole(upgraded);
    the_usage_is_reported(upgraded);
    the_sleeper_wakes_whole(upgraded);
    a_pull_merges_against_the_record(upgraded);
    the_snapshots_start_leases(upgraded);
    the_host_resumes_its_sleeper(upgraded);
}

#[test]
fn the_local_bridge_carries_on_with_all_that_was_stored() {
    let Some(upgraded) = Upgraded::start(Kind::Isolated) else { return };
    let folder = upgraded.process.folder();
    let released = tempfile::tempdir().unwrap();
    upgraded.fixture.restore_state(released.path());

    all_is_as_it_was_left(&upgraded);
    let key = |folder: &std::path::Path| fs::read(folder.join("egress-authority-v1.key")).unwrap();
    assert_eq!(key(folder), key(released.path()));
    assert!(!folder.join("set-aside").exists());
}

#[test]
fn the_template_carries_on_with_all_that_was_stored() {
    let Some(upgraded) = Upgraded::start(Kind::Workerd) else { return };
    all_is_as_it_was_left(&upgraded);
}

#[test]
fn a_result_that_the_release_pulled_is_still_known_as_one() {
    let Some(Upgraded { person, process: _process, .. }) = Upgraded::start(Kind::Isolated) else {
        return;
    };
    let script = "echo other > report";
    let pulled = person.run_in("project", &["run", "--pull", "report", "--", "sh", "-c", script]);
    assert_eq!(pulled.code, Some(0), "{pulled:?}");
    assert_eq!(fs::read_to_string(person.path("project/report")).unwrap(), "other\n");
}
