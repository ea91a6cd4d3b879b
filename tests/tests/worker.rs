//! The worker's JSON-RPC, as the host uses it and as it must survive being misused.

#[path = "worker/hosts_runner.rs"]
mod hosts_runner;
#[path = "worker/later_hosts.rs"]
mod later_hosts;
#[path = "worker/library.rs"]
mod library;
#[path = "worker/settings.rs"]
mod settings;
#[path = "worker/this_machine.rs"]
mod this_machine;

use std::os::unix::fs::PermissionsExt;

use end_to_end::{Bridge, TOKEN, Worker, eventually, overlay};
use serde_json::{Value, json};

fn start(changes: Value) -> (Bridge, Worker) {
    let bridge = Bridge::plain();
    let worker = Worker::start(bridge.config(changes));
    (bridge, worker)
}

#[test]
fn a_run_goes_from_initialize_to_a_receipt_and_shutdown() {
    let (bridge, mut worker) = start(json!({}));
    let methods = worker.call("initialize", json!({}))["supportedMethods"].take();
    assert_eq!(
        methods
            .as_array()
            .unwrap()
            .iter()
            .filter(|method| method.as_str().unwrap().starts_with("environment"))
            .count(),
        18
    );
    assert_eq!(worker.call("health", json!({})), json!({ "status": "ok" }));
    let saved = worker.call("environmentValidateConfig", json!({}))["normalizedConfig"].take();
    assert_eq!(saved["bridgeAuthToken"], TOKEN);
    assert_eq!(worker.call("environmentProbe", json!({}))["ok"], true);

    let lease = worker.call(
        "environmentAcquireLease",
        json!({ "runId": "run", "requestedExpiresAt": "2100-01-01T01:00:00+01:00" }),
    );
    assert_eq!(lease["expiresAt"], "2100-01-01T00:00:00.000Z");
    let metadata = &lease["metadata"];
    assert!(
        metadata.as_object().unwrap().keys().all(|key| saved.get(key).is_none())
            && !metadata.to_string().contains(TOKEN)
    );
    worker.config = overlay(saved, metadata.clone());
    let realized = worker.call(
        "environmentRealizeWorkspace",
        json!({ "lease": lease, "workspace": { "localPath": "/elsewhere" } }),
    );
    assert_eq!(realized["cwd"], metadata["remoteCwd"]);
    let result = worker.call("environmentExecute", json!({ "lease": lease, "command": "cat", "stdin": "a\0b", "args": null, "env": null, "timeoutMs": 0 }));
    assert_eq!(
        (&result["exitCode"], &result["signal"], &result["stdout"]),
        (&json!(0), &Value::Null, &json!("a\0b"))
    );

    let receipt = json!({ "providerLeaseId": lease["providerLeaseId"], "state": "destroyed" });
    for method in ["environmentReleaseLease", "environmentReleaseLease", "environmentDestroyLease"]
    {
        assert_eq!(worker.call(method, Worker::naming(&lease)), receipt);
    }
    assert_eq!(
        worker.call("environmentReleaseLease", json!({ "providerLeaseId": null })),
        Value::Null
    );
    assert_eq!(
        worker.call("environmentResumeLease", Worker::naming(&lease)),
        json!({ "providerLeaseId": null, "metadata": { "expired": true } })
    );
    let lost = worker.call("environmentExecute", Worker::script(&lease, "true"));
    assert!(lost["exitCode"] == 1 && lost["stderr"].as_str().unwrap().starts_with("lease lost"));
    assert_eq!(worker.call("shutdown", json!({})), Value::Null);
    assert!(worker.process.wait().unwrap().success() && bridge.leases().is_empty());
}

#[test]
fn a_reusable_lease_is_stopped_at_each_release_but_a_login_gets_none() {
    let (_bridge, mut worker) = start(json!({ "reuseLease": true, "keepAlive": true }));
    let lease = worker.acquire();
    assert_eq!(lease["providerLeaseId"], "pc-env-environment");
    assert_eq!(worker.call("environmentReleaseLease", Worker::naming(&lease))["state"], "stopped");
    let resumed = worker.call("environmentResumeLease", Worker::naming(&lease));
    assert_eq!(resumed["metadata"]["resumedLease"], true);
    let cancel = overlay(Worker::naming(&resumed), json!({ "cancelActiveWork": true }));
    assert_eq!(worker.call("environmentReleaseLease", cancel)["state"], "stopped");
    assert_eq!(release_of_a_login(&mut worker), "destroyed");
}

fn release_of_a_login(worker: &mut Worker) -> Value {
    // No agent is installed for this adapter.
    let login = json!({ "runId": "login", "adapterType": "grok_local" });
    let lease = worker.call("environmentAcquireLease", login);
    worker.call("environmentReleaseLease", Worker::naming(&lease))["state"].take()
}

#[test]
fn line_separators_are_escaped_and_half_pairs_are_replaced() {
    let (_bridge, mut worker) = start(json!({}));
    let lease = worker.acquire();
    let params = json!({
        "config": worker.config, "lease": lease, "issueId": "HALF", "command": "sh",
        "args": ["-c", "cat; printf %s \"$A$0\"", "HALF"],
        "env": { "A": "HALF" }, "stdin": "\u{2028}😀HALF\u{2029}",
    });
    let request = json!({ "id": 900, "method": "environmentExecute", "params": params, "paperclipInvocation": { "id": "invocation-900", "scope": "HALF" } });
    worker.write(format!("{request}\n").replace("HALF", r"\ud83d").as_bytes());
    let expected = "\u{2028}😀\u{fffd}\u{2029}\u{fffd}\u{fffd}";
    assert_eq!(worker.reply(900)["result"]["stdout"], expected);
    assert_eq!(worker.streamed(900, "stdout"), expected);
    let config = json!({ "config": { "sessionId": "a", "b\u{2028}": 1, "bridgeBaseUrl": "https://a.example", "bridgeAuthToken": "a" } });
    assert_eq!(
        worker.call("environmentValidateConfig", config)["normalizedConfig"]["b\u{2028}"],
        1
    );
}

#[test]
fn warnings_are_sent_to_be_stored_up_to_a_limit_and_their_answers_are_ignored() {
    let (_bridge, mut worker) = start(json!({}));
    let unreadable =
        json!({ "providerLeaseId": "pc-1", "leaseMetadata": { "bridgeLease": "y".repeat(9000) } });
    let mut stored = 0;
    let last = loop {
        worker.error("environmentReleaseLease", unreadable.clone());
        let log = worker.take(|message| message["method"] == "log");
        let message = log["params"]["message"].as_str().unwrap().to_owned();
        assert!(log["id"].is_string() && log["params"]["level"] == "warn", "{log}");
        assert!(message.chars().count() <= 2000);
        let answer = if stored % 2 == 0 { "result" } else { "error" };
        worker.write(format!("{}\n", json!({ "id": log["id"], answer: null })).as_bytes());
        if !message.contains("was not ended") {
            break message;
        }
        stored += 1;
    };
    assert!(stored >= 60 && last.starts_with("too many warnings"), "{stored}: {last}");
    assert_eq!(worker.take(|message| message["method"] == "log").get("id"), None);
    worker.call("health", json!({}));
    assert_eq!(worker.seen, [Value::Null; 0]);
}

#[test]
fn a_signal_or_a_timeout_gives_no_exit_code() {
    let (_bridge, mut worker) = start(json!({}));
    let lease = worker.acquire();
    let killed = worker.call("environmentExecute", Worker::script(&lease, "kill -KILL $$"));
    assert_eq!(
        (&killed["exitCode"], &killed["signal"], &killed["timedOut"]),
        (&Value::Null, &json!("SIGKILL"), &json!(false))
    );
    let late = worker.call(
        "environmentExecute",
        overlay(
            Worker::script(&lease, "trap 'exit 0' TERM; sleep 600"),
            json!({ "timeoutMs": 300 }),
        ),
    );
    assert_eq!((&late["exitCode"], &late["timedOut"]), (&Value::Null, &json!(true)));
}

#[test]
fn output_is_live_and_calls_overlap_but_control_traffic_is_not_logged() {
    let (_bridge, mut worker) = start(json!({}));
    let lease = worker.acquire();
    let waiting = worker.send("environmentExecute", Worker::script(&lease, r"printf 'working\360\237' >&2; until [ -e go ]; do sleep 0.05; done; printf '\230\200' >&2"));
    let first = worker.take(|message| message["method"] == "execute.log");
    assert_eq!(
        (&first["params"], &first["paperclipInvocationId"]),
        (
            &json!({ "stream": "stderr", "chunk": "working" }),
            &json!(format!("invocation-{waiting}"))
        )
    );
    for name in ["EVERMORE_SANDBOX_EXEC_CHANNEL", "PAPERCLIP_SANDBOX_EXEC_CHANNEL"] {
        let id = worker.send(
            "environmentExecute",
            overlay(
                Worker::script(&lease, &format!("echo ${{{name}-stripped}}; touch go")),
                json!({ "env": { name: "bridge" } }),
            ),
        );
        assert_eq!(worker.reply(id)["result"]["stdout"], "stripped\n");
        assert_eq!(worker.streamed(id, "stdout"), "");
    }
    assert_eq!(worker.reply(waiting)["result"]["stderr"], "working😀");
    assert_eq!(worker.streamed(waiting, "stderr"), "😀");
}

#[test]
fn the_invocation_is_echoed_under_the_name_that_the_host_used() {
    let (_bridge, mut worker) = start(json!({}));
    let params =
        overlay(Worker::script(&worker.acquire(), "echo hi"), json!({ "config": worker.config }));
    let request = json!({ "jsonrpc": "2.0", "id": "x", "method": "environmentExecute", "params": params, "evermoreInvocation": { "id": "mine" } });
    worker.write(format!("{request}\r\n").as_bytes());
    assert_eq!(
        worker.take(|message| message["method"] == "execute.log")["evermoreInvocationId"],
        "mine"
    );
}

#[test]
fn long_output_is_whole_up_to_the_cap_and_marked_beyond_it() {
    let (_bridge, mut worker) = start(json!({}));
    let lease = worker.acquire();
    for (script, truncated) in [("seq 1 3000000", false), ("head -c 30000000 /dev/zero", true)] {
        let id = worker.send("environmentExecute", Worker::script(&lease, script));
        let result = worker.reply(id)["result"].take();
        let stdout = result["stdout"].as_str().unwrap();
        assert_eq!(
            (&result["exitCode"], &result["metadata"]["truncated"]),
            (&json!(0), &json!(truncated))
        );
        assert!(stdout.ends_with(if truncated {
            "\0\n[output truncated: the command wrote 30000000 bytes]\n"
        } else {
            "\n3000000\n"
        }));
        assert!(worker.streamed(id, "stdout") == stdout && result.to_string().len() < 33 << 20);
        assert!(
            worker
                .seen
                .drain(..)
                .all(|log| log["params"]["chunk"].as_str().unwrap().len() <= 1_000_000)
        );
    }
}

#[test]
fn bad_input_gets_its_error_and_the_next_call_works() {
    let (_bridge, mut worker) = start(json!({}));
    let nested = "[".repeat(100_000);
    let request = |params: &str| {
        format!(
            r#"{{"jsonrpc":"2.0","id":900,"method":"environmentValidateConfig","params":{params}}}"#
        )
        .into_bytes()
    };
    let lines: [(Vec<u8>, Value, i32, &str); 9] = [
        (b"not json".into(), Value::Null, -32700, "not valid JSON"),
        (b"{\"id\":900,\"method\":\"\xff\"}".into(), json!(900), -32700, "not UTF-8"),
        (nested.clone().into(), Value::Null, -32700, "recursion limit"),
        (
            request(&format!(r#"{{"config":{nested}{}}}"#, "]".repeat(100_000))),
            json!(900),
            -32602,
            "recursion limit",
        ),
        (request(&format!(r#""{}""#, "x".repeat(65 << 20))), json!(900), -32600, "64 MiB"),
        (request(&format!("\"{TOKEN}\"")), json!(900), -32602, "must be an object"),
        (request("{}"), json!(900), -32602, "config"),
        (b"[1, 2]".into(), Value::Null, -32600, "one JSON object"),
        (br#"{"id":900,"method":"frobnicate"}"#.into(), json!(900), -32601, "frobnicate"),
    ];
    for (line, id, code, cause) in lines {
        worker.write(&[&line[..], b"\n\n{\"method\":\"a notification\"}\n"].concat());
        let reply = worker.take(|_| true);
        let message = reply["error"]["message"].as_str().unwrap();
        assert!(
            reply["id"] == id
                && reply["error"]["code"] == code
                && message.contains(cause)
                && !message.contains(TOKEN),
            "{reply}"
        );
        assert_eq!(worker.call("health", json!({}))["status"], "ok");
    }

    let lease = worker.acquire();
    let calls = [
        (
            "environmentExecute",
            Worker::script(
                &overlay(lease.clone(), json!({ "providerLeaseId": "../other" })),
                "true",
            ),
            "not a lease id",
        ),
        (
            "environmentExecute",
            overlay(Worker::script(&lease, "true"), json!({ "env": { "A B": "" } })),
            "A B",
        ),
        ("environmentExecute", Worker::script(&lease, "a\0b"), "NUL"),
        ("environmentExecute", json!({ "lease": lease, "command": "" }), "empty"),
        (
            "environmentExecute",
            overlay(
                Worker::script(&lease, "true"),
                json!({ "config": { "bridgeAuthToken": TOKEN } }),
            ),
            "bridgeBaseUrl",
        ),
        (
            "environmentAcquireLease",
            json!({ "runId": "run", "requestedExpiresAt": "tomorrow" }),
            "requestedExpiresAt",
        ),
        (
            "environmentAcquireLease",
            json!({ "runId": "run", "requestedCwd": "/a/../b" }),
            "absolute path",
        ),
    ];
    for (method, params, cause) in calls {
        let error = worker.error(method, params).to_string();
        assert!(error.contains(cause) && !error.contains(TOKEN), "{error}");
    }
    assert_eq!(worker.call("environmentExecute", Worker::script(&lease, "true"))["exitCode"], 0);
}

#[test]
fn sync_keeps_modes_runs_post_upload_commands_and_refuses_dot_dot() {
    let (_bridge, mut worker) = start(json!({}));
    let lease = worker.acquire();
    let here = tempfile::tempdir().unwrap();
    let remote = lease["metadata"]["remoteCwd"].as_str().unwrap();
    std::fs::write(here.path().join("key"), "secret").unwrap();
    let operations = |file: Value, commands: Value| json!({ "lease": lease, "operations": [{ "operationId": "op", "files": [file], "postUploadCommands": commands }] });

    let file = json!({ "sourcePath": here.path().join("key"), "targetPath": format!("{remote}/deep/key"), "kind": "file", "mode": 0o600 });
    let sent = worker.call(
        "environmentSyncIn",
        operations(
            file.clone(),
            json!([{ "command": "cp -p key copy", "cwd": format!("{remote}/deep") }]),
        ),
    );
    assert_eq!(
        sent,
        json!({ "operations": [{ "operationId": "op", "filesTransferred": 1, "bytesTransferred": 6 }] })
    );
    let folder = json!({ "sourcePath": format!("{remote}/deep"), "targetPath": here.path().join("back"), "kind": "directory", "exclude": ["key"] });
    worker.call("environmentSyncOut", operations(folder.clone(), Value::Null));
    assert_eq!(
        here.path().join("back/copy").metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );
    assert!(!here.path().join("back/key").exists());

    assert_eq!(
        worker.error(
            "environmentSyncOut",
            operations(
                overlay(folder, json!({ "targetPath": here.path().join("../x") })),
                Value::Null
            )
        )["code"],
        -32602
    );
    assert!(
        worker
            .error(
                "environmentSyncIn",
                operations(file, json!([{ "command": "true", "cwd": "../x" }]))
            )
            .to_string()
            .contains("../x")
    );
}

#[test]
fn a_post_upload_command_that_fails_gives_the_end_of_its_output_in_order() {
    let (_bridge, mut worker) = start(json!({}));
    let lease = worker.acquire();
    let script = "seq 100000; for n in $(seq 20); do echo out $n; echo error $n >&2; done; exit 3";
    let operation =
        json!({ "operationId": "op", "files": [], "postUploadCommands": [{ "command": script }] });
    let error =
        worker.error("environmentSyncIn", json!({ "lease": lease, "operations": [operation] }));
    let written: String = (1..=20).map(|n| format!(" out {n} error {n}")).collect();
    assert!(error["message"].as_str().unwrap().contains(&format!("100000{written}")), "{error}");
}

#[test]
fn it_exits_when_stdin_ends_even_under_a_running_command() {
    let (_bridge, mut worker) = start(json!({}));
    let lease = worker.acquire();
    worker.send("environmentExecute", Worker::script(&lease, "sleep 600"));
    let last = worker.send("health", json!({}));
    drop(worker.process.stdin.take());
    assert_eq!(worker.reply(last)["result"]["status"], "ok");
    eventually("it exits", || worker.process.try_wait().unwrap().is_some());
}
