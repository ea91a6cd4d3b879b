//! What passes between a visitor and a web server, through a preview on each bridge.

use std::io::Write;
use std::net::{Shutdown, TcpStream};

use end_to_end::{Bridge, Cli, Kind, PATIENCE, has_program};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::rig::{Sandbox, noise, rest};

const BOTH: [Kind; 2] = [Kind::Isolated, Kind::Workerd];

/// A preview of `site.py`.
struct Site {
    url: String,
}

/// Runs `test` on a site that begins in this manner, on each of these bridges.
fn with_site(kinds: &[Kind], manner: &str, test: impl Fn(&Site)) {
    for kind in kinds.iter().filter(|_| has_program("openssl")) {
        let Some(bridge) = Bridge::start(*kind, &[]) else { continue };
        let config = bridge.config(json!({ "previewHostname": "previews.localhost" }));
        let cli = Cli::with_config(&config);
        let sandbox = Sandbox::start(&cli, "dev");
        let program = include_str!("site.py");
        cli.ok(&["run", "--lease", "dev", "--detach", "--", "python3", "-c", program, manner]);
        sandbox.sh("until [ -e listening ]; do sleep 0.05; done");
        eprintln!("on the bridge {kind:?}");
        test(&Site { url: cli.ok(&["expose", "dev", "4000"]).trim().into() });
    }
}

impl Site {
    fn send(&self, start: &str, headers: &str, body: &[u8]) -> TcpStream {
        let host = self.url.trim_start_matches("http://");
        let port: u16 = host.rsplit_once(':').unwrap().1.parse().unwrap();
        let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let head = format!("{start} HTTP/1.1\r\nhost: {host}\r\n{headers}\r\n");
        stream.write_all(&[head.as_bytes(), body].concat()).unwrap();
        stream
    }

    fn ask(&self, start: &str, headers: &str, body: &[u8]) -> Reply {
        Reply::read(self.send(start, &format!("connection: close\r\n{headers}"), body))
    }

    #[track_caller]
    fn get(&self, path: &str, headers: &str) -> String {
        self.ask(&format!("GET {path}"), headers, b"").ok()
    }

    #[track_caller]
    fn assert_uploads(&self, length: usize) {
        let body = noise(length);
        let reply = self.ask("POST /", &format!("content-length: {length}\r\n"), &body);
        assert_eq!(reply.ok(), format!("{:x}", Sha256::digest(body)));
    }
}

struct Reply {
    /// In lower case.
    head: String,
    body: String,
}

impl Reply {
    /// Fails if a chunked body is cut short.
    fn read(stream: TcpStream) -> Self {
        let text = String::from_utf8(rest(stream).unwrap()).unwrap();
        let (head, mut left) = text.split_once("\r\n\r\n").expect("there was no reply");
        let head = head.to_lowercase();
        if !head.contains("transfer-encoding: chunked") {
            return Self { head, body: left.into() };
        }
        let mut body = String::new();
        while left != "0\r\n\r\n" {
            let (size, after) = left.split_once("\r\n").expect("the body was cut short");
            let (chunk, after) = after.split_at(usize::from_str_radix(size, 16).unwrap());
            body += chunk;
            left = &after[2..];
        }
        Self { head, body }
    }

    #[track_caller]
    fn ok(self) -> String {
        assert!(self.head.starts_with("http/1.1 200"), "{}\n{}", self.head, self.body);
        self.body
    }
}

#[test]
fn a_server_is_told_its_public_origin_and_a_visitor_cannot_forge_it() {
    with_site(&BOTH, "http", |site| {
        assert_eq!(site.get("/header/host", ""), "localhost:4000");
        let forged = "x-preview-origin: http://forged.invalid\r\n";
        assert_eq!(site.get("/header/x-preview-origin", ""), site.url);
        assert_eq!(site.get("/header/x-preview-origin", forged), site.url);
    });
}

#[test]
fn hundreds_of_headers_pass_each_way() {
    with_site(&BOTH, "http", |site| {
        let reply = site.ask("GET /cookies/300", "", b"");
        assert_eq!(reply.head.matches("set-cookie: ").count(), 300, "{}", reply.head);
        let many: String = (0..300).map(|number| format!("x-{number}: {number}\r\n")).collect();
        assert_eq!(site.get("/header/x-299", &many), "299");
    });
}

#[test]
fn a_visitor_that_half_closes_gets_its_whole_reply_and_then_the_end() {
    with_site(&BOTH, "http", |site| {
        let half_closing = |start, headers, body| {
            let stream = site.send(start, headers, body);
            stream.shutdown(Shutdown::Write).unwrap();
            Reply::read(stream).ok()
        };
        assert_eq!(half_closing("GET /large/9000000", "", b"").len(), 9_000_000);
        let hash = half_closing("POST /", "content-length: 2\r\n", b"hi");
        assert_eq!(hash, format!("{:x}", Sha256::digest("hi")));
    });
}

#[test]
fn a_server_may_speak_https_from_the_first_upload_on_and_change_its_mind() {
    with_site(&BOTH, "https", |site| {
        site.assert_uploads(5 << 20);
        let own_origin = format!("origin: {}\r\n", site.url);
        assert_eq!(site.get("/header/origin", &own_origin), "https://localhost:4000");
        for (manner, scheme) in
            [("http", "http"), ("https-like-go", "https"), ("http", "http"), ("https", "https")]
        {
            site.get(&format!("/become/{manner}"), "");
            site.assert_uploads(1000);
            assert_eq!(site.get("/", ""), scheme, "{manner}");
            let bad = site.ask("GET /bad", "", b"");
            assert!(bad.head.starts_with("http/1.1 400"), "{manner}: {}", bad.head);
            assert_eq!(bad.body, "No TLS setting was given");
        }
    });
}
