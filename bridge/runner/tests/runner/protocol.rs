//! Commands as resources: ids, offsets, input and refusals.

use std::io::Write;

use serde_json::json;

use crate::Runner;
use crate::client::{Client, Reply, wait_for};

#[test]
fn a_request_needs_the_key_and_must_be_meant_for_this_runner() {
    let runner = Runner::new();
    let with = |headers: String| Client { headers, ..runner.client.clone() }.get("/status");
    with(String::new()).refused(401, "unauthorized");
    with("evermore-runner-key: other\r\n".into()).refused(401, "unauthorized");
    let stranger = Client { headers: String::new(), ..runner.client.clone() };
    let commands =
        ["PUT a", "GET a", "GET a/output", "PUT a/stdin", "POST a/ack", "POST a/control"];
    let others = ["POST /directories", "POST /stop", "POST /exec", "GET /nothing", "PUT /status"];
    for route in
        commands.map(|it| it.replace(' ', " /commands/")).iter().map(|it| &**it).chain(others)
    {
        stranger.send(route, b"").refused(401, "unauthorized");
    }
    let boot = |id: &str| with(format!("{}evermore-boot-id: {id}\r\n", runner.headers));
    boot("other").refused(410, "lease_lost");
    boot(runner.get("/status").ok()["bootId"].as_str().unwrap()).ok();
    assert!(!runner.sh("env; cat /proc/$PPID/environ; true").contains("the-key"));
}

#[test]
fn a_request_that_fits_no_route_gets_an_error_body_that_names_the_cause() {
    let runner = Runner::new();
    drop(runner.start("a", "cat", json!({ "stdinOpen": true })));
    for (route, status, message) in [
        ("GET /nothing", 404, "there is no route GET /nothing"),
        ("DELETE /commands/a", 404, "there is no route DELETE /commands/a"),
        ("GET /commands/a.b", 400, "\"a.b\" is not a command id"),
        ("GET /commands/a/output?offset=x", 400, "the query's offset is not valid: invalid digit"),
        ("PUT /commands/a/stdin?offset=0&end=1", 400, "the query's end is not valid"),
        ("PUT /commands/a/stdin?offset=", 400, "the query needs the offset"),
        ("POST /commands/a/ack", 400, "the body must be a JSON object"),
    ] {
        let code = if status == 404 { "not_found" } else { "invalid_request" };
        let said = runner.send(route, b"").refused(status, code);
        assert!(said.starts_with(message), "{route}: {said}");
    }
    runner.send("PUT /commands/b", &vec![b' '; 30 << 20]).refused(413, "too_large");
}

#[test]
fn an_id_runs_once_and_its_output_can_be_read_from_any_offset() {
    let runner = Runner::new();
    for _ in 0..2 {
        let reply = runner.start("a", r"echo >> count; printf 'a\000bc'; exit 7", json!({}));
        let ran = runner.finish("a", reply);
        assert_eq!((&ran.stdout[..], ran.code()), (&b"a\0bc"[..], Some(7)));
    }
    assert_eq!(runner.sh("cat count"), "\n");
    assert_eq!(runner.attach("a", 3).text(), "c");
    assert_eq!(runner.get("/commands/a").ok()["exit"]["outputBytes"], 4);
    runner.get("/commands/a/output?offset=5").refused(400, "invalid_request");
    runner.get("/commands/b").refused(404, "unknown_command");
}

#[test]
fn a_cancel_that_overtakes_its_start_keeps_it_from_running() {
    let runner = Runner::new();
    for _ in 0..2 {
        runner.control("a", "k", json!({ "action": "cancel" })).refused(404, "unknown_command");
    }
    runner.start("a", "true", json!({})).refused(410, "command_expired");
}

#[test]
fn a_full_log_blocks_its_command_and_loses_nothing() {
    let runner = Runner::new();
    let reply = runner.start("a", "seq 1 3000000; touch done", json!({}));
    let first = reply.frames(|ran| ran.stdout.len() > 8_000_000, drop);
    assert!(!runner.home.path().join("done").exists());
    let rest = runner.attach("a", first.stdout.len());
    let expected: String = (1..=3_000_000).map(|number| format!("{number}\n")).collect();
    assert!(first.text() + &rest.text() == expected && rest.code() == Some(0));
}

#[test]
fn a_detached_command_overwrites_its_oldest_output_and_stays_listed() {
    let runner = Runner::new();
    drop(runner.start("a", "head -c 20000000 /dev/zero", json!({})));
    runner.control("a", "k", json!({ "action": "detach" })).ok();
    wait_for("the exit", || runner.get("/status").ok()["commands"][0]["exit"].as_object().cloned());
    let ran = runner.attach("a", 0);
    assert!(ran.position > 11_000_000);
    assert_eq!(ran.position + ran.stdout.len() as u64, 20_000_000);
}

#[test]
fn stdin_goes_by_offset_and_a_cut_request_still_makes_progress() {
    let runner = Runner::new();
    drop(runner.start("a", "cat", json!({ "stdin": "YWI=", "stdinOpen": true })));
    let put =
        |query: &str, body: &[u8]| runner.send(&format!("PUT /commands/a/stdin?{query}"), body);
    put("offset=3", b"x").refused(400, "invalid_request");
    let mut cut = runner.open("PUT /commands/a/stdin?offset=1&end=true", 100);
    cut.write_all(b"bcd").unwrap();
    wait_for("the bytes", || (put("offset=0", b"").ok()["received"] == 4).then_some(()));
    drop(cut);
    let state = put("offset=2&end=true", b"cdef").ok();
    assert_eq!((&state["received"], &state["closed"]), (&json!(6), &json!(true)));
    assert_eq!(runner.attach("a", 0).text(), "abcdef");
}

#[test]
fn stdin_that_overtakes_other_stdin_waits_for_it_and_so_does_its_end() {
    let runner = Runner::new();
    drop(runner.start("a", "cat", json!({ "stdinOpen": true })));
    let put = |query: &str, body: &[u8]| {
        let state = runner.send(&format!("PUT /commands/a/stdin?{query}"), body).ok();
        (state["received"].as_u64().unwrap(), state["closed"] == true)
    };
    assert_eq!(put("offset=4&early=true&end=true", b"ef"), (0, false));
    assert_eq!(put("offset=2&early=true", b"cd"), (0, false));
    assert_eq!(put("offset=0", b"ab"), (6, true));
    assert_eq!(runner.attach("a", 0).text(), "abcdef");
}

#[test]
fn two_commands_at_a_time_get_a_wide_buffer_and_only_for_input_that_they_keep_up_with() {
    let runner = Runner::new();
    let room_after = |id: &str, bytes: usize| {
        let script = format!("head -c {bytes} > /dev/null; echo read; exec sleep 600");
        let reply = runner.start(id, &script, json!({ "stdinOpen": true }));
        let route = format!("PUT /commands/{id}/stdin?early=true&offset=");
        runner.send(&format!("{route}0"), &vec![0; bytes]).ok();
        reply.until("read");
        runner.send(&format!("{route}{bytes}"), b"").ok()["room"].as_u64().unwrap() >> 20
    };
    assert_eq!(room_after("little", 1 << 20), 8);
    assert_eq!(["a", "b", "c"].map(|id| room_after(id, 4 << 20)), [32, 32, 8]);
    runner.control("a", "k", json!({ "action": "cancel" })).ok();
    runner.attach("a", 0);
    assert_eq!(room_after("d", 4 << 20), 32);
}

#[test]
fn a_log_widens_for_a_starter_that_has_had_all_of_it() {
    let runner = Runner::new();
    let reply = runner.start("a", "head -c 30000000 /dev/zero", json!({}));
    // What the log counts for its chunks leaves it a little short of 8 MiB.
    let full = std::cell::Cell::new(0);
    reply.frames(|_| full.get() > 8_300_000, |offset| full.set(offset));
    runner.call("POST /commands/a/ack", json!({ "offset": 1 })).ok();
    let exit = wait_for("the exit", || runner.get("/commands/a").ok()["exit"].as_object().cloned());
    assert_eq!(exit["outputBytes"], 30_000_000);
}

#[test]
fn stdin_that_nobody_reads_is_closed_and_dropped() {
    let runner = Runner::new();
    drop(runner.start("a", "exec sleep 600 <&-", json!({ "stdinOpen": true })));
    let put = |body: &[u8]| runner.send("PUT /commands/a/stdin?offset=0", body).ok();
    wait_for("the close", || (put(b"")["closed"] == true).then_some(()));
    let dropped = json!({ "received": 0, "room": 0, "closed": true });
    assert_eq!(put(&[0; 1 << 20]), dropped);
}

#[test]
fn silence_gets_heartbeats() {
    let runner = Runner::new();
    drop(runner.start("a", "sleep 600", json!({})));
    let mut bytes = [0; 23];
    let mut reply = runner.get("/commands/a/output?heartbeatMs=1");
    std::io::Read::read_exact(&mut reply.body, &mut bytes).unwrap();
    assert_eq!(bytes[13..], [3, 0, 0, 0, 0, 3, 0, 0, 0, 0]);
    assert_eq!(runner.get("/status").ok()["idleMs"], 0);
}

#[test]
fn a_start_that_cannot_run_names_the_cause_and_does_not_use_up_its_id() {
    let runner = Runner::new();
    for (more, code, named) in [
        (json!({ "cwd": "/no/such" }), "invalid_cwd", "/no/such"),
        (json!({ "cwd": "/bin/sh" }), "invalid_cwd", "not a directory"),
        (json!({ "env": { "A-B": "" } }), "invalid_request", "A-B"),
        (json!({ "timeoutMs": 0 }), "invalid_request", "timeout"),
    ] {
        assert!(runner.start("a", "true", more).refused(400, code).contains(named));
    }
    assert_eq!(runner.finish("a", runner.start("a", "true", json!({}))).code(), Some(0));
}

#[test]
fn a_transfer_that_is_sent_nonsense_fails_with_a_reason() {
    let ran =
        Runner::new().run("", json!({ "argv": [], "tool": "transfer", "stdin": "bm9uc2Vuc2U=" }));
    assert!(ran.code() == Some(1) && !ran.stderr.is_empty(), "{ran:?}");
}

#[test]
fn a_cancelled_transfer_deletes_what_it_had_half_written() {
    let runner = Runner::new();
    let reply = begin_a_push(&runner);
    runner.control("push", "k", json!({ "action": "cancel" })).ok();
    runner.finish("push", reply);
    assert_eq!(runner.sh("ls -A target"), "");
}

#[test]
fn a_transfer_whose_client_has_gone_is_ended() {
    let runner = Runner::new();
    drop(begin_a_push(&runner));
    // The runner gives a client a minute to come back.
    let is_over = || runner.get("/status").ok()["commands"] == json!([]);
    while !is_over() {
        assert!(runner.get("/status").ok()["commands"][0]["ageMs"].as_u64() < Some(120_000));
        std::thread::sleep(std::time::Duration::from_millis(200));
    }
    assert_eq!(runner.sh("ls -A target"), "");
}

/// Starts a transfer that stalls in the middle of a file, and waits until that is being written.
fn begin_a_push(runner: &Runner) -> Reply {
    let source = runner.home.path().join("source");
    std::fs::write(&source, vec![0; 1 << 20]).unwrap();
    let mapping = bridge_transfer::Mapping {
        source,
        target: runner.home.path().join("target/"),
        ..Default::default()
    };
    let mut start = bridge_wire::command::Start::default();
    // The host's part is recorded in two goes, since its second turn depends on the answer.
    let mut answer = Vec::new();
    let mappings = [mapping];
    let format = bridge_transfer::Format::default();
    _ = bridge_transfer::push(&mappings, format, std::io::empty(), &mut start.stdin, &mut |_| {});
    _ = bridge_transfer::serve(&start.stdin[..], &mut answer);
    start.stdin.clear();
    _ = bridge_transfer::push(&mappings, format, &answer[..], &mut start.stdin, &mut |_| {});
    start.stdin.pop();
    let stdin = serde_json::to_value(start).unwrap()["stdin"].take();
    let more = json!({ "argv": [], "tool": "transfer", "stdin": stdin, "stdinOpen": true });
    let reply = runner.start("push", "", more);
    wait_for("the draft", || runner.home.path().join("target").read_dir().ok()?.next()?.ok());
    reply
}

#[test]
fn the_0_1_exec_gives_exact_text_and_marks_its_cap() {
    let runner = Runner::new();
    let exec = |script: &str, stream: bool| {
        let body = json!({ "command": "sh", "args": ["-c", script], "stdin": "é\0", "cwd": null, "streamOutput": stream });
        runner.call("POST /exec", body)
    };
    let script = r"cat; printf '\360\237'; sleep 0.1; printf '\246\200'; printf e >&2; exit 3";
    let result = json!({ "exitCode": 3, "signal": null, "timedOut": false, "stdout": "é\0🦀", "stderr": "e" });
    assert_eq!(exec(script, false).ok(), result);
    let events = exec(script, true).text();
    assert!(
        events.contains("🦀\"}\n\n") && events.contains("event: stderr\ndata: {\"data\":\"e\"}")
    );
    assert!(events.ends_with(&format!("event: complete\ndata: {result}\n\n")), "{events}");
    let capped = exec("head -c 17000000 /dev/zero | tr '\\0' a", false).ok();
    assert!(capped["stdout"].as_str().unwrap().ends_with("a\n[output truncated]\n"));
    assert_eq!((&capped["metadata"]["truncated"], &capped["exitCode"]), (&json!(true), &json!(0)));
}
