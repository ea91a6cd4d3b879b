// What a sandbox with an allow-list can reach through Cloudflare's intercepts and the Worker.

import assert from "node:assert/strict";
import { test } from "node:test";
import { gzipSync } from "node:zlib";

import { accepted, framesOf, hex, pathOf } from "./rig/client.ts";

/** The name under which the Worker finds the tests' site, on ports 80 and 443. */
export const SITE = "localhost";
/** A sandbox has a `localhost` of its own, and any other name leads to the intercepts. */
const CURL = "curl --silent --show-error --connect-to ::outside.test:";

/** The terms of a lease that may reach the site, and has a secret for it in KEY. */
export function guarded() {
  const secret = { name: "KEY", placeholder: `evermore-secret-${hex()}`, value: `real-${hex()}` };
  const egress = { allowedHosts: [SITE], protected: { KEY: [SITE] } };
  const spec = { egress, env: { KEY: secret.placeholder }, secrets: [secret] };
  return { terms: { spec }, secret };
}

/** What the site gets in a header in which the sandbox sends KEY. */
export async function keySeen(bridge, lease, scheme = "https") {
  const seen = await bridge.sh(lease, `${CURL} -H "x-key: $KEY" ${scheme}://${SITE}/`);
  return JSON.parse(seen).headers["x-key"];
}

export function outboundTests(bridge) {
  test("an allowed host is reached untouched, with its secret only over HTTPS, awake or woken", async (t) => {
    const { terms, secret } = guarded();
    const lease = await bridge.acquire({ ...terms, sleeps: true });
    t.after(() => bridge.destroy(lease));
    const curl = (rest) => bridge.sh(lease, `${CURL} ${rest}`);
    assert.equal(await keySeen(bridge, lease), secret.value);
    assert.equal(await keySeen(bridge, lease, "http"), secret.placeholder);
    assert.match(await curl("--include https://other.test/"), /^HTTP\S+ 403.*other\.test/s);
    assert.match(await curl(`--include https://${SITE}/moved`), /^HTTP\S+ 302.*a=1.*b=2/s);
    assert.equal(
      await curl(`-H 'accept-encoding: gzip' https://${SITE}/packed | base64`),
      `${gzipSync("packed", { level: 0 }).toString("base64")}\n`,
    );
    assert.match(await curl(`--head https://${SITE}/sized`), /^content-length: 5\r$/im);
    assert.equal(
      await curl(`--write-out '%header{content-length}' https://${SITE}/sized`),
      "sized5",
    );
    const upload = `head -c 3000000 /dev/zero | ${CURL} --expect100-timeout 0.1 -T - https://${SITE}/`;
    assert.equal(JSON.parse(await bridge.sh(lease, upload)).bytes, 3_000_000);

    accepted(await bridge.post(lease, "sleep", {}));
    assert.equal(await keySeen(bridge, lease), secret.value);
  });

  test("closing the network cuts a stream and a WebSocket that are open", async (t) => {
    const lease = await bridge.acquire(guarded().terms);
    t.after(() => bridge.destroy(lease));
    const talk = `
      const headers = { host: "${SITE}", connection: "upgrade", upgrade: "websocket",
        "sec-websocket-version": 13, "sec-websocket-key": "${Buffer.alloc(16).toString("base64")}" };
      http.get("http://outside.test/", { headers }).on("upgrade", (_, socket) => {
        socket.on("data", (frame) => frame[0] === 0x88 ? process.exit() : console.log("" + frame.subarray(2)));
        socket.write(Buffer.from([0x81, 0x84, 0, 0, 0, 0, ...Buffer.from("echo")]));
      })`;
    const open = [];
    for (const [script, first] of [
      [`${CURL} --no-buffer https://${SITE}/events`, "data: first\n\n"],
      [`node -e '${talk}'`, "echo\n"],
    ]) {
      const frames = framesOf(await bridge.start(lease, script));
      let frame;
      do frame = (await frames.next()).value;
      while (![1, 2, 4].includes(frame.kind));
      assert.equal(String(frame.payload), first);
      open.push(frames);
    }
    accepted(await bridge.call("POST", `${pathOf(lease)}/network`, { close: true }));
    const exits = await Promise.all(open.map((frames) => Array.fromAsync(frames)));
    const [stream, socket] = exits.map((frames) => JSON.parse(frames.at(-1).payload).exitCode);
    assert(stream > 0, "a stream that was cut must not look whole");
    assert.equal(socket, 0);
  });
}
