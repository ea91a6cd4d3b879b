"""A web server for port 4000 of a sandbox. `GET /become/MANNER` changes how it takes connections."""

import hashlib, http.server, socket, ssl, subprocess, sys

subprocess.run(
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=elsewhere"
    " -keyout site.pem -out site.pem".split(),
    check=True,
)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("site.pem")
manner = sys.argv[1]
GOS_REFUSAL = b"HTTP/1.0 400 Bad Request\r\n\r\nClient sent an HTTP request to an HTTPS server.\n"


class Handler(http.server.BaseHTTPRequestHandler):
    def answer(self, body, headers=(), status=200):
        self.send_response(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def do_GET(self):
        global manner
        _, order, argument = (self.path + "/").split("/")[:3]
        if order == "become":
            manner = argument
            self.answer("done")
        elif order == "header":
            self.answer(",".join(self.headers.get_all(argument, [])))
        elif order == "cookies":
            self.answer("", [("set-cookie", f"c{number}=1") for number in range(int(argument))])
        elif order == "large":
            self.answer("x" * int(argument))
        elif order == "bad":
            self.answer("No TLS setting was given", status=400)
        else:
            self.answer("https" if isinstance(self.request, ssl.SSLSocket) else "http")

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.answer(hashlib.sha256(body).hexdigest())


class Server(http.server.ThreadingHTTPServer):
    def finish_request(self, connection, address):
        if manner == "http":
            Handler(connection, address, self)
        elif manner == "https-like-go" and connection.recv(1, socket.MSG_PEEK) != b"\x16":
            connection.recv(65536)
            connection.sendall(GOS_REFUSAL)
        else:
            with tls.wrap_socket(connection, server_side=True) as secure:
                Handler(secure, address, self)


http.client._MAXHEADERS = 1000
server = Server(("127.0.0.1", 4000), Handler)
open("listening", "w").close()
server.serve_forever()
