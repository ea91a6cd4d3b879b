// What passes between a client and its runner.

import assert from "node:assert/strict";
import { createHash, randomBytes } from "node:crypto";
import { test } from "node:test";

import { onEveryBridge, onWorkerd } from "./rig/bridges.ts";
import {
  accepted,
  API,
  assertRefused,
  framesOf,
  hex,
  newId,
  pathOf,
  resultOf,
  TOKEN,
} from "./rig/client.ts";

const NEXT = `next-${hex()}`;

onEveryBridge("requests", { BRIDGE_AUTH_TOKEN_NEXT: NEXT }, (bridge) => {
  test("a command sees no token, in its own environment or any other", async () => {
    const seen = await bridge.sh(
      await bridge.acquire(),
      "env; cat /proc/$PPID/environ /proc/$PPID/cmdline; true",
    );
    assert.match(seen, /PATH=/);
    assert(!seen.includes(TOKEN) && !seen.includes(NEXT));
  });

  test("a body over 8 MiB is refused, with or without a length", async () => {
    const lease = await bridge.acquire();
    const large = new Blob([" ".repeat((8 << 20) + 1)]);
    for (const path of [`${API}/leases/${newId()}`, `${pathOf(lease)}/commands/large`]) {
      for (const body of [large, large.stream()]) {
        assertRefused(await bridge.once("PUT", path, body), 413, "too_large");
      }
    }
    assert.equal(await bridge.sh(lease, "echo alive"), "alive\n");
  });

  test("the runner's errors come through, and cost no lease", async () => {
    const lease = await bridge.acquire();
    const commands = `${pathOf(lease)}/commands`;
    assertRefused(await bridge.call("GET", `${commands}/never`), 404, "unknown_command");
    const start = { argv: ["true"], timeoutMs: 1000, cwd: "/nowhere" };
    assertRefused(await bridge.call("PUT", `${commands}/a`, start), 400, "invalid_cwd", /nowhere/);
    const cancel = await bridge.call("POST", `${commands}/b/control`, {
      key: "k",
      action: "cancel",
    });
    assertRefused(cancel, 404, "unknown_command");
    assert.equal((await bridge.show(lease)).state, "running");
  });

  test("each of a run of requests for the runner counts as activity", async () => {
    const lease = await bridge.acquire();
    const request = async () => accepted(await bridge.post(lease, "directories", { path: "/tmp" }));
    await request();
    await request();
    const before = Date.now() + 20;
    await bridge.waitUntil(before);
    await request();
    const { leases } = await bridge.list();
    assert(leases.find(({ id }) => id === lease.id).lastActiveAt >= before);
  });

  test("output arrives while its command still runs", async () => {
    const lease = await bridge.acquire();
    const response = await bridge.start(lease, "printf working; cat", {
      id: "live",
      stdinOpen: true,
    });
    assert.equal(response.headers.get("content-type"), "application/vnd.evermore.frames");
    for await (const { kind, payload } of framesOf(response)) {
      if (kind !== 1) continue;
      assert.equal(payload.toString(), "working");
      break;
    }
    assert.equal((await bridge.finish(lease, "live")).stdout, "working");
  });

  test("stdin goes in exactly, by offset", async () => {
    const lease = await bridge.acquire();
    const input = randomBytes(3 << 20);
    const response = await bridge.start(lease, "sha256sum", { id: "sum", stdinOpen: true });
    for (let state = { received: 0, room: 256 << 10 }; !state.closed;) {
      const to = Math.min(input.length, state.received + state.room);
      const path = `${pathOf(lease)}/commands/sum/stdin?offset=${state.received}&end=${to === input.length}`;
      state = accepted(await bridge.call("PUT", path, input.subarray(state.received, to)));
    }
    assert.equal(
      (await resultOf(response)).stdout,
      `${createHash("sha256").update(input).digest("hex")}  -\n`,
    );
  });
});

onWorkerd("the register", {}, (bridge) => {
  test("a command never touches the register, from its start to its last ack", async () => {
    const lease = await bridge.acquire();
    const calls = () => bridge.control(`/register-calls?id=${lease.id}`);
    // This waits for all that the lease has to tell the register of its start.
    accepted(await bridge.call("GET", `${API}/usage?since=0&by=day`));
    const before = await calls();
    assert(before.worker > 0 && before.lease > 0, "the rig counts nothing");

    const id = await bridge.leave(lease, "cat");
    const path = `${pathOf(lease)}/commands/${id}`;
    accepted(await bridge.call("PUT", `${path}/stdin?offset=0&end=true`, "echoed"));
    const output = await bridge.fetch("GET", `${path}/output?offset=0`);
    assert.equal((await resultOf(output)).stdout, "echoed");
    accepted(await bridge.call("POST", `${path}/ack`, { offset: "echoed".length }));
    assert.equal(await bridge.sh(lease, "echo another"), "another\n");
    assert.deepEqual(await calls(), before);
  });
});
