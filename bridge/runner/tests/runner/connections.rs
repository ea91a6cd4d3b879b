//! Connections to a sandbox's ports.

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, TcpListener};

use bridge_wire::command::NOT_LISTENING;
use serde_json::{Value, json};
use tokio::net::TcpSocket;

use crate::client::{Reply, merged, unique, wait_for};
use crate::{PROGRAM, Runner};

pub fn listen(host: &str) -> (TcpListener, u16) {
    let listener = TcpListener::bind((host, 0)).unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

/// A port with no listener, which no other test's server can get while the socket is kept.
pub fn unused_port() -> (TcpSocket, u16) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let port = socket.local_addr().unwrap().port();
    (socket, port)
}

impl Runner {
    fn connect(&self, id: &str, port: u16, more: Value) -> Reply {
        let start = json!({ "tool": { "connect": { "port": port } }, "stdinOpen": true });
        self.try_start(id, merged(start, more))
    }

    /// Sends all of `bytes` from `offset`, as there is room, and returns the offset after them.
    pub fn feed(&self, id: &str, offset: usize, bytes: &[u8], end: bool) -> usize {
        let mut sent = 0;
        loop {
            let part = &bytes[sent..bytes.len().min(sent + (1 << 20))];
            let end = end && sent + part.len() == bytes.len();
            let route = format!("PUT /commands/{id}/stdin?offset={}&end={end}", offset + sent);
            sent = self.send(&route, part).ok()["received"].as_u64().unwrap() as usize - offset;
            if sent == bytes.len() {
                return offset + sent;
            }
        }
    }
}

#[test]
fn either_side_may_end_first_and_the_other_goes_on_exactly() {
    let runner = Runner::new();
    let mut rng = fastrand::Rng::with_seed(1);
    let bytes = rng.u128(..).to_le_bytes()[..13].repeat(800_000);
    let has_ipv6 = TcpListener::bind("[::1]:0").is_ok();

    let (listener, port) = listen(if has_ipv6 { "::1" } else { "127.0.0.1" });
    let stream = runner.connect("a", port, json!({}));
    let mut server = listener.accept().unwrap().0;
    server.write_all(b"hello").unwrap();
    server.shutdown(Shutdown::Write).unwrap();
    for stream in [stream, runner.get("/commands/a/output")] {
        let ran = stream.frames(|ran| ran.stdout_ended, drop);
        assert!(ran.text() == "hello" && ran.stdout_ended && ran.exit.is_none(), "{ran:?}");
    }
    std::thread::scope(|scope| {
        scope.spawn(|| runner.feed("a", 0, &bytes, true));
        let mut got = Vec::new();
        server.read_to_end(&mut got).unwrap();
        assert!(got == bytes);
    });
    assert_eq!(runner.attach("a", 5).code(), Some(0));

    let (listener, port) = listen("127.0.0.1");
    drop(runner.connect("b", port, json!({ "stdin": "aGk=", "stdinOpen": false })));
    let mut server = listener.accept().unwrap().0;
    assert_eq!(std::io::read_to_string(&server).unwrap(), "hi");
    std::thread::scope(|scope| {
        let bytes = &bytes;
        scope.spawn(move || server.write_all(bytes).unwrap());
        let ran = runner.attach("b", 0);
        assert!(ran.stdout == *bytes && ran.code() == Some(0));
    });
}

#[test]
fn a_connection_that_fails_never_looks_like_one_that_ended() {
    let runner = Runner::new();
    let (listener, port) = listen("127.0.0.1");
    let stream = runner.connect("reset", port, json!({ "stdin": "aGk=" }));
    // To close with input unread is to reset.
    listener.accept().unwrap().0.peek(&mut [0]).unwrap();
    let ran = runner.finish("reset", stream);
    assert!(ran.code() == Some(1) && !ran.stdout_ended, "{ran:?}");

    let stream = runner.connect("stopped", port, json!({}));
    let mut server = listener.accept().unwrap().0;
    runner.feed("stopped", 0, b"x", false);
    server.read_exact(&mut [0]).unwrap();
    runner.call("POST /stop", json!({ "holder": 1 })).ok();
    assert_eq!(server.read(&mut [0]).unwrap_err().kind(), ErrorKind::ConnectionReset);
    assert_eq!(runner.finish("stopped", stream).signal(), Some("SIGTERM"));

    let ran = runner.finish("late", runner.connect("late", port, json!({ "timeoutMs": 20 })));
    assert!(ran.exit.unwrap().timed_out && !ran.stdout_ended);

    let (_taken, port) = unused_port();
    let ran = runner.finish("none", runner.connect("none", port, json!({})));
    assert_eq!(ran.code(), Some(NOT_LISTENING));
    assert!(ran.stderr.contains(&format!("nothing in the sandbox is listening on port {port}")));

    let own = runner.address.rsplit(':').next().unwrap().parse().unwrap();
    for port in [0, 8420, own] {
        runner.connect("bad", port, json!({})).refused(400, "invalid_request");
    }
}

#[test]
fn stalled_connections_share_little_memory_and_one_past_the_cap_is_refused() {
    bridge_runner::allow_many_descriptors();
    let runner = Runner::new();
    let (listener, port) = listen("127.0.0.1");
    static FLOOD: [u8; 1 << 20] = [7; 1 << 20];
    let mut streams = Vec::new();
    for number in 0..256 {
        streams.push(runner.connect(&number.to_string(), port, json!({ "stdinOpen": false })));
        let mut server = listener.accept().unwrap().0;
        // The socket is never closed, so that the connection stays open.
        std::thread::spawn(move || server.write_all(&FLOOD).map(|()| std::mem::forget(server)));
    }
    assert!(
        runner
            .connect("more", port, json!({ "timeoutMs": 1 }))
            .refused(429, "too_many_commands")
            .contains("256")
    );
    assert_eq!(runner.sh("echo commands go on"), "commands go on\n");
    let status = std::fs::read_to_string(format!("/proc/{}/status", runner.child.id())).unwrap();
    let peak = status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap();
    assert!(peak.parse::<u64>().unwrap() < 64 << 10, "{peak} KiB");

    let acknowledge =
        |offset| drop(runner.call("POST /commands/255/ack", json!({ "offset": offset })));
    let ran = runner.get("/commands/255/output").frames(|ran| ran.stdout == FLOOD, acknowledge);
    assert!(ran.stdout == FLOOD);
    runner.control("255", "k", json!({ "action": "cancel" })).ok();
    wait_for("its place", || (runner.connect("more", port, json!({})).status == 200).then_some(()));
}

#[test]
fn a_server_that_outlives_its_command_has_its_port_listed() {
    let root = tempfile::tempdir().unwrap();
    let runner = Runner::in_folder(root.path());
    let script = format!(
        "cd '{}'; mkfifo said; EVERMORE_RUNNER_KEY=k {PROGRAM} --listen 127.0.0.1:0 > said 2> /dev/null & \
         head -n 1 said",
        root.path().display()
    );
    let id = unique();
    let printed = runner.finish(&id, runner.start(&id, &script, json!({}))).text();
    let port: u16 = printed.trim().rsplit(':').next().unwrap().parse().unwrap();
    assert_eq!(runner.get("/status?ports=true").ok()["ports"], json!([port]));
}

#[test]
fn on_the_machines_network_only_the_sandboxs_own_ports_are_listed_or_reached() {
    let root = tempfile::tempdir().unwrap();
    let runner = Runner::in_folder(root.path());
    let serve = |address: &str| -> u16 {
        let script = format!("EVERMORE_RUNNER_KEY=k exec {PROGRAM} --listen {address}");
        let printed = runner.start(&unique(), &script, json!({})).until("\n").text();
        printed.trim().rsplit(':').next().unwrap().parse().unwrap()
    };
    let (outsider, foreign) = listen("127.0.0.1");
    // The same port at another address gives the sandbox no claim to the outsider's.
    serve(&format!("127.0.0.2:{foreign}"));
    let own = serve("127.0.0.1:0");
    assert_eq!(runner.get("/status?ports=true").ok()["ports"], json!([own]));
    assert_eq!(runner.get("/status").ok()["ports"], json!([]));

    for (port, code, status) in [(own, 0, 401), (foreign, NOT_LISTENING, 502)] {
        let id = unique();
        let ended = json!({ "stdinOpen": false });
        assert_eq!(runner.finish(&id, runner.connect(&id, port, ended)).code(), Some(code));
        assert_eq!(runner.visitor(port, "").send("GET /status", b"").status, status);
    }
    outsider.set_nonblocking(true).unwrap();
    assert_eq!(outsider.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}
