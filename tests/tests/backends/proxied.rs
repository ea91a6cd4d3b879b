//! Sandboxes on a made-up machine that has a proxy of its own.

use crate::internet::{WEB, with};

/// `$proxy` wants its password, serves only the web's ports, and leads every name to `server.test`.
/// `asked` prints what it was asked for since the last call, and `each` runs `$who` in an open
/// sandbox, in one that lists the host, and in one that has a secret for it.
const PROXY: &str = r#"
    : > proxied
    /usr/bin/python3 -c '
import base64, re, socket, socketserver, threading
login = b"proxy-authorization: Basic " + base64.b64encode(b"me:p@ss") + b"\r\n"
def copy(source, target):
    while piece := source.recv(65536): target.sendall(piece)
    target.shutdown(socket.SHUT_WR)
class Handler(socketserver.BaseRequestHandler):
    def handle(self):
        head = self.request.recv(65536)
        method, url, port = re.match(rb"(\w+) (\S+?:(\d+)\S*)", head).groups()
        with open("proxied", "ab") as log: log.write(method + b" " + url + b"\n")
        if login not in head or port not in (b"80", b"443"):
            return self.request.sendall(b"HTTP/1.1 %d -\r\n\r\n" % (403 if login in head else 407))
        host = socket.create_connection(("203.0.113.1", int(port)))
        if method == b"CONNECT": self.request.sendall(b"HTTP/1.1 200 -\r\n\r\n")
        else: host.sendall(re.sub(rb"http://[^/]+", b"", head.replace(login, b""), count=1))
        threading.Thread(target=copy, args=(self.request, host)).start(); copy(host, self.request)
socketserver.ThreadingTCPServer(("127.0.0.1", 3128), Handler).serve_forever()' > /dev/null 2>&1 &
    listens 3128
    proxy=http://me:p%40ss@127.0.0.1:3128
    asked() { xargs < proxied; : > proxied; }
    each() {
        for options in '' '--allow-host server.test' '--secret TOKEN=server.test'; do
            user hh run $options -- sh -c "$who" - https://server.test http://server.test; asked
        done
    }
"#;
const BOTH: &str = "CONNECT server.test:443 GET http://server.test:80/who";

fn behind_a_proxy(script: &str) -> Option<Vec<String>> {
    let seen = with(&["curl"], &[WEB, PROXY, script])?;
    Some(seen.lines().map(|line| line.trim().into()).collect())
}

#[test]
fn every_kind_of_sandbox_goes_through_the_proxy_whether_or_not_the_machine_knows_the_name() {
    let script = r#"
        export HTTPS_PROXY=$proxy HTTP_PROXY=$proxy
        each
        echo '127.0.0.1 localhost' > /etc/hosts
        each
    "#;
    let Some(seen) = behind_a_proxy(script) else { return };
    let each = ["other other", BOTH, "other other", BOTH, "real other", BOTH];
    assert_eq!(seen, [each, each].concat());
}

#[test]
fn neither_a_host_nor_a_command_is_given_the_proxys_password() {
    let script = r#"
        export ALL_PROXY=$proxy
        each > /dev/null
        user hh run --env MARK=present -- sh -c 'cat /proc/[0-9]*/environ 2> /dev/null; true' > environments
        grep -c '^GET /who' heard; grep -ac MARK=present environments
        cat heard environments | grep -aciE 'proxy-authorization|p%40ss' || true
    "#;
    let Some(seen) = behind_a_proxy(script) else { return };
    assert_eq!(seen, ["6", "1", "0"]);
}

#[test]
fn the_variables_say_which_connections_go_through_the_proxy() {
    let cases = [
        ("HTTPS_PROXY=$proxy", "CONNECT server.test:443"),
        ("HTTPS_PROXY= https_proxy=$proxy", "CONNECT server.test:443"),
        ("http_proxy=$proxy", "GET http://203.0.113.1:80/who GET http://server.test:80/who"),
        ("ALL_PROXY=$proxy NO_PROXY=203.0.113.0/24", BOTH),
        ("ALL_PROXY=$proxy no_proxy='a.example, .test'", "GET http://203.0.113.1:80/who"),
        ("ALL_PROXY=$proxy NO_PROXY='*.test'", "GET http://203.0.113.1:80/who"),
        ("ALL_PROXY=$proxy NO_PROXY='*'", ""),
    ];
    // The address comes first, since it stands for the name once that has been looked up.
    let ask = r#"sh -c "$who" - http://203.0.113.1 https://server.test http://server.test"#;
    let script = cases.map(|(set, _)| format!("{set} user hh run -- {ask}; asked\n"));
    let Some(seen) = behind_a_proxy(&script.concat()) else { return };
    assert_eq!(seen, cases.map(|(_, asked)| ["other other other", asked]).concat());
}

#[test]
fn a_silent_name_server_is_waited_for_once_and_not_for_each_connection() {
    let script = r#"
        echo '127.0.0.1 localhost' > /etc/hosts; echo 'hosts: files dns' > /etc/nsswitch.conf
        echo 'options timeout:30 attempts:1' >> /etc/resolv.conf
        perl -MIO::Socket -e '$s = IO::Socket::INET->new(LocalAddr => "127.0.0.53:53", Proto => "udp") or die;
            open LOG, ">", "/run/questions"; fork and exit; close STDOUT; close STDERR;
            while ($s->recv($_, 512)) { syswrite LOG, "address\n" if /\x04test\0\0\x01/ }'
        HTTPS_PROXY=$proxy user hh run --secret TOKEN=server.test -- sh -c "$who" - https://server.test{,,}
        cat questions
    "#;
    let Some(seen) = behind_a_proxy(script) else { return };
    assert_eq!(seen, ["real real real", "address"]);
}

#[test]
fn a_proxy_that_refuses_or_is_down_is_named_and_the_web_is_not_reached_without_it() {
    let script = r#"
        for address in me:wrong@127.0.0.1:3128 127.0.0.1:3129; do
            ALL_PROXY=http://$address user hh run --secret TOKEN=server.test -- curl -s https://server.test/who
        done
        cat heard
    "#;
    let Some(seen) = behind_a_proxy(script) else { return };
    let start = "The sandbox's gateway could not reach server.test:443: this machine's proxy";
    let causes =
        [" answered 407 Proxy Authentication Required", ": Connection refused (os error 111)"];
    assert_eq!(seen, causes.map(|cause| format!("{start}{cause}")));
}

#[test]
fn another_port_that_the_proxy_refuses_is_reached_directly_and_a_reached_port_always_is() {
    let script = r#"
        perl -MIO::Socket -e '$s = IO::Socket::INET->new(LocalAddr => "0.0.0.0:7001", Listen => 9) or die;
            fork and exit; close STDOUT; close STDERR; while ($c = $s->accept) { print $c "direct\n"; close $c }'
        ALL_PROXY=$proxy user hh run --reach 7001 -- \
            bash -c 'cat < /dev/tcp/server.test/7001; cat < /dev/tcp/127.0.0.1/7001'
        asked
    "#;
    let Some(seen) = behind_a_proxy(script) else { return };
    assert_eq!(seen, ["direct", "direct", "CONNECT server.test:7001"]);
}

#[test]
fn the_proxy_is_not_asked_for_a_host_that_the_sandbox_may_not_reach() {
    let script = r#"
        export ALL_PROXY=$proxy; echo '169.254.7.7 near.test' >> /etc/hosts
        user hh run --allow-host other.test -- sh -c "$who" - https://server.test http://server.test | grep -c Blocked
        user hh run -- sh -c "$who" - http://near.test http://169.254.7.7
        asked
    "#;
    let Some(seen) = behind_a_proxy(script) else { return };
    assert_eq!(seen, ["2", "curl:7 curl:7", ""]);
}
