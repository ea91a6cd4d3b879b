//! The proxy that previews go through.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::time::Duration;

use serde_json::json;

use crate::Runner;
use crate::client::{Client, wait_for};
use crate::connections::{listen, unused_port};

impl Runner {
    /// A client whose requests are those that a bridge passes on for `https://token.example`.
    pub fn visitor(&self, port: u16, more: &str) -> Client {
        let headers = format!(
            "{}evermore-preview-port: {port}\r\nx-forwarded-host: token.example\r\n\
             x-forwarded-proto: https\r\n{more}",
            self.headers
        );
        Client { headers, ..self.under("/preview") }
    }
}

/// One end of an HTTP/1.1 connection.
struct Peer(BufReader<TcpStream>);

impl Peer {
    fn new(stream: TcpStream) -> Self {
        stream.set_read_timeout(Some(Duration::from_secs(90))).unwrap();
        Self(BufReader::new(stream))
    }

    /// Sends a request's head, and returns the visitor, the server and the head that it got.
    fn visit(client: &Client, route: &str, listener: &TcpListener) -> (Self, Self, String) {
        let mut visitor = Self::new(TcpStream::connect(&client.address).unwrap());
        let route = route.replacen(' ', " /preview", 1);
        visitor.send(&format!("{route} HTTP/1.1\r\nhost: runner\r\n{}\r\n", client.headers));
        let mut server = Self::new(listener.accept().unwrap().0);
        let head = server.through("\r\n\r\n");
        (visitor, server, head)
    }

    fn send(&mut self, text: &str) {
        self.0.get_mut().write_all(text.as_bytes()).unwrap();
    }

    #[track_caller]
    fn through(&mut self, end: &str) -> String {
        let mut text = String::new();
        while !text.contains(end) {
            assert_ne!(self.0.read_line(&mut text).unwrap(), 0, "it ended with {text:?}");
        }
        text
    }
}

fn sorted(head: &str) -> Vec<&str> {
    let mut lines: Vec<_> = head.trim_end().lines().collect();
    lines[1..].sort();
    lines
}

#[test]
fn a_server_sees_a_visit_to_localhost_and_the_visitor_stays_at_the_preview() {
    let runner = Runner::new();
    let (listener, port) = listen("127.0.0.1");
    let more = "origin: https://token.example\r\nreferer: https://token.example/a?b\r\n\
                evermore-holder: 1\r\nauthorization: Basic own\r\nconnection: keep-alive\r\n";
    let target = "//a%2Fb/../%ff;c?x=%20&&y=/preview";
    let route = format!("PROPFIND {target}");
    let (mut visitor, mut server, head) =
        Peer::visit(&runner.visitor(port, more), &route, &listener);
    let expected = format!(
        "{route} HTTP/1.1\nauthorization: Basic own\nhost: localhost:{port}\n\
         origin: http://localhost:{port}\nreferer: http://localhost:{port}/a?b\n\
         x-preview-origin: https://token.example"
    );
    assert_eq!(sorted(&head), sorted(&expected));
    server.send(&format!(
        "HTTP/1.0 302 Found\r\nLocation: http://127.0.0.1:{port}/in?é\r\nEvermore-Refusal: 1\r\n\
         Content-Location: http://localhost:{port}0/\r\nSet-Cookie: a=1; Domain=localhost; Path=/\r\n\
         Set-Cookie: domain=2;domain = example\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"
    ));
    let expected = format!(
        "HTTP/1.1 302 Found\nlocation: https://token.example/in?é\nreferrer-policy: same-origin\n\
         content-location: http://localhost:{port}0/\nset-cookie: a=1; Path=/\n\
         set-cookie: domain=2\ncontent-length: 0"
    );
    assert_eq!(sorted(&visitor.through("\r\n\r\n")), sorted(&expected));

    let stranger = runner.visitor(port, "origin: https://token.example.org\r\n");
    let (mut visitor, mut server, head) = Peer::visit(&stranger, "HEAD ?q", &listener);
    assert!(head.starts_with("HEAD /?q ") && head.contains("token.example.org"), "{head}");
    server.send("HTTP/1.1 200 OK\r\nReferrer-Policy: no-referrer\r\nContent-Length: 9\r\n\r\n");
    let expected = ["HTTP/1.1 200 OK", "content-length: 9", "referrer-policy: no-referrer"];
    assert_eq!(sorted(&visitor.through("\r\n\r\n")), expected);
}

#[test]
fn bodies_flow_both_ways_as_they_come_and_a_cut_is_passed_on() {
    let runner = Runner::new();
    let (listener, port) = listen("127.0.0.1");
    let client = runner.visitor(port, "transfer-encoding: chunked\r\n");
    let (mut visitor, mut server, _) = Peer::visit(&client, "POST /", &listener);
    server.send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n");
    // Together they pass the limit on the bodies of the runner's own routes.
    let chunk = format!("8001\r\n{}!\n\r\n", "x".repeat(0x7fff));
    for _ in 0..300 {
        visitor.send(&chunk);
        server.through("!");
        server.send("8\r\ndata: !\n\r\n");
        visitor.through("!");
    }
    assert_ne!(runner.get("/status").ok()["idleMs"], 0);
    drop(server);
    assert!(!std::io::read_to_string(visitor.0).unwrap().contains("0\r\n"));

    let (mut visitor, mut server, _) = Peer::visit(&runner.visitor(port, ""), "GET /", &listener);
    server.send("HTTP/1.1 200 OK\r\n\r\ndata: !\n");
    visitor.through("!");
    drop(visitor);
    assert_eq!(server.0.read(&mut [0]).unwrap(), 0);
}

#[test]
fn websockets_are_joined_up_to_a_cap() {
    bridge_runner::allow_many_descriptors();
    let runner = Runner::new();
    let (listener, port) = listen("127.0.0.1");
    let client = runner.visitor(port, "connection: keep-alive, Upgrade\r\nupgrade: websocket\r\n");
    let open = || {
        let (mut visitor, mut server, head) = Peer::visit(&client, "GET /", &listener);
        assert!(head.contains("connection: Upgrade") && head.contains("upgrade: websocket"));
        server.send(
            "HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\nhi\n",
        );
        assert!(visitor.through("hi\n").contains("upgrade: websocket"));
        (visitor, server)
    };
    let mut pairs: Vec<_> = (0..512).map(|_| open()).collect();
    let refused = runner.visitor(port, "").send("GET /", b"");
    assert!(refused.status == 503 && refused.text().contains("512 connections"));

    let (mut visitor, mut server) = pairs.pop().unwrap();
    visitor.send("bye\n");
    visitor.0.get_ref().shutdown(Shutdown::Write).unwrap();
    assert_eq!(std::io::read_to_string(&mut server.0).unwrap(), "bye\n");
    server.send("still here\n");
    visitor.through("still here");
    drop(server);
    let (_taken, unused) = unused_port();
    let is_admitted = || runner.visitor(unused, "").send("GET /", b"").status == 502;
    wait_for("its place", || is_admitted().then_some(()));
}

#[test]
fn a_visitor_gets_a_page_and_a_bridge_gets_a_marked_refusal() {
    let root = tempfile::tempdir().unwrap();
    let runner = Runner::in_folder(root.path());
    let (_outsider, port) = listen("127.0.0.1");
    for (port, status, text) in [(port, 502, "Nothing is listening"), (8420, 403, "8420")] {
        let page = runner.visitor(port, "").send("GET /", b"");
        assert!(page.status == status && !page.head.contains("evermore-"), "{}", page.head);
        assert!(page.head.contains("text/html") && page.text().contains(text));
    }
    let seal =
        json!({ "number": 1, "generation": "0".repeat(32), "mark": "m", "stops": "nothing" });
    runner.call("POST /seal", seal).ok();
    for (client, status, code) in [
        (Client { headers: String::new(), ..runner.visitor(port, "") }, 401, "unauthorized"),
        (runner.visitor(port, "evermore-boot-id: other\r\n"), 410, "lease_lost"),
        (runner.visitor(port, ""), 503, "unavailable"),
    ] {
        let refusal = client.send("GET /", b"");
        assert!(refusal.head.contains("evermore-refusal: 1"));
        refusal.refused(status, code);
    }
}
