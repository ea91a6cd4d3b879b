//! What the plugin makes of answers that come from the edge, or from no bridge at all.

use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use bridge_wire::command::Exit;
use bridge_wire::frame::{Frame, Stream};
use end_to_end::proxy::Fault;
use end_to_end::{Kind, Worker};
use host_harness::{Command, ErrorKind, LeaseRequest};
use serde_json::json;

use crate::rig::{ACQUIRE, DESTROY, EXECUTE, RELEASE, RESUME, Rig, assert_says, id_of};

const OURS: &str = "evermore-bridge: 3";
const FRAMES: &str = "content-type: application/vnd.evermore.frames";

fn rig() -> Rig {
    Rig::with_defaults(Kind::Plain).unwrap()
}

fn stream(frames: &[Frame<&[u8]>], tail: &[u8]) -> Fault {
    let mut bytes = Vec::new();
    frames.iter().for_each(|frame| frame.encode(&mut bytes));
    Fault::page(200, &[OURS, FRAMES], [&bytes, tail].concat())
}

#[test]
fn only_a_well_formed_exit_record_is_a_result_and_nonsense_is_not_retried() {
    let mut rig = rig();
    let lease = rig.worker.acquire();
    let exit = Exit {
        exit_code: Some(0),
        signal: None,
        timed_out: false,
        output_bytes: 9,
        duration_ms: 1,
    };
    for (answer, words) in [
        (Fault::page(200, &[], "{}"), "not a bridge"),
        (Fault::page(200, &[], "<html>\n<h1>Welcome</h1>"), "not a bridge"),
        (Fault::page(404, &[], r#"{"error":"lease_lost","message":"gone"}"#), "not a bridge"),
        (Fault::Answer(b"SSH-2.0-OpenSSH\r\n\r\n".into()), "does not speak HTTP"),
        (Fault::page(200, &[OURS], "{}"), "not an output stream"),
        (Fault::page(200, &[OURS, FRAMES], "<html></html>"), "malformed"),
        (stream(&[Frame::Position(0)], b"\x04\0\0\0\x02{}"), "exit record is malformed"),
        (stream(&[Frame::Position(0), Frame::Exit(exit)], b""), "0 of 9 bytes"),
        (stream(&[Frame::Position(4)], b""), "went on at byte 4"),
    ] {
        let before = rig.proxy.faults();
        rig.proxy.strike("/commands/", vec![answer; 2]);
        assert_says(&rig.failure(EXECUTE, Worker::script(&lease, "true")), &[words]);
        assert_eq!(rig.proxy.faults(), before + 1, "{words}");
    }
}

#[tokio::test]
async fn without_an_exit_record_a_call_ends_in_time_and_says_what_is_known() {
    let rig = rig();
    let environment = rig.bridge.environment(json!({ "bridgeBaseUrl": rig.proxy.url }));
    let lease = environment.acquire(&LeaseRequest::for_run("run")).await.unwrap().lease;
    let environment = environment.limited_to(Duration::from_secs(8));
    let run =
        async |script| environment.output(&lease, &Command::shell(script), b"").await.unwrap_err();

    rig.proxy.plan(|head| match head.starts_with("put ") {
        true => stream(&[Frame::Position(0), Frame::Output(Stream::Stdout, &b"abc"[..])], b""),
        false => stream(&[Frame::Position(3)], b""),
    });
    let ends = run("true").await;
    assert_eq!(ends.kind, ErrorKind::OutcomeUnknown, "{ends}");
    assert_says(&ends.message, &["the command started and 3 bytes of its output came"]);

    // It falls silent so late that the limit on silence would come after the deadline.
    rig.proxy.plan(|_| Fault::Silence(1_000));
    let silent = run("sleep 2; seq 1000").await;
    assert_eq!(silent.kind, ErrorKind::OutcomeUnknown, "{silent}");
    assert_says(&silent.message, &["the command started"]);
}

#[test]
fn an_edge_page_becomes_one_line_with_its_status_its_code_and_the_fix() {
    let mut rig = rig();
    let login = "location: https://team.cloudflareaccess.com/cdn-cgi/access/login/bridge";
    let blocked = "<!DOCTYPE html>\n<title>Access denied</title>\n<h1>Error <span>1010</span></h1>";
    for (page, words) in [
        (Fault::page(403, &[], blocked), ["403", "1010", "add a WAF rule"]),
        (Fault::page(403, &[], "error code: 1010"), ["403", "1010", "add a WAF rule"]),
        (
            Fault::page(302, &[login], "<html>\n</html>"),
            ["302", "Cloudflare Access", "accessClientId"],
        ),
        (
            Fault::page(522, &["retry-after: 3600"], "<html>\n</html>"),
            ["522", "could not reach", "deployed"],
        ),
        (Fault::page(530, &[], "<html>\nError 1016\n</html>"), ["530", "1016", "deployed"]),
    ] {
        rig.proxy.plan(move |_| page.clone());
        assert_says(&rig.failure(ACQUIRE, json!({ "runId": "run" })), &words);
    }
}

#[test]
fn a_retry_waits_for_as_long_as_it_was_asked_to() {
    let mut rig = rig();
    let lease = rig.worker.acquire();
    let busy = r#"{"error":"too_many_commands","message":"it is full"}"#;
    let dated =
        ["date: Sun, 31 Dec 2000 23:59:59 GMT", "retry-after: Mon, 01 Jan 2001 00:00:00 GMT"];
    let mut pages = vec![
        Fault::page(429, &[OURS, "retry-after: 1"], busy),
        Fault::page(503, &["retry-after: 1"], "<html></html>"),
        Fault::page(503, &dated, "<html></html>"),
    ];
    let (tell, arrivals) = channel();
    rig.proxy.plan(move |head| {
        _ = head.starts_with("put ").then(|| tell.send(Instant::now()));
        pages.pop().unwrap_or(Fault::None)
    });
    assert_eq!(rig.run(&lease, "echo ran")["stdout"], "ran\n");
    let arrivals: Vec<_> = arrivals.try_iter().collect();
    assert_eq!(arrivals.len(), 4);
    assert!(arrivals.windows(2).all(|pair| pair[1] - pair[0] >= Duration::from_secs(1)));
}

#[test]
fn every_request_passes_access_with_the_service_token() {
    let access = json!({ "accessClientId": "id.access", "accessClientSecret": "service-secret" });
    let mut rig = Rig::start(Kind::Plain, &[], access).unwrap();
    rig.proxy.plan(|head| {
        let headers =
            ["cf-access-client-id: id.access\r", "cf-access-client-secret: service-secret\r"];
        match headers.iter().all(|header| head.contains(header)) {
            true => Fault::None,
            false => Fault::page(403, &["cf-access-domain: bridge"], ""),
        }
    });
    assert_eq!(rig.worker.call("environmentProbe", json!({}))["ok"], true);
    let lease = rig.worker.acquire();
    let mut params = Worker::script(&lease, "cat");
    params["stdin"] = "x".repeat(2 << 20).into();
    assert_eq!(rig.worker.call(EXECUTE, params)["exitCode"], 0);
    assert_eq!(rig.worker.call(RELEASE, Worker::naming(&lease))["state"], "destroyed");
    assert_eq!(rig.proxy.faults(), 0);
}

#[test]
fn an_answer_from_something_else_is_neither_lost_nor_destroyed() {
    let mut rig = rig();
    let lease = rig.worker.acquire();
    let lost = r#"{"error":"lease_lost","message":"gone"}"#;
    for page in [(404, "Not Found"), (404, lost), (410, lost), (200, "{}")] {
        rig.proxy.plan(move |_| Fault::page(page.0, &[], page.1));
        assert_says(&rig.failure(RESUME, Worker::naming(&lease)), &["not a bridge"]);
        for method in [RELEASE, DESTROY] {
            assert_says(&rig.failure(method, Worker::naming(&lease)), &["is not confirmed"]);
        }
    }
    rig.proxy.plan(|_| Fault::page(200, &[OURS], "{}"));
    assert_says(&rig.failure(DESTROY, Worker::naming(&lease)), &["is not confirmed"]);
    assert_eq!(rig.bridge.leases(), [id_of(&lease)]);
}

#[test]
fn input_gets_through_a_link_that_drops_every_large_request() {
    let mut rig = rig();
    let lease = rig.worker.acquire();
    rig.proxy.plan(|head| {
        let length =
            head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        if length > Some(150_000) { Fault::CutRequest(0) } else { Fault::None }
    });
    let mut params = Worker::script(&lease, "wc -c");
    params["stdin"] = "x".repeat(1_000_000).into();
    assert_eq!(rig.worker.call(EXECUTE, params)["stdout"], "1000000\n");
    assert!(rig.proxy.faults() > 0);
}

#[test]
fn a_bridge_of_another_protocol_is_asked_once_and_its_lease_is_not_taken_for_lost() {
    let mut rig = rig();
    let lease = rig.worker.acquire();
    for (header, step) in [
        ("evermore-bridge: 2", ["deploy again", "start it again"]),
        ("evermore-bridge: 4", ["upgrade the plugin", "host-harness"]),
    ] {
        let no_route = r#"{"error":"not_found","message":"there is no route"}"#;
        rig.proxy.plan(move |_| Fault::page(404, &[header], no_route));
        for (method, params) in [
            (ACQUIRE, json!({ "runId": "run" })),
            (RESUME, Worker::naming(&lease)),
            (EXECUTE, Worker::script(&lease, "true")),
            (DESTROY, Worker::naming(&lease)),
        ] {
            let before = rig.proxy.faults();
            let error = rig.worker.error(method, params);
            assert_eq!(error["data"]["code"], "protocol_mismatch", "{error}");
            assert_says(error["message"].as_str().unwrap(), &step);
            assert_eq!(rig.proxy.faults(), before + 1, "{method}");
        }
    }
}
