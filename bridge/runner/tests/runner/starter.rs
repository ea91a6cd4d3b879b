//! Only the client that started a command can make the runner drop its output.

use serde_json::json;

use crate::Runner;

#[test]
fn another_reader_is_asked_for_no_acknowledgement_and_can_neither_trim_nor_detach() {
    // A released client sends no mark, and may be either of the two.
    for (starter, other) in [("true", "false"), ("", "false")] {
        let runner = Runner::new();
        let stalled = runner.start(&format!("a?starter={starter}"), "seq 1 3000000", json!({}));
        let watched = runner.get(&format!("/commands/a/output?starter={other}"));
        watched.frames(|ran| ran.stdout.len() > 5_000_000, |_| panic!("it got a checkpoint"));
        let post = |route: &str, mark: &str, body| {
            runner.call(&format!("POST /commands/a/{route}?starter={mark}"), body).ok();
        };
        post("ack", other, json!({ "offset": 5_000_000 }));
        post("control", other, json!({ "key": "k", "action": "detach" }));
        assert_eq!(runner.get("/commands/a").ok()["detached"], false);

        drop(stalled);
        let again = runner.get(&format!("/commands/a/output?starter={starter}"));
        let ran = again.frames(|_| false, |at| post("ack", starter, json!({ "offset": at })));
        let expected: String = (1..=3_000_000).map(|number| format!("{number}\n")).collect();
        assert!(ran.text() == expected && ran.code() == Some(0), "{starter}, {other}");
    }
}
