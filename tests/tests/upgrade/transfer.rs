//! The transfer stream of a release, read by each of today's ends. Either end may be the older one.

use std::path::Path;
use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bridge_transfer::{Format, Limits, Mapping};
use end_to_end::raw::{Client, unique};
use end_to_end::{Bridge, Kind, Worker};
use serde_json::json;

use crate::{fixtures, released};

const DESCRIBE: &str = r"
    find . -mindepth 1 ! -type d -printf '%p %y %m %n %s %T@ %l\n' -o -printf '%p %m %T@\n' | LC_ALL=C sort
    uniq -c long; od -An -tx1 src/é; cat again";
const TREE: &str = "\
./again f 750 2 9 1700000000.1234567890 \n\
./empty 700 1700000000.1234567890\n\
./link l 777 1 6 1700000000.1234567890 src/é\n\
./long f 644 1 420000 1700000000.1234567890 \n\
./run.sh f 750 2 9 1700000000.1234567890 \n\
./src 755 1700000000.1234567890\n\
./src/é f 644 1 3 1700000000.1234567890 \n  \
30000 the same line\n 61 00 62\necho run\n";

/// Today's host takes what a sandbox said in a pull, and describes what landed.
fn pulled(mut from_sandbox: &[u8]) -> String {
    let folder = tempfile::tempdir().unwrap();
    let (source, target) = (Path::new("/workspace/tree").into(), folder.path().join("back"));
    let mapping = Mapping { source, target: target.clone(), ..Mapping::default() };
    let (limits, to_sandbox) = (Limits::default(), std::io::sink());
    bridge_transfer::pull(
        &[mapping],
        Format::Older,
        limits,
        &mut from_sandbox,
        to_sandbox,
        &mut |_| {},
    )
    .unwrap();
    let shell = Command::new("sh").args(["-c", DESCRIBE]).current_dir(target).output();
    String::from_utf8(shell.unwrap().stdout).unwrap()
}

#[test]
fn the_host_unpacks_what_a_released_sandbox_sent() {
    assert_eq!(pulled(&fixtures::bytes("transfer/pull.from-sandbox")), TREE);
}

#[test]
fn the_sandbox_answers_a_released_host_as_a_released_sandbox_did() {
    let Some(process) = Bridge::start(Kind::Isolated, &[]) else { return };
    let bridge = Client::of(&process);
    let lease = bridge.acquire(json!({}));
    for name in ["push", "push-unchanged", "pull"] {
        let said = |by| fixtures::bytes(&format!("transfer/{name}.from-{by}"));
        let stdin = BASE64_STANDARD.encode(said("host"));
        let start = json!({ "tool": "transfer", "stdin": stdin, "timeoutMs": 600_000 });
        let ran = bridge.on(&lease, &format!("PUT /commands/{}", unique()), start).ran();
        assert_eq!(ran.exit.exit_code, Some(0), "{name}: {}", ran.stderr);
        assert_eq!(bridge.sh(&lease, &format!("cd /workspace/tree; {DESCRIBE}")), TREE);
        if name == "pull" {
            // Another version of the compressor may pack the same entries differently.
            assert_eq!(ran.stdout[..8], said("sandbox")[..8]);
            assert_eq!(pulled(&ran.stdout), TREE);
        } else {
            assert_eq!(ran.stdout, said("sandbox"), "{name}");
        }
    }
}

#[test]
fn the_worker_moves_files_both_ways_with_a_released_runner() {
    let Some(bridge) = released::start(Kind::Isolated, &[]) else { return };
    let worker = &mut Worker::start(bridge.config(json!({})));
    let (lease, folder) = (worker.acquire(), tempfile::tempdir().unwrap());
    let (sent, back, there) = (folder.path().join("sent"), folder.path().join("back"), "/tmp/file");
    let bytes = b"large enough to be asked about ".repeat(40_000);
    std::fs::write(&sent, &bytes).unwrap();
    for (method, file) in [
        ("environmentSyncIn", json!({ "sourcePath": sent, "targetPath": there, "kind": "file" })),
        ("environmentSyncOut", json!({ "sourcePath": there, "targetPath": back, "kind": "file" })),
    ] {
        let operations = json!([{ "operationId": "one", "files": [file] }]);
        let done = worker.call(method, json!({ "lease": lease, "operations": operations }));
        assert_eq!(done["operations"][0]["bytesTransferred"], bytes.len(), "{done}");
    }
    assert!(std::fs::read(back).unwrap() == bytes);
}
