// What an operator is told before the Runner can work on a local bridge, and that it is enough.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, readFileSync } from "node:fs";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { test } from "node:test";
import { connect, createServer, type ConnectionOptions } from "node:tls";
import { promisify } from "node:util";
import { certify } from "../../../workerd/rig/certificates.ts";
import { buildImage } from "../../rig/bridge.ts";
import { folder } from "../../rig/scratch.ts";
import { until } from "../../rig/waiting.ts";
import type { Office } from "../rig/office.ts";
import { assign, FINISH, inImage } from "./issue.ts";

/** Gives "trusted", or the code of the error. */
async function handshake(options: ConnectionOptions) {
  const socket = connect({ host: "127.0.0.1", ...options });
  const outcome = await once(socket, "secureConnect").then(
    () => "trusted",
    (error) => error.code,
  );
  socket.destroy();
  return outcome;
}

export function settingUp(office: Office) {
  const { site, local } = office;
  const thisMachine = { provider: "this-machine", image: office.image };

  async function pressTest(config: object, companyPath = site.companyPath): Promise<string> {
    const form = { name: "Form", driver: "sandbox", config: { provider: "cloudflare", ...config } };
    return (await site.api("POST", `${companyPath}/environments/probe-config`, form)).summary;
  }

  async function errorOfRun(config: object): Promise<string> {
    const { run, agentId } = await assign(office, config, [FINISH]);
    const { error } = await until("the run to end", () => run.state().then((it) => it.finishedAt && it));
    await office.wakeNoMore(agentId);
    return error;
  }

  test("a host that does not trust a local bridge is given the line that mends it", async () => {
    const line = /start the host with `NODE_EXTRA_CA_CERTS='(.*?)'`/;
    const [, file] = line.exec(await pressTest(thisMachine))!;
    assert.equal(line.exec(await errorOfRun(thisMachine))?.[1], file);
    assert.deepEqual(office.packages, [], "the run was not refused at once");

    await site.restart({ NODE_EXTRA_CA_CERTS: file });
    const other = await site.api("POST", "/companies", { name: "Another" });
    for (const companyPath of [site.companyPath, `/companies/${other.id}`])
      assert.match(await pressTest(thisMachine, companyPath), /a container\. .*Runner will work\.$/);

    const [, command] = /run `(.*?)`, and start the host again/.exec(await pressTest(inImage(office)))!;
    await promisify(execFile)("sh", ["-c", command]);
    assert.match(await pressTest(inImage(office)), /will not work yet: .*start the host again/);
    // This stands for the public authority of Cloudflare's certificate.
    appendFileSync(file, readFileSync(office.authority));
    await site.restart();
    assert.match(await pressTest(inImage(office)), /Runner will work\.$/);
  });

  test("the bridge's certificate vouches for loopback alone, even to whoever has its key", async (t) => {
    const ca = readFileSync(join(local.stateDir, "loopback.crt"));
    const port = Number(new URL(local.url).port);
    assert.equal(await handshake({ port, ca }), "trusted");
    assert.equal(await handshake({ port, ca, servername: "localhost" }), "trusted");
    assert.equal(await handshake({ port, ca, servername: "example.com" }), "ERR_TLS_CERT_ALTNAME_INVALID");

    const signer = [
      "-CA",
      join(local.stateDir, "loopback.crt"),
      "-CAkey",
      join(local.stateDir, "loopback-v1.key"),
    ];
    const issued = await certify(
      folder("issued"),
      "other",
      ...signer,
      "-addext",
      "subjectAltName=DNS:example.com",
    );
    const server = createServer(issued).listen(0, "127.0.0.1");
    t.after(() => server.close());
    await once(server, "listening");
    const forged = { port: (server.address() as AddressInfo).port, ca, servername: "example.com" };
    assert.equal(await handshake({ ...forged, rejectUnauthorized: false }), "trusted");
    assert.notEqual(await handshake(forged), "trusted");
  });

  test("a sandbox whose glibc is too old is refused before the run, with the image to use", async () => {
    const context = folder("image");
    const getconf = `printf '#!/bin/sh\\necho glibc 2.36\\n' >/usr/bin/getconf`;
    appendFileSync(join(context, "Dockerfile"), `FROM ${office.image}\nRUN ${getconf}\n`);
    const config = { ...thisMachine, image: (await buildImage(context)).image, installAgents: false };
    const refusal = /needs glibc 2\.39 or later, and this sandbox has 2\.36; .*image to node:24-trixie/;
    assert.match(await pressTest(config), refusal);
    assert.match(await errorOfRun(config), refusal);
  });
}
