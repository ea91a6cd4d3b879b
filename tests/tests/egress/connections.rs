//! What becomes of one connection through the gateway.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use end_to_end::{Finished, PATIENCE, eventually};

use crate::rig::Rig;

/// A server of the test's, on this machine's loopback.
struct Server {
    listener: TcpListener,
    port: u16,
}

impl Server {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        Self { port: listener.local_addr().unwrap().port(), listener }
    }

    fn accept(&self) -> TcpStream {
        let mut accepted = None;
        eventually("the sandbox connects", || {
            accepted = self.listener.accept().ok();
            accepted.is_some()
        });
        let (stream, _) = accepted.unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream
    }

    /// Has a process that outlasts its command send back each line that it is sent.
    fn echoed_by(&self, rig: &Rig, lease: &str) -> TcpStream {
        let echo = format!("exec 3<> /dev/tcp/127.0.0.1/{}; cat <&3 >&3", self.port);
        rig.sh(lease, &format!("bash -c '{echo}' > /dev/null 2>&1 &"));
        self.accept()
    }
}

fn echoes(mut stream: &TcpStream) -> bool {
    let mut line = String::new();
    _ = stream.write_all(b"hello\n").and_then(|()| BufReader::new(stream).read_line(&mut line));
    line == "hello\n"
}

#[test]
fn a_connection_outlasts_its_bridge_and_is_still_governed_by_the_next() {
    for mut rig in Rig::each() {
        let server = Server::start();
        let lease = &rig.acquire(&format!("--reach {}", server.port));
        let stream = server.echoed_by(&rig, lease);
        assert!(echoes(&stream));
        rig.restart();
        rig.sh(lease, "true");
        assert!(echoes(&stream));
        rig.cli.ok(&["lease", "network", lease, "--close"]);
        assert!(!echoes(&stream));
    }
}

#[test]
fn a_new_list_closes_only_the_connections_that_it_forbids() {
    for rig in Rig::each() {
        let servers = [Server::start(), Server::start()];
        let [first, second] = servers.each_ref().map(|it| format!("localhost:{}", it.port));
        let lease = &rig.acquire(&format!("--allow-host {first},{second}"));
        let streams = servers.each_ref().map(|server| server.echoed_by(&rig, lease));
        assert_eq!(streams.each_ref().map(echoes), [true, true]);
        rig.cli.ok(&["lease", "network", lease, "--close", "--allow", &second]);
        assert_eq!(streams.each_ref().map(echoes), [false, true]);
    }
}

#[test]
fn a_hosts_reset_stays_a_reset_and_its_close_a_close() {
    for rig in Rig::each() {
        let server = Server::start();
        let lease = &rig.acquire(&format!("--reach {}", server.port));
        let read = format!("bash -c 'exec 3<> /dev/tcp/127.0.0.1/{}; cat <&3 >&3'", server.port);
        for (linger, code) in [(None, 0), (Some(Duration::ZERO), 1)] {
            let reader = rig.script(lease, &read).spawn().unwrap();
            let stream = server.accept();
            assert!(echoes(&stream));
            rustix::net::sockopt::set_socket_linger(&stream, linger).unwrap();
            drop(stream);
            let ran = Finished::from(reader.wait_with_output().unwrap());
            assert_eq!(
                (ran.code, ran.stderr.contains("reset")),
                (Some(code), code == 1),
                "{ran:?}"
            );
        }
    }
}

#[test]
fn a_secret_is_put_into_each_request_of_a_kept_connection_and_other_hosts_are_not_decrypted() {
    for rig in Rig::each() {
        let lease = &rig.acquire("--secret KEY=api.example --allow-host open.example");
        let thrice = r#"curl -sS -w '%{num_connects}\n' -H "Authorization: Bearer $KEY" \
            'https://api.example/who?[1-3]' | grep -v '^--_curl_--' | grep ."#;
        assert_eq!(rig.sh(lease, thrice), "known\n1\nknown\n0\nknown\n0\n");
        let is_signed_outside = |host: &str| {
            let issuer = rig.sh(lease, &format!("curl -sv https://{host}/who 2>&1 | grep issuer:"));
            issuer.contains("CN=outside")
        };
        assert_eq!(["api.example", "open.example"].map(is_signed_outside), [false, true]);
    }
}
