//! A host on the internet, as a [made-up machine](crate::machine) sees it.

use end_to_end::has_program;

use crate::machine::on_a_machine;

/// `server.test` is at an address that no interface has, and so stands for a host elsewhere. The
/// machine trusts its certificate, and `$TOKEN` is a secret for it.
const INTERNET: &str = r#"
    ip route add local 203.0.113.0/24 dev lo
    rm /etc/hosts; printf '127.0.0.1 localhost\n203.0.113.1 server.test\n' > /etc/hosts
    rm -f /etc/resolv.conf; echo 'nameserver 127.0.0.53' > /etc/resolv.conf
    new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'
    $new -subj /CN=authority -keyout authority.key -out authority.crt 2> /dev/null
    $new -subj /CN=server.test -keyout server.key -out server.crt -CA authority.crt -CAkey authority.key \
        -addext subjectAltName=DNS:server.test -addext basicConstraints=CA:FALSE 2> /dev/null
    export SSL_CERT_FILE=/run/authority.crt TOKEN=the-real-value-of-the-token
    listens() { for _ in $(seq 3000); do ss -Hltn "sport = $1" | grep -q . && return; sleep .02; done; false; }
"#;

/// Serves ports 80 and 443, and adds each request's head to `/run/heard`. `$who` asks each URL that
/// it is given what became of the header `X-Key`.
///
/// | path | answer |
/// |---|---|
/// | `/who` | `real` if that header has the secret, and else `other` |
/// | `/stream`, `/upgrade` | the same as a header, and then each byte that it is sent, at once |
/// | `/close`, `/reset` | a body with no length, which ends that way once `/go` has been asked for |
/// | `/mirror` | the request's headers |
/// | `/git/…` | the files of `/run/git`, for the secret as a password |
/// | any other | a Maven project, with no length and no `close_notify` |
pub const WEB: &str = r#"
    : > heard
    /usr/bin/python3 -c '
import base64, http.server, os, socket, ssl, struct, threading
token = os.environ["TOKEN"]
go = threading.Semaphore(0)
http.client._MAXHEADERS = 1000
class Handler(http.server.SimpleHTTPRequestHandler):
    def begin(self, status, *headers):
        self.wfile.write("\r\n".join([f"HTTP/1.1 {status} -", *headers, "", ""]).encode())
    def echo(self):
        while piece := self.rfile.read1(): self.wfile.write(piece)
    def do_GET(self):
        with open("heard", "a") as heard: heard.write(f"{self.requestline}\n{self.headers}")
        key = "real" if self.headers["x-key"] == token else "other"
        if self.path == "/who":
            self.begin(200, "connection: close", f"content-length: {len(key)}"); self.wfile.write(key.encode())
        elif self.path == "/stream":
            self.begin(200, f"x-key: {key}", "transfer-encoding: chunked"); self.echo()
        elif self.path == "/upgrade":
            self.begin(101, f"x-key: {key}", "connection: upgrade", "upgrade: websocket"); self.echo()
        elif self.path in ("/close", "/reset"):
            self.begin(200); self.wfile.write(b"begun\n"); go.acquire()
            if self.path == "/reset":
                self.request.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                os.close(self.request.detach())
        elif self.path == "/mirror":
            self.begin(204, *map(": ".join, self.headers.items()))
        elif self.path == "/go":
            go.release(); self.begin(204)
        elif self.path.startswith("/git/"):
            login = base64.b64decode(self.headers.get("authorization", "")[6:]).decode()
            if login.endswith(":" + token): super().do_GET()
            else: self.begin(401, "www-authenticate: Basic realm=git", "connection: close")
        else:
            self.begin(200, "content-type: text/plain")
            self.wfile.write(b"<project><modelVersion>4.0.0</modelVersion><groupId>g</groupId>"
                b"<artifactId>parent</artifactId><version>1</version><packaging>pom</packaging></project>")
    do_POST = do_GET
plain, secure = [http.server.ThreadingHTTPServer(("203.0.113.1", port), Handler) for port in (80, 443)]
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER); tls.load_cert_chain("server.crt", "server.key")
secure.socket = tls.wrap_socket(secure.socket, server_side=True, do_handshake_on_connect=False)
threading.Thread(target=plain.serve_forever).start(); secure.serve_forever()' > /dev/null 2>&1 &
    listens 443
    who='for url; do curl -sm 60 -H "X-Key: $TOKEN" $url/who || printf "curl:$?"; printf " "; done; echo'
"#;

/// Runs these scripts in turn on a machine that has that host, if this one has these programs.
pub fn with(programs: &[&str], scripts: &[&str]) -> Option<String> {
    let has_all = programs.iter().all(|name| has_program(name));
    has_all.then(|| on_a_machine(&format!("{INTERNET}{}", scripts.concat())))?
}
