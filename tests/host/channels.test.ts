// Duplex channels, login terminals and overlapping transfers, driven by the host's own worker manager.

import assert from "node:assert/strict";
import { randomBytes, randomUUID } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, describe, test } from "node:test";
import { startLocalBridge, startTemplate, type Bridge } from "./rig/bridge.ts";
import { unpack } from "./rig/package.ts";
import { allProcesses } from "./rig/processes.ts";
import { startRelay } from "./rig/relay.ts";
import { folder } from "./rig/scratch.ts";
import { until } from "./rig/waiting.ts";
import { startWorker } from "./rig/worker.ts";

const KIB = 1024;
const root = unpack();
// By default the host gives a channel up when more than 384 KiB are written in one go.
const worker = await startWorker(root, { duplexChannelLimits: { maxPendingWriteBytes: 64 * KIB * KIB } });

// The host kills a worker that breaks the rules of a channel.
afterEach(async () => assert.deepEqual(await worker.handle.call("health", {}), { status: "ok" }));

/** Collects what a channel or a terminal says. */
function listen(session: { onData(listener: (chunk: Uint8Array | string) => void): void }) {
  const chunks: Buffer[] = [];
  session.onData((chunk) => chunks.push(Buffer.from(chunk)));
  const length = () => chunks.reduce((sum, chunk) => sum + chunk.length, 0);
  const bytes = () => Buffer.concat(chunks);
  return { length, bytes, says: (text: string) => until(JSON.stringify(text), () => bytes().includes(text)) };
}

/** A script that runs until it is killed, and a way to see whether it does. */
function lingering() {
  const name = `lingering-${randomUUID()}`;
  const script = `exec sh -c 'echo up; while sleep 1; do :; done' ${name}`;
  return { script, isRunning: () => allProcesses().some(({ argv }) => argv.at(-1) === name) };
}

describe("on the local bridge", async () => cases(await startLocalBridge()));
describe("on the template, on workerd", async () => cases(await startTemplate(root)));

async function cases(bridge: Bridge) {
  const relay = await startRelay(bridge.url);
  const config = { ...bridge.config, bridgeBaseUrl: relay.url };
  const sandbox = await worker.acquire(config);

  test("a channel carries every byte both ways and in order, however the writes are sized", async () => {
    const pieces = [256 * KIB, ...Array.from({ length: 200 }, (_, index) => 1 + index * 7), 256 * KIB].map(
      (size) => randomBytes(size),
    );
    const sent = Buffer.concat(pieces);
    const channel = await sandbox.openChannel(`echo noise >&2; head -c ${sent.length}; exit 7`);
    const heard = listen(channel);
    for (const piece of pieces) channel.write(piece);
    assert.deepEqual(await channel.wait(), { exitCode: 7 });
    assert.ok(heard.bytes().equals(sent));
    await channel.close();
  });

  test("a channel loses and repeats nothing when its connections are cut", async () => {
    const channel = await sandbox.openChannel("cat");
    const heard = listen(channel);
    const sent: Buffer[] = [];
    for (let round = 0; round < 6; round++) {
      const before = Buffer.concat(sent).length;
      for (const piece of Array.from({ length: 8 }, () => randomBytes(200 * KIB))) {
        sent.push(piece);
        channel.write(piece);
      }
      await until("some of the echo", () => heard.length() > before);
      assert.ok(relay.cut() > 0);
    }
    await until("all of the echo", () => heard.length() >= Buffer.concat(sent).length);
    assert.ok(heard.bytes().equals(Buffer.concat(sent)));
    await channel.close();
  });

  test("output far larger than the sandbox's log arrives whole", async () => {
    const channel = await sandbox.openChannel("read go; head -c 40000000 /dev/zero");
    const heard = listen(channel);
    channel.write(Buffer.from("go\n"));
    assert.deepEqual(await channel.wait(), { exitCode: 0 });
    assert.equal(heard.length(), 40_000_000);
    await channel.close();
  });

  test("input waits for a command that is not reading yet, and holds up no other call", async () => {
    const channel = await sandbox.openChannel(
      `until [ -e go ]; do sleep 0.1; done; head -c ${96 * 256 * KIB} | wc -c`,
    );
    const heard = listen(channel);
    for (let count = 0; count < 96; count++) channel.write(Buffer.alloc(256 * KIB));
    assert.equal((await sandbox.shell("touch go")).exitCode, 0);
    assert.deepEqual(await channel.wait(), { exitCode: 0 });
    assert.equal(Number(heard.bytes()), 96 * 256 * KIB);
    await channel.close();
  });

  for (const action of ["kill", "close"]) {
    test(`the host's ${action} ends a channel's command`, async () => {
      const command = lingering();
      const channel = await sandbox.openChannel(command.script);
      await listen(channel).says("up");
      assert.ok(command.isRunning());
      await channel[action]();
      assert.deepEqual(await channel.wait(), { exitCode: null });
      await until("the command to end", () => !command.isRunning());
      await channel.close();
    });
  }

  test("a worker that shuts down ends its channels' commands", async () => {
    const [other, command] = [await startWorker(root), lingering()];
    await listen(await (await other.acquire(config)).openChannel(command.script)).says("up");
    await other.handle.stop();
    await until("the command to end", () => !command.isRunning());
  });

  test("a channel whose lease is destroyed is reported as ended", async () => {
    const doomed = await worker.acquire(config);
    const channel = await doomed.openChannel("echo up; sleep 600");
    await listen(channel).says("up");
    await doomed.release();
    assert.equal((await channel.wait()).exitCode, null);
    await channel.close();
    await assert.rejects(doomed.openChannel("cat"), /holds no lease|lease lost/);
  });

  test("cancelling a reusable lease's work ends its channels, and gives a receipt", async () => {
    const [kept, command] = [
      await worker.acquire({ ...config, reuseLease: true, keepAlive: true }),
      lingering(),
    ];
    const channel = await kept.openChannel(command.script);
    await listen(channel).says("up");
    const receipt = await kept.release({ cancelActiveWork: true });
    assert.deepEqual(receipt, { providerLeaseId: kept.lease.providerLeaseId, state: "stopped" });
    assert.ok(!command.isRunning());
    assert.equal((await channel.wait()).exitCode, null);
    await channel.close();
  });

  test("an open that can't work fails, and its close is still answered", async () => {
    const open = (change: object) =>
      worker.handle.openDuplexChannel({ ...sandbox.route, command: ["cat"], ...change });
    await assert.rejects(open({ providerLeaseId: "never-acquired" }), /holds no lease "never-acquired"/);
    await assert.rejects(open({ companyId: randomUUID() }), /holds no lease/);
    await assert.rejects(open({ command: [] }), /program|argv/);
    await assert.rejects(open({ command: "cat" }), /invalid params/);
  });

  test("a write with the wrong ids or a damaged body reaches no command", async () => {
    const hostRouteId = randomUUID();
    const ids = await worker.handle.call("duplexChannelOpen", {
      ...sandbox.route,
      hostRouteId,
      command: ["sleep", "600"],
    });
    const write = (change: object) =>
      worker.handle.call("duplexChannelWrite", { ...ids, data: "AA==", ...change });
    await assert.rejects(write({ hostRouteId: "another" }), /no open channel/);
    await assert.rejects(write({ workerSessionId: "another" }), /no open channel/);
    await assert.rejects(write({ data: "not base64!" }), /not base64/);
    assert.deepEqual(await worker.handle.call("duplexChannelClose", { hostRouteId }), ids);
    assert.deepEqual(await worker.handle.call("duplexChannelClose", { hostRouteId }), { hostRouteId });
  });

  test("a login runs on a terminal, in a private home, and no character of its output is split", async () => {
    await sandbox.installStandIns();
    const sessionHome = `/tmp/paperclip-adapter-login/${randomUUID()}`;
    const terminal = await worker.handle.openLoginPtySession({
      ...sandbox.route,
      loginCommandKey: "grok",
      sessionHome,
    });
    const heard = listen(terminal);
    await heard.says(`${sessionHome} has mode 700`);
    terminal.write("x");
    assert.deepEqual(await terminal.wait(), { exitCode: 3 });
    assert.match(heard.bytes().toString(), /700\r\n🙂$/);
    await terminal.close();
    await sandbox.shell(`rmdir ${sessionHome}`);
  });

  test("a login takes only the known commands, and only a home of the host's shape", async () => {
    const sessionHome = `/tmp/paperclip-adapter-login/${randomUUID()}`;
    const params = { ...sandbox.route, hostRouteId: "login", loginCommandKey: "codex", sessionHome };
    await assert.rejects(
      worker.handle.call("loginPtyOpen", { ...params, loginCommandKey: "sh" }),
      /unknown variant `sh`/,
    );
    await assert.rejects(
      worker.handle.call("loginPtyOpen", { ...params, sessionHome: "/tmp" }),
      /sessionHome must be/,
    );
    assert.deepEqual(await worker.handle.call("loginPtyClose", { hostRouteId: "login" }), {
      hostRouteId: "login",
    });
  });

  test("transfers on one lease overlap, in both directions", async () => {
    const [local, remote] = [folder("files"), sandbox.lease.metadata.remoteCwd];
    const names = ["a", "b", "c", "d"];
    const sync = (
      method: string,
      sourcePath: string,
      targetPath: string,
      postUploadCommands: object[] = [],
    ) =>
      sandbox.call(method, {
        lease: sandbox.lease,
        operations: [
          { operationId: sourcePath, files: [{ kind: "file", sourcePath, targetPath }], postUploadCommands },
        ],
      });
    // None can finish until all have arrived.
    const command = `until ${names.map((name) => `[ -e ${remote}/in/${name} ]`).join(" && ")}; do sleep 0.1; done`;
    for (const name of names) writeFileSync(join(local, name), randomBytes(500 * KIB));
    await Promise.all(
      names.map((name) =>
        sync("environmentSyncIn", join(local, name), `${remote}/in/${name}`, [{ command }]),
      ),
    );
    await Promise.all(
      names.map((name) => sync("environmentSyncOut", `${remote}/in/${name}`, join(local, "back", name))),
    );
    for (const name of names)
      assert.ok(readFileSync(join(local, "back", name)).equals(readFileSync(join(local, name))));
  });
}
