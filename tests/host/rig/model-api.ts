// Stands in for a model's API, on loopback: an HTTPS server, and the proxy by which a bridge finds it.

import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer as createProxy } from "node:http";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { atEnd, folder } from "./scratch.ts";

const HOST = "api.example.test";

export async function startModelApi() {
  const cwd = folder("model-api");
  const certify = (name: string, more: string) => {
    const args = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=${name} -keyout ${name}.key -out ${name}.pem`;
    execFileSync("openssl", `${args} ${more}`.split(" "), { cwd, stdio: "pipe" });
  };
  certify("ca", "-days 1");
  certify(
    HOST,
    `-CA ca.pem -CAkey ca.key -addext subjectAltName=DNS:${HOST} -addext basicConstraints=CA:FALSE`,
  );
  const [key, cert] = ["key", "pem"].map((ending) => readFileSync(join(cwd, `${HOST}.${ending}`)));
  const keys: unknown[] = [];
  const api = createServer({ key, cert }, (request, response) => {
    keys.push(request.headers["x-api-key"]);
    response.setHeader("connection", "close").end("hello");
  });
  const proxy = createProxy().on("connect", (_, socket) => {
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    api.emit("connection", socket);
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  atEnd(() => proxy.close());
  const { port } = proxy.address() as AddressInfo;
  /** The variables of a bridge that is to reach it. */
  const env = { HTTPS_PROXY: `http://127.0.0.1:${port}`, SSL_CERT_FILE: join(cwd, "ca.pem") };
  return { host: HOST, env, keys };
}
