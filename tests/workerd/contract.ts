// What the template may rely on from `ctx.container`. contract.test.ts holds the double to it, and
// ../docker/wrangler-dev.test.ts holds workerd with Docker to it.

import assert from "node:assert/strict";
import { constants } from "node:os";
import { join } from "node:path";
import { test } from "node:test";

import { hex, newId, resultOf, until } from "./rig/client.ts";
import { AUTHORITY_FILE } from "./rig/machine.ts";

export const CONTRACT_WORKER = join(import.meta.dirname, "worker/contract-entry.ts");

const RUNNER_PORT = 8420;

/** The container of a new Durable Object. */
class Subject {
  key = hex(32);
  #url;

  constructor(url) {
    this.#url = `${url}/${newId()}`;
  }

  /** Gives `running`, and one of `value`, `rejected` and `threw`. */
  async call(action, details = {}) {
    const body = JSON.stringify({ action, ...details });
    const response = await fetch(this.#url, { method: "POST", body });
    return response.ok ? response.json() : assert.fail(await response.text());
  }

  async running() {
    return (await this.call("images")).running;
  }

  async start(changes = {}) {
    const image = changes.containerSnapshot ? undefined : (await this.call("images")).value.sandbox;
    const env = { EVERMORE_RUNNER_KEY: this.key };
    const options = { image, env, instance: "standard-1", enableInternet: false, ...changes };
    return this.call("start", { options });
  }

  fetch(changes = {}) {
    const request = { number: RUNNER_PORT, url: "http://runner/status", key: this.key };
    return this.call("fetch", { ...request, ...changes });
  }

  async sh(script) {
    const url = `http://runner/commands/${hex(8)}`;
    const ran = await this.call("run", { number: RUNNER_PORT, url, key: this.key, script });
    const { stdout, stderr } = await resultOf(new Response(Buffer.from(ran.value)));
    return stdout + stderr;
  }

  /** Asks through a new port each time, until the runner answers. */
  async bootId() {
    const { status, body } = await until("it listens", async () => (await this.fetch()).value);
    assert.equal(status, 200, JSON.stringify(body));
    return body.bootId;
  }

  async boot(changes) {
    assert.deepEqual(await this.start(changes), { running: true });
    return this.bootId();
  }
}

/** Declares the tests. `worker.url` serves CONTRACT_WORKER by the time that they run. */
export function containerContract(worker) {
  function newSubject(t) {
    const container = new Subject(worker.url);
    t.after(() => container.call("destroy"));
    return container;
  }
  const clause = (title, check) => test(title, (t) => check(newSubject(t), t));

  clause("before a start, only destroy() may be called, and does nothing", async (container) => {
    assert.deepEqual(Object.keys((await container.call("images")).value), ["sandbox"]);
    assert.deepEqual(await container.call("destroy"), { running: false });
    assert.match((await container.call("monitor")).rejected.message, /not running/);
    assert.match((await container.call("signal", { number: 15 })).threw.message, /not running/);
  });

  clause("start() throws for an unknown size, and while one runs", async (container) => {
    const { threw, running } = await container.start({ instance: "huge" });
    assert.deepEqual([threw.message, running], ["Invalid container instance type.", false]);
    const bootId = await container.boot();
    assert.match((await container.start()).threw.message, /already running/);
    assert.equal(await container.bootId(), bootId);
  });

  clause(
    "only its own port answers, over plain HTTP, with or without internet",
    async (container) => {
      for (const enableInternet of [false, true]) {
        await container.boot({ enableInternet });
        assert.equal((await container.fetch({ key: hex(32) })).value.status, 401);
        assert.match((await container.fetch({ number: 8421 })).rejected.message, /not listening/);
        assert.match((await container.fetch({ url: "https://runner/" })).rejected.message, /HTTP/);
        await container.call("destroy");
      }
    },
  );

  clause("destroy() returns once it has stopped, and the next start is new", async (container) => {
    const first = await container.boot();
    const watching = container.call("monitor");
    assert.deepEqual(await container.call("destroy"), { running: false });
    assert.equal((await watching).rejected.exitCode, 137);
    assert((await container.fetch()).rejected);
    assert.notEqual(await container.boot(), first);
  });

  clause(
    "an exit with an error rejects monitor() with its code, now and later",
    async (container) => {
      // The runner refuses to start with no key.
      await container.start({ env: {} });
      const rejected = { message: "Container exited with unexpected exit code: 1", exitCode: 1 };
      assert.deepEqual(await container.call("monitor"), { rejected, running: false });
      assert.deepEqual(await container.call("monitor"), { rejected, running: false });
    },
  );

  clause("a clean exit ends `running` unwatched, and resolves monitor()", async (container) => {
    await container.boot();
    await container.call("signal", { number: constants.signals.SIGTERM });
    await until("it stops", async () => !(await container.running()));
    assert.deepEqual(await container.call("monitor"), { running: false });
  });

  clause("an unknown image gets past start(), and rejects monitor()", async (container) => {
    assert.deepEqual(await container.start({ image: "absent" }), { running: true });
    const { rejected, running } = await container.call("monitor");
    assert.deepEqual([rejected, running], [{ message: "Container failed to start" }, false]);
    await container.boot();
  });

  clause("with an inactivity timeout, a new instance of the object finds it", async (container) => {
    const bootId = await container.boot();
    const zero = await container.call("setInactivityTimeout", { number: 0 });
    assert(zero.threw ?? zero.rejected);
    assert.deepEqual(await container.call("setInactivityTimeout", { number: 60_000 }), {
      running: true,
    });
    assert((await container.call("abort")).lost);
    assert.equal(await container.running(), true);
    assert.equal(await container.bootId(), bootId);
    await container.call("signal", { number: constants.signals.SIGKILL });
    assert.equal((await container.call("monitor")).rejected.exitCode, 137);
  });

  clause(
    "a snapshot has the files of its moment, and any object can start from it",
    async (container, t) => {
      assert.match((await container.call("snapshotContainer")).rejected.message, /not running/);
      const bootId = await container.boot();
      await container.sh("echo before > /workspace/note");
      const { value: containerSnapshot } = await container.call("snapshotContainer");
      assert(containerSnapshot.size > 0);
      await container.sh("echo after > /workspace/note");
      assert.equal(await container.bootId(), bootId);
      await container.call("destroy");

      const { threw } = await container.start({ containerSnapshot, image: "any" });
      assert.match(threw.message, /mutually exclusive/);
      for (const restored of [container, newSubject(t)]) {
        await restored.boot({ containerSnapshot: { id: containerSnapshot.id } });
        assert.equal(await restored.sh("cat /workspace/note; rm /workspace/note"), "before\n");
      }
    },
  );

  clause("an unknown snapshot gets past start(), and rejects monitor()", async (container) => {
    const containerSnapshot = { id: crypto.randomUUID() };
    assert.deepEqual(await container.start({ containerSnapshot }), { running: true });
    const { rejected, running } = await container.call("monitor");
    // The first is workerd's text for any failure. The double says what live accounts report.
    assert.match(rejected.message, /^(Container failed to start|Snapshot ".+" was not found\.)$/);
    assert.equal(running, false);
  });

  clause(
    "intercepts take ports 80 and 443 of any name, and outlast the object",
    async (container) => {
      await container.start();
      assert.deepEqual(await container.call("intercept", { props: { round: 1 } }), {
        running: true,
      });
      await container.bootId();
      await container.call("setInactivityTimeout", { number: 60_000 });
      await container.sh(`until [ -s ${AUTHORITY_FILE} ]; do sleep 0.05; done`);
      const curl = (url) =>
        container.sh(`curl -s --cacert ${AUTHORITY_FILE} ${url} || printf closed`);
      const assertReached = async (url, props) =>
        assert.deepEqual(JSON.parse(await curl(url)), { url, host: "outside.test", props });
      await assertReached("http://outside.test/a?b", { round: 1 });
      for (const url of ["http://outside.test:8080/", "https://outside.test:8443/"])
        assert.equal(await curl(url), "closed");

      assert((await container.call("abort")).lost);
      await assertReached("https://outside.test/", { round: 1 });
      await container.call("intercept", { props: { round: 2 } });
      await assertReached("https://outside.test/", { round: 2 });
    },
  );
}
