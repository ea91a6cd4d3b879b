// What a visitor's request meets on its way through the Worker, a lease's object and a container's port.

import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { gzipSync } from "node:zlib";

import { accepted, API, hex, pathOf, PROTOCOL, TOKEN } from "./rig/client.ts";
import { siteScript, Visitor } from "./rig/site.ts";

const PORT = 3000;

async function expose(bridge, lease) {
  const token = hex();
  const host = `${PORT}-${token}.previews.test`;
  const asked = { port: PORT, token, url: `http://${host}`, ttlMs: 3_600_000 };
  accepted(await bridge.post(lease, "previews", asked));
  return new Visitor(bridge, host);
}

export function previewTests(bridge) {
  test("a preview passes requests, replies and WebSockets untouched, until it is revoked", async (t) => {
    const lease = await bridge.acquire({ spec: { network: "none" } });
    t.after(() => bridge.destroy(lease));
    const visitor = await expose(bridge, lease);
    assert.match(String((await visitor.get("/")).body), /listen/);
    await bridge.sh(lease, siteScript(PORT));

    const headers = {
      authorization: `Bearer ${TOKEN}`,
      cookie: "CF_Authorization=access; own=1",
      "cf-access-client-secret": "access",
      expect: "100-continue",
    };
    const path = `${API}/leases?a=%2F`;
    const upload = { method: "PUT", headers, body: Buffer.alloc(3 << 20) };
    const seen = JSON.parse((await visitor.get(path, upload)).body);
    assert.deepEqual([seen.url, seen.bytes, seen.headers.cookie], [path, 3 << 20, "own=1"]);
    assert.doesNotMatch(JSON.stringify(seen.headers), /authorization|access|evermore/i);
    const own = await visitor.get("/missing", { headers: { authorization: "Bearer own" } });
    assert.deepEqual([own.status, JSON.parse(own.body).headers.authorization], [404, "Bearer own"]);

    for (const climb of ["/../status", "/%2e%2E/status", "/..\\status"])
      assert.equal(JSON.parse((await visitor.get(climb)).body).url, "/status");

    const moved = await visitor.get("/moved");
    assert.deepEqual(
      [moved.status, moved.headers.location, moved.headers["set-cookie"]],
      [302, "/elsewhere", ["a=1", "b=2"]],
    );
    const packed = await visitor.get("/packed", { headers: { "accept-encoding": "gzip" } });
    assert.deepEqual(packed.body, gzipSync("packed", { level: 0 }));

    const events = await visitor.open("/events");
    const socket = await visitor.socket();
    assert.equal(String((await once(events, "data"))[0]), "data: first\n\n");
    // A WebSocket is told that it is over, or else is just cut.
    socket.on("data", () => socket.destroy());
    const cut = [events, socket].map(
      (it) => new Promise((resolve) => it.on("error", () => {}).on("close", resolve)),
    );
    accepted(await bridge.call("DELETE", `${pathOf(lease)}/previews/${PORT}`));
    await Promise.all(cut);

    for (const refused of [visitor, new Visitor(bridge, `${PORT}-${hex()}.previews.test`)]) {
      const { status, headers } = await refused.get("/", {
        headers: { authorization: `Bearer ${TOKEN}` },
      });
      assert.deepEqual([status, headers["evermore-bridge"]], [404, PROTOCOL]);
      assert.match(headers["content-type"], /^text\/html/);
    }
  });
}
