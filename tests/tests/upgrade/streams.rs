//! The transfers of 07f904c, replayed. A sleeper on Cloudflare wakes with the runner that it slept
//! with, so today's host must say what that runner was told, and understand what it answered.

use std::cell::RefCell;
use std::path::Path;
use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bridge_transfer::{
    Conversation, Error, Mapping, Sandbox, Selection, Workspace, copy_in, copy_out,
};
use end_to_end::raw::{Client, unique};
use end_to_end::{Bridge, Kind};
use serde_json::json;

use crate::fixtures;

/// Makes the tree that the release sent.
const MAKE: &str = r"
    mkdir -p tree/src tree/empty && cd tree
    printf 'a\0b' > src/é; echo 'echo run' > run.sh; ln run.sh again; ln -s src/é link
    yes 'the same line' | head -n 90000 > long; truncate -s 1M holes; echo end >> holes
    chmod 644 src/é long holes; chmod 750 run.sh; chmod 700 empty; chmod 755 . src
    find . -exec touch -h -d @1700000000.123456789 {} +";
const EDIT: &str = "echo more >> tree/long; touch -d @1700000001 tree/long";
const DESCRIBE: &str = r"
    find . -mindepth 1 -printf '%p %y %m %l\n' -type f -exec cksum {} \; | LC_ALL=C sort";
const TIMES_AND_LINKS: &str =
    r"find . -mindepth 1 -printf '%p %T@\n' -type f -printf '%p %n\n' | LC_ALL=C sort";

#[track_caller]
fn sh(folder: &Path, script: &str) -> String {
    let output = Command::new("sh").args(["-ec", script]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn said(name: &str, by: &str) -> Vec<u8> {
    fixtures::bytes(&format!("07f904c/transfer/{name}.from-{by}"))
}

fn map(source: impl AsRef<Path>, target: impl AsRef<Path>) -> Mapping {
    Mapping { source: source.as_ref().into(), target: target.as_ref().into(), ..Mapping::default() }
}

/// A sandbox that gives a recorded answer, whatever it hears.
struct Replay {
    answer: Vec<u8>,
    heard: RefCell<Vec<u8>>,
}

impl Sandbox for Replay {
    fn converse(&self, conversation: &mut Conversation) -> Result<(), Error> {
        conversation(&mut &self.answer[..], &mut *self.heard.borrow_mut())
    }
}

impl Replay {
    fn new(answer: Vec<u8>) -> Self {
        Self { answer, heard: RefCell::default() }
    }
}

/// Has `transfer` talk to a recording, in the very bytes of the release.
#[track_caller]
fn replay<T>(name: &str, transfer: impl FnOnce(&Replay) -> Result<T, Error>) {
    let sandbox = Replay::new(said(name, "sandbox"));
    transfer(&sandbox).unwrap();
    assert!(sandbox.heard.into_inner() == said(name, "host"), "{name} is not said as it was");
}

#[test]
fn the_host_copies_to_and_from_a_released_runner() {
    let folder = tempfile::tempdir().unwrap();
    let home = folder.path();
    sh(home, MAKE);
    let inward = map(home.join("tree/."), "tree");
    replay("push", |sandbox| copy_in(sandbox, &inward, home));
    replay("push-unchanged", |sandbox| copy_in(sandbox, &inward, home));

    replay("pull", |sandbox| copy_out(sandbox, &map("tree", home.join("back")), home));
    for script in [DESCRIBE, TIMES_AND_LINKS] {
        assert_eq!(sh(&home.join("back"), script), sh(&home.join("tree"), script));
    }

    sh(home, EDIT);
    replay("push-parts", |sandbox| copy_in(sandbox, &inward, home));
}

#[test]
fn the_host_syncs_to_a_released_runner_and_merges_its_changes() {
    let folder = tempfile::tempdir().unwrap();
    let home = folder.path();
    let tree = home.join("tree");
    let place = home.join("record");
    let nobody = Replay::new(Vec::new());
    let workspace = Workspace {
        sandbox: &nobody,
        root: Path::new("."),
        state: home,
        place: &place,
        keeps_contents: true,
    };
    sh(home, MAKE);
    replay("sync", |sandbox| Workspace { sandbox, ..workspace }.sync(&tree, &mut drop));
    sh(home, EDIT);
    replay("sync-parts", |sandbox| Workspace { sandbox, ..workspace }.sync(&tree, &mut drop));

    // The host's part of this one has a random salt.
    let sandbox = &Replay::new(said("merge", "sandbox"));
    Workspace { sandbox, ..workspace }.pull(&tree, &Selection::new(&["."]).unwrap()).unwrap();
    let merged = sh(&tree, "test ! -e again; wc -l < long; tail -n 2 long; cat src/new");
    assert_eq!(merged, "90002\nmore\ntheirs\nnew\n");
}

#[test]
fn the_runner_answers_as_the_released_one_did() {
    let Some(process) = Bridge::start(Kind::Isolated, &[]) else { return };
    let bridge = Client::of(&process);
    let folder = tempfile::tempdir().unwrap();
    sh(folder.path(), MAKE);
    let sent = sh(&folder.path().join("tree"), DESCRIBE);
    for (names, landed_in) in [(&["push", "push-unchanged", "pull"][..], "tree"), (&["sync"], ".")]
    {
        let lease = bridge.acquire(json!({}));
        for name in names {
            let start = json!({
                "tool": "transfer", "stdin": BASE64_STANDARD.encode(said(name, "host")),
                "cwd": lease["remoteCwd"], "timeoutMs": 600_000,
            });
            let ran = bridge.on(&lease, &format!("PUT /commands/{}", unique()), start).ran();
            assert!(ran.stdout == said(name, "sandbox"), "{name}: {}", ran.stderr);
        }
        assert_eq!(bridge.sh(&lease, &format!("cd {landed_in}; {DESCRIBE}")), sent);
    }
}

#[test]
fn a_runner_of_236a8cc_is_refused_with_the_way_to_its_files() {
    let folder = tempfile::tempdir().unwrap();
    let sandbox = Replay::new(fixtures::bytes("236a8cc/transfer/pull.from-sandbox"));
    let target = folder.path().join("back");
    let error = copy_out(&sandbox, &map("tree", &target), folder.path()).unwrap_err();
    assert!(error.message().contains("version 1") && error.hint().contains("tar -c"), "{error}");
    assert!(!target.exists());
}
