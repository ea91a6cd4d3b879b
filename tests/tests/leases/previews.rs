//! Visitors to a port of a sandbox.

use std::io::{Read, Write};
use std::net::TcpStream;

use end_to_end::raw::{Client, HOUR, Reply, now, text, unique, wait_until};
use end_to_end::{PATIENCE, TOKEN, eventually};
use serde_json::{Value, json};

on_both_bridges![
    a_visitor_reaches_one_port_without_the_bridges_secrets_until_it_is_revoked,
    only_a_deliberate_visit_with_a_live_token_wakes_a_sleeper,
];

/// Answers with the head of the request. For `/stream` the reply never ends.
pub const SERVER: &str = r#"
import os, socket
server = socket.create_server(("127.0.0.1", 0))
print(server.getsockname()[1], file=open("draft", "w"), flush=True)
os.rename("draft", "port")
streams = []
while True:
    client, head = server.accept()[0], b""
    while not head.endswith(b"\r\n\r\n") and (byte := client.recv(1)):
        head += byte
    if b"/stream" in head:
        client.sendall(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\ncontent-type: text/event-stream\r\n\r\n5\r\nfirst\r\n")
        streams.append(client)
    else:
        client.sendall(b"HTTP/1.1 201 Created\r\nconnection: close\r\nset-cookie: a=1\r\nset-cookie: b=2\r\ncontent-length: %d\r\n\r\n%s" % (len(head), head))
        client.close()
"#;

fn expose(bridge: &Client, lease: &Value, port: u64, token: &str, ttl_ms: u64) -> Reply {
    let url = format!("http://{port}-{token}.localhost/");
    bridge.on(
        lease,
        "POST /previews",
        json!({ "port": port, "token": token, "url": url, "ttlMs": ttl_ms }),
    )
}

fn connect(bridge: &Client, port: u64, token: &str, path: &str, headers: &str) -> TcpStream {
    let mut stream = TcpStream::connect(bridge.url.trim_start_matches("http://")).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    let head = format!(
        "GET {path} HTTP/1.1\r\nhost: {port}-{token}.localhost\r\nconnection: close\r\n{headers}\r\n"
    );
    stream.write_all(head.as_bytes()).unwrap();
    stream
}

/// The status, and the whole reply in lower case.
fn visit(bridge: &Client, port: u64, token: &str, path: &str, headers: &str) -> (u16, String) {
    let mut reply = String::new();
    connect(bridge, port, token, path, headers).read_to_string(&mut reply).unwrap();
    (reply[9..12].parse().unwrap(), reply.to_lowercase())
}

fn a_visitor_reaches_one_port_without_the_bridges_secrets_until_it_is_revoked(bridge: &Client) {
    let lease = bridge.acquire(json!({}));
    let token = unique();
    let serve = format!("setsid python3 -c '{SERVER}' >/dev/null 2>&1 &");
    let port = bridge.sh(&lease, &format!("{serve} until cat port; do sleep 0.05; done"));
    let port = port.trim().parse().unwrap();
    assert!(
        expose(bridge, &lease, 8420, &token, HOUR).refused(400, "invalid_request").contains("8420")
    );
    let preview = expose(bridge, &lease, port, &token, HOUR).ok();
    assert_eq!(expose(bridge, &lease, port, &unique(), HOUR).ok()["url"], preview["url"]);
    assert!(!bridge.show(&lease).to_string().contains(&token));

    let private = format!(
        "authorization: Bearer {TOKEN}\r\ncf-access-jwt-assertion: hidden\r\n\
         evermore-preview-port: 8420\r\ncookie: CF_Authorization=hidden; theme=dark\r\n"
    );
    let path = format!("{}/health?q=%2f", bridge.prefix);
    let (status, reply) = visit(bridge, port, &token, &path, &private);
    assert_eq!(status, 201, "{reply}");
    for passed in
        [&format!("get {path} "), "cookie: theme=dark", "set-cookie: a=1", "set-cookie: b=2"]
    {
        assert!(reply.contains(passed), "{passed}: {reply}");
    }
    for kept_out in [TOKEN, "hidden", "\nevermore-"] {
        assert!(!reply.split_once("\r\n\r\n").unwrap().1.contains(kept_out), "{kept_out}: {reply}");
    }
    assert!(
        visit(bridge, port, &token, "/", "authorization: Bearer own\r\n").1.contains("bearer own")
    );
    for (port, token) in [(8420, &token), (port + 1, &token), (port, &unique())] {
        let (status, page) = visit(bridge, port, token, &path, &private);
        assert!(
            status == 404 && page.contains("text/html") && !page.contains(text(&lease["id"])),
            "{page}"
        );
    }

    let mut open = connect(bridge, port, &token, "/stream", "");
    let mut seen = Vec::new();
    while !seen.ends_with(b"first") {
        seen.push(0);
        open.read_exact(seen.last_chunk_mut::<1>().unwrap()).unwrap();
    }
    bridge.on(&lease, &format!("DELETE /previews/{port}"), Value::Null).ok();
    let cut = open.read_to_end(&mut seen).map_err(|error| error.kind());
    assert_ne!(cut, Err(std::io::ErrorKind::WouldBlock));
    assert_eq!(visit(bridge, port, &token, "/", "").0, 404);
}

fn only_a_deliberate_visit_with_a_live_token_wakes_a_sleeper(bridge: &Client) {
    // Without isolation a sandbox has this machine's ports, so this one is held, with no listener.
    let held = tokio::net::TcpSocket::new_v4().unwrap();
    held.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let port = held.local_addr().unwrap().port().into();
    let lease = bridge.acquire(json!({}));
    let token = unique();
    let brief = unique();
    // It may expire before the reply.
    assert!([200, 404].contains(&expose(bridge, &lease, port, &brief, 200).status));
    wait_until(now() + 200);
    assert_eq!(visit(bridge, port, &brief, "/", "").0, 404);
    expose(bridge, &lease, port, &token, HOUR).ok();
    bridge.sleep(&lease).ok();

    for stranger in [&brief, &unique()] {
        assert_eq!(visit(bridge, port, stranger, "/", "").0, 404);
    }
    let (status, page) =
        visit(bridge, port, &token, "/", "sec-fetch-dest: empty\r\nsec-fetch-mode: cors\r\n");
    assert!(status == 503 && page.contains("asleep"), "{page}");
    assert!(bridge.is_asleep(&lease));

    eventually("it wakes, and says that nothing listens", || {
        visit(bridge, port, &token, "/", "").1.contains("listening")
    });
    assert!(!bridge.is_asleep(&lease));
    bridge.destroy(&lease, "").ok();
    assert_eq!(visit(bridge, port, &token, "/", "").0, 404);
}
