//! What passes through a connection that the gateway decrypts, on a made-up machine.

use crate::internet::{WEB, with};

/// `client` runs Python in a sandbox that has the secret. There, `send` begins a request on a new
/// connection, and `read_to` reads until some bytes have come, or the end has.
const CLIENT: &str = r#"
    client() { user hh run --secret TOKEN=server.test -- /usr/bin/python3 -c '
import os, socket, ssl
tls = ssl.create_default_context()
key = b"X-Key: " + os.environ["TOKEN"].encode()
def connect():
    return tls.wrap_socket(socket.create_connection(("server.test", 443), 60), server_hostname="server.test")
def send(start, *headers):
    stream = connect()
    stream.sendall(b"\r\n".join([start + b" HTTP/1.1", b"Host: server.test", key, *headers, b"", b""]))
    return stream
def read_to(stream, end):
    read = b""
    while end not in read and (piece := stream.recv(65536)): read += piece
    return read
'"$1"; }
"#;

fn with_a_client(script: &str) -> Option<String> {
    with(&["curl"], &[WEB, CLIENT, script])
}

#[test]
fn bodies_and_upgrades_flow_both_ways_before_they_end() {
    let script = r#"
        client '
for stream in [
    send(b"POST /stream", b"Transfer-Encoding: chunked"),
    send(b"GET /upgrade", b"Connection: upgrade", b"Upgrade: websocket"),
]:
    head = read_to(stream, b"\r\n\r\n")
    print(head.split()[1].decode(), b"x-key: real" in head)
    for word in b"one", b"two":
        stream.sendall(b"3\r\n" + word + b"\r\n")
        print(word in read_to(stream, word))'
    "#;
    let Some(seen) = with_a_client(script) else { return };
    assert_eq!(seen, "200 True\nTrue\nTrue\n101 True\nTrue\nTrue\n");
}

#[test]
fn a_body_with_no_length_is_whole_after_a_close_and_broken_after_a_reset() {
    let script = r#"
        user hh run --secret TOKEN=server.test -- bash -c 'for end in close reset; do
            curl -sN https://server.test/$end | { read line; curl -s https://server.test/go; cat; }
            [ $PIPESTATUS = 0 ] && echo whole || echo broken
        done'
    "#;
    let Some(seen) = with_a_client(script) else { return };
    assert_eq!(seen, "whole\nbroken\n");
}

#[test]
fn a_head_past_its_limit_is_refused() {
    let script = r#"
        client '
for size in 63 << 10, 65 << 10:
    padding = [b"X-Padding: " + b"x" * (size // 2)] * 2
    print(read_to(send(b"GET /who", *padding), b"\r\n").split()[1].decode())'
        grep -c ^GET heard
    "#;
    let Some(seen) = with_a_client(script) else { return };
    assert_eq!(seen, "200\n431\n1\n");
}

#[test]
fn hundreds_of_headers_pass_each_way() {
    let script = r#"
        client '
many = [b"X-Many-%d: 1" % number for number in range(300)]
print(read_to(send(b"GET /mirror", *many), b"\r\n\r\n").count(b"X-Many-"))'
    "#;
    let Some(seen) = with_a_client(script) else { return };
    assert_eq!(seen, "300\n");
}

#[test]
fn however_a_connection_begins_the_secret_goes_only_with_its_own_hosts_name() {
    let script = r#"
        client '
import contextlib, random
random.seed(1)
def damaged(sound):
    sound = bytearray(sound)
    for _ in range(random.randrange(3)):
        at = random.randrange(len(sound))
        sound[at:at + random.randrange(2)] = random.choices(b"\0\t\n\r :@/*.[a\x16\xff", k=random.randrange(3))
    return bytes(sound)
hello = ssl.MemoryBIO()
try: tls.wrap_bio(ssl.MemoryBIO(), hello, server_hostname="server.test").do_handshake()
except ssl.SSLWantReadError: hello = hello.read()
for _ in range(100):
    start = random.choice([b"GET /who", b"GET https://other.test/who", b"GET *", b"CONNECT other.test:443"])
    hosts = random.choices([b"Host: server.test", b"host: SERVER.test:443", b"Host: other.test"], k=random.randrange(3))
    head = damaged(b"\r\n".join([start + b" HTTP/1.1", *hosts, b"X: y"]))
    with connect() as stream, contextlib.suppress(ConnectionError, ssl.SSLError):
        stream.sendall(head + b"\r\n" + key + b"\r\n\r\n"); stream.recv(1)
    with socket.create_connection(("server.test", 443), 60) as stream:
        stream.sendall(damaged(hello)[:random.randrange(1, 2 * len(hello))])
print(read_to(send(b"GET /who"), b"real")[-4:].decode())'
        cat heard
    "#;
    let Some(seen) = with_a_client(script) else { return };
    let heard = seen.strip_prefix("real\n").expect(&seen).to_lowercase();
    let with_secret =
        Vec::from_iter(heard.split("\n\n").filter(|it| it.contains("the-real-value")));
    assert!(with_secret.len() > 10, "{heard}");
    for head in with_secret {
        assert!(head.starts_with("get /") || head.starts_with("get *"), "{head}");
        let hosts = Vec::from_iter(head.lines().filter_map(|line| line.strip_prefix("host: ")));
        let is_own =
            |host: &&str| host.split(':').next().unwrap().trim_end_matches('.') == "server.test";
        assert!(!hosts.is_empty() && hosts.iter().all(is_own), "{head}");
    }
}

#[test]
fn a_host_keeps_its_certificate_when_the_list_changes() {
    let script = r#"
        lease=$(hh lease acquire --secret TOKEN=server.test)
        certificate() { hh run --lease $lease -- openssl s_client -connect server.test:443 2> /dev/null | openssl x509 -noout -serial; }
        certificate; hh lease network $lease --allow other.test > /dev/null; certificate
        hh lease destroy $lease > /dev/null
    "#;
    let Some(seen) = with_a_client(script) else { return };
    let serials = Vec::from_iter(seen.lines());
    assert!(matches!(serials[..], [before, after] if before == after), "{seen}");
}
