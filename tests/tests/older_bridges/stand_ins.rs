//! The stand-ins have the real bridges' faults, without which passing on them would prove nothing.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use end_to_end::{Bridge, Kind, TOKEN};
use serde_json::{Value, json};

use crate::{acquire_as_0_1, request};

const V1: &str = "/api/evermore-sandbox/v1";

#[tokio::test]
async fn the_0_1_stand_in_has_the_0_1_bridges_faults() {
    let Some(bridge) = &Bridge::start(Kind::V1, &[]) else { return };
    let id = &acquire_as_0_1(bridge, "evermore", true).await["providerLeaseId"];
    let post = async |route: &str, mut body: Value| {
        body["providerLeaseId"] = id.clone();
        request(bridge, "POST", &format!("{V1}{route}"), body).await
    };
    let send = async |script: &str, mut body: Value| {
        (body["command"], body["args"]) = (json!("sh"), json!(["-c", script]));
        post("/exec", body).await.1
    };
    let run = async |script: &str, body: Value| -> Value {
        serde_json::from_str(&send(script, body).await).unwrap()
    };
    let running = || bridge.play("/counts")["running"].take();

    assert_eq!(run(r"printf 'a\000b'", json!({})).await["stdout"], "ab\n");
    let long = run("seq 1 20000", json!({})).await;
    let lines = long["stdout"].as_str().unwrap().lines().count();
    assert!(long["exitCode"] == 0 && (9_000..12_000).contains(&lines), "{lines}");
    assert_eq!(run("kill -KILL $$", json!({})).await["signal"], Value::Null);
    let late = send("sleep 0.3; echo late", json!({ "timeoutMs": 1, "streamOutput": true })).await;
    assert!(late.contains(r#""stdout":"late\n""#) && late.contains(r#""timedOut":false"#));
    let alone =
        || run("mkdir /tmp/busy && sleep 0.2 && rmdir /tmp/busy && echo >> /tmp/runs", json!({}));
    tokio::join!(alone(), alone());
    assert_eq!(run("wc -l < /tmp/runs", json!({})).await["stdout"], "2\n");

    assert_eq!(post("/leases/resume", json!({})).await.0, 200);
    run("rm /workspace/evermore/.evermore-lease.json", json!({})).await;
    assert_eq!(post("/leases/resume", json!({})).await.0, 409);

    bridge.play("/fail-destroy");
    assert_eq!(post("/leases/release", json!({})).await.1, r#"{"ok":true}"#);
    assert_eq!(running(), 1);
    let slow = run("sleep 600", json!({ "timeoutMs": 1, "sessionStrategy": "default" })).await;
    assert_eq!((&slow["timedOut"], running()), (&json!(true), json!(0)));
    let revived = run("test ! -e /tmp/runs", json!({})).await;
    assert_eq!((&revived["exitCode"], running()), (&json!(0), json!(1)));

    let orphan = "(sleep 0.1 & echo $! > /tmp/id); \
        until grep -q ') Z' /proc/$(cat /tmp/id)/stat; do sleep 0.05; done";
    assert_eq!(run(orphan, json!({ "timeoutMs": 30_000 })).await["exitCode"], 0);

    post("/leases/resume", json!({ "keepAlive": true })).await;
    assert_eq!(bridge.play("/idle?minutes=10")["running"], 1);
    run("true", json!({})).await;
    assert_eq!(bridge.play("/idle?minutes=10")["running"], 0);

    let unlike = json!({ "environmentId": "OLD!", "runId": "run", "reuseLease": true });
    assert!(post("/leases/acquire", unlike).await.1.contains(&id.to_string()));
}

#[tokio::test]
async fn a_streamed_command_on_the_0_1_stand_in_can_hang_before_it_starts() {
    let Some(bridge) = &Bridge::start(Kind::V1, &[]) else { return };
    bridge.play("/hang-streams");
    let body = json!({ "providerLeaseId": "any", "command": "true", "streamOutput": true });
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let request = client.post(format!("{}{V1}/exec", bridge.url)).bearer_auth(TOKEN);
    let head = request.body(body.to_string()).send().await.unwrap();
    assert_eq!((head.status().as_u16(), &bridge.play("/counts")["starts"]), (200, &json!(0)));
}

#[tokio::test]
async fn the_stock_bridge_damages_output_and_starts_a_container_for_any_id() {
    let Some(bridge) = &Bridge::start(Kind::Stock, &[("MAX_LEASES", "1")]) else { return };
    let stdout = async |script: &str| {
        let body = json!({ "argv": ["sh", "-c", script] });
        let text = request(bridge, "POST", "/v1/sandbox/any/exec", body).await.1;
        assert!(text.ends_with("event: exit\ndata: {\"exit_code\":0}\n\n"), "{text}");
        let data = text.split("\n\n").filter_map(|it| it.strip_prefix("event: stdout\ndata: "));
        data.flat_map(|data| BASE64_STANDARD.decode(data).unwrap()).collect::<Vec<_>>()
    };
    assert_eq!(stdout(r"printf 'a\000b'").await, b"ab\n");
    assert!(!stdout("seq 1 20000").await.ends_with(b"\n20000\n"));
    let (status, text) = request(bridge, "GET", "/v1/sandbox/other/running", Value::Null).await;
    assert!(status == 503 && text.contains("capacity_exceeded"), "{text}");
}
