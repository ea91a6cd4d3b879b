//! A copy of a running sandbox is of one instant, and the sandbox runs on as it was.

use end_to_end::{DEBIAN_IMAGE, has_program};
use serde_json::json;

use crate::client::{unique, wait_for};
use crate::rig::{Backend, Rig, generation, on_each};

/// Runs `test` under bubblewrap, with no isolation, and in a container that has Python.
fn with_each_isolation(test: impl Fn(&mut Rig)) {
    let cases = [
        (Backend::Bubblewrap, ["--isolation", "bubblewrap"]),
        (Backend::Bubblewrap, ["--isolation", "none"]),
        (Backend::Docker, ["--default-image", DEBIAN_IMAGE]),
    ];
    for (backend, flags) in cases {
        let Some(mut rig) = Rig::new(backend).filter(|_| has_program("python3")) else { continue };
        println!("with {flags:?}");
        rig.flags = flags.map(String::from).into();
        rig.start(&[]);
        test(&mut rig);
    }
}

/// Rewrites rows all over a database, from a second thread, and never waits for the disk.
const WRITER: &str = r#"
import sqlite3, threading
def write():
    db = sqlite3.connect("db", isolation_level=None)
    db.executescript("""pragma synchronous = off; create table t(a); create index i on t(a);
        with recursive n(i) as (select 1 union all select i + 1 from n limit 20000)
        insert into t select randomblob(200) from n""")
    print("ready", flush=True)
    while True:
        db.execute("update t set a = randomblob(200) where rowid % 200 = abs(random()) % 200")
threading.Thread(target=write).start()
"#;

const CHECK: &str = r#"cd; /usr/bin/python3 -c 'import sqlite3
print(sqlite3.connect("db").execute("pragma integrity_check").fetchone()[0])'"#;

#[test]
fn a_database_that_is_being_written_is_whole_in_every_fork() {
    with_each_isolation(|rig| {
        let source = rig.lease("a", json!({}));
        let more = json!({ "detached": true, "env": { "WRITER": WRITER } });
        source.start("writer", "cd; /usr/bin/python3 -c \"$WRITER\"", more).until("ready");
        for id in ["b", "c", "d", "e"] {
            assert_eq!(rig.fork("a", id).sh(CHECK), "ok\n");
            rig.destroy(id);
        }
        source.sh("cd; was=$(cksum db); while [ \"$(cksum db)\" = \"$was\" ]; do sleep 0.1; done");
        rig.destroy("a");
    });
}

#[test]
fn a_shell_sees_no_job_stop_and_a_process_that_was_stopped_stays_so() {
    with_each_isolation(|rig| {
        let source = rig.lease("a", json!({}));
        let stopped = source.sh("setsid sleep 600 > /dev/null & kill -STOP $!; printf $!");
        let state = format!("grep -q '^State:.T' /proc/{stopped}/status");
        source.sh(&format!("until {state}; do sleep 0.1; done"));
        let shell = "cd; mkfifo go; bash -mc 'sh -c \"echo ready; cat go\"; echo status $?'";
        let terminal = json!({ "detached": true, "terminal": { "columns": 80, "rows": 24 } });
        source.start("shell", shell, terminal).until("ready");
        rig.fork("a", "b");
        source.sh(&format!("{state} && echo > ~/go"));
        let said = source.attach("shell", 0).text();
        assert!(said.contains("status 0"), "{said}");
        ["a", "b"].into_iter().for_each(|id| rig.destroy(id));
    });
}

#[test]
fn a_bridge_that_is_killed_during_a_copy_leaves_nothing_paused() {
    on_each(|mut rig| {
        rig.start(&[]);
        let source = rig.lease("a", json!({}));
        source.sh("cd; seq 5000 | xargs touch");
        let daemon = source.leave_a_daemon();
        let is_paused = |rig: &Rig| match rig.backend {
            Backend::Bubblewrap => crate::rig::is_stopped(&daemon),
            Backend::Docker => rig.listed("ps", "a", "{{.State}}") == ["paused"],
        };
        // A copy may be over between two looks, so each look asks for another.
        let mut requests = Vec::new();
        wait_for("the pause", || {
            let name = format!("copy-{}", unique());
            let lease = json!({ "id": "a", "generation": generation("a") });
            let body = json!({ "lease": lease, "key": generation(&name) }).to_string();
            let mut request = rig.client().open(&format!("PUT /snapshots/{name}"), body.len());
            std::io::Write::write_all(&mut request, body.as_bytes()).unwrap();
            requests.push(request);
            is_paused(&rig).then_some(())
        });
        rig.kill();
        wait_for("the sandbox to go on", || (!is_paused(&rig)).then_some(()));
        assert!(crate::client::is_sleeping(&daemon));
    });
}
