//! The runner's log.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::Runner;
use crate::client::Client;

#[test]
fn the_log_is_json_lines_that_say_what_happened_and_hold_no_secret() {
    let mut runner = Runner::new();
    let secrets = json!({ "env": { "NAME": "secret-value" }, "label": "secret-label" });
    runner.finish("killed", runner.start("killed", ": secret-argument; kill -9 $$", secrets));
    let headers = "evermore-runner-key: secret-guess\r\n".into();
    let stranger = Client { headers, ..runner.client.clone() };
    (0..200).for_each(|_| drop(stranger.get("/status").refused(401, "unauthorized")));
    runner.signal(Signal::TERM);

    let log = std::io::read_to_string(runner.child.stderr.take().unwrap()).unwrap();
    let events: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(events[0]["message"], "the runner started");
    assert_eq!(
        (&events[1]["command"], &events[1]["signal"]),
        (&json!("killed"), &json!("SIGKILL"))
    );
    assert!(events.iter().any(|event| event["cause"] == "SIGTERM"), "{log}");
    assert!(events.len() < 150 && !log.contains("secret-") && !log.contains("the-key"), "{log}");
}

#[test]
fn a_log_that_is_full_or_closed_holds_nothing_up() {
    let mut runner = Runner::new();
    let stranger = Client { headers: String::new(), ..runner.client.clone() };
    let log = runner.child.stderr.take().unwrap();
    rustix::pipe::fcntl_setpipe_size(&log, 4096).unwrap();
    (0..50).for_each(|_| drop(stranger.get("/status").refused(401, "unauthorized")));
    drop(log);
    assert_eq!(runner.run("kill -9 $$", json!({})).signal(), Some("SIGKILL"));
}
