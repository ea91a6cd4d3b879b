// The tarball, and the launcher in it.

import assert from "node:assert/strict";
import { execFileSync, fork, spawnSync } from "node:child_process";
import { once } from "node:events";
import { chmodSync, existsSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test, type TestContext } from "node:test";
import { pluginManifestV1Schema } from "@paperclipai/shared";
import { BINARY, HARNESS, NAME, TARBALL, unpack } from "./rig/package.ts";
import { descendants, isAlive, kill } from "./rig/processes.ts";
import { folder } from "./rig/scratch.ts";
import { until } from "./rig/waiting.ts";

const root = unpack();
const about = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
const manifest = (await import(join(root, about.paperclipPlugin.manifest))).default;

/** Forks the worker as the host does, and waits until it answers. */
async function forkWorker(t: TestContext, from = root, PATH = "") {
  const launcher = fork(join(from, "dist/worker.js"), {
    stdio: ["pipe", "pipe", 2, "ipc"],
    env: { PATH },
    execArgv: [],
  });
  t.after(() => launcher.kill("SIGKILL"));
  const exited = once(launcher, "exit");
  launcher.stdin!.write('{"jsonrpc":"2.0","id":1,"method":"health"}\n');
  const [reply] = await Promise.race([once(launcher.stdout!, "data"), exited]);
  assert.deepEqual(JSON.parse(reply).result, { status: "ok" });
  const [worker] = descendants(launcher.pid!);
  t.after(() => isAlive(worker) && kill(worker));
  return { launcher, exited, worker };
}

function withoutBinaries() {
  const copy = unpack();
  rmSync(join(copy, "bin"), { recursive: true });
  return copy;
}

test("the package depends on nothing and runs nothing at install", () => {
  assert.equal(about.name, NAME);
  assert.deepEqual(
    Object.keys(about).filter((key) => /dependencies|scripts/i.test(key)),
    [],
  );
  assert.deepEqual(about.evermorePlugin, about.paperclipPlugin);
  assert.equal(about.paperclipPlugin.worker, manifest.entrypoints.worker);
  assert.equal(about.version, manifest.version);
});

test("the manifest passes the host's own validator, which drops nothing from it", () => {
  assert.deepEqual(JSON.parse(JSON.stringify(pluginManifestV1Schema.parse(manifest))), manifest);
});

test("plugin.wasm is a component that the binary can load", () => {
  const printed = execFileSync(join(root, BINARY), ["--component", join(root, "plugin.wasm"), "manifest"]);
  assert.deepEqual(JSON.parse(String(printed)), manifest);
});

test("the template's runner is an x86-64 program that needs no loader", () => {
  const elf = readFileSync(join(root, "bridge-template/runner/evermore-runner"));
  const [X86_64, INTERPRETER] = [62, 3];
  assert.deepEqual([elf.toString("latin1", 0, 4), elf.readUInt16LE(18)], ["\x7fELF", X86_64]);
  const [start, size, count] = [Number(elf.readBigUInt64LE(32)), elf.readUInt16LE(54), elf.readUInt16LE(56)];
  const segments = Array.from({ length: count }, (_, index) => elf.readUInt32LE(start + index * size));
  assert.ok(count > 0 && !segments.includes(INTERPRETER));
});

test("npx runs `init` from the tarball, offline, and the bridge it writes needs no Rust", () => {
  const cwd = folder("npx");
  const args = ["--yes", "--offline", `file:${TARBALL}`, "init", "my-bridge"];
  execFileSync("npx", args, { cwd, env: { PATH: process.env.PATH, HOME: cwd }, stdio: "pipe" });
  assert.ok(existsSync(join(cwd, "my-bridge/runner/evermore-runner")));
  assert.match(readFileSync(join(cwd, "my-bridge/Dockerfile"), "utf8"), /^ARG RUNNER=prebuilt$/m);
});

test("the command line's exit status comes through the launcher", () => {
  const args = [join(root, "dist/cli.js"), "run", "--", "sh", "-c", "cat; exit 9"];
  const env = { PATH: process.env.PATH, HOME: folder("home") };
  const { status, stdout } = spawnSync(process.execPath, args, { env, input: "a\0b", encoding: "utf8" });
  assert.deepEqual({ status, stdout }, { status: 9, stdout: "a\0b" });
});

for (const signal of ["SIGKILL", "SIGTERM"] as const) {
  test(`${signal} for the launcher ends the worker, though its pipes stay open`, async (t) => {
    const { launcher, worker } = await forkWorker(t);
    // Node would close the pipe as it saw the launcher exit.
    t.mock.method(launcher.stdin!, "destroy", () => launcher.stdin);
    t.after(() => launcher.stdin!.end());
    launcher.kill(signal);
    await until("the worker to end", () => !isAlive(worker));
  });
}

test("SIGKILL for the worker ends the launcher in the same way", async (t) => {
  const { exited, worker } = await forkWorker(t);
  kill(worker);
  assert.deepEqual(await exited, [null, "SIGKILL"]);
});

test("both end when the host goes away", async (t) => {
  const { launcher, exited, worker } = await forkWorker(t);
  launcher.stdin!.end();
  assert.deepEqual(await exited, [0, null]);
  assert.ok(!isAlive(worker));
});

test("a binary that has lost its executable bit still runs", async (t) => {
  const copy = unpack();
  chmodSync(join(copy, BINARY), 0o644);
  assert.equal((await forkWorker(t, copy)).worker.argv[0], join(copy, BINARY));
});

test("with no binary for the platform, the first of the same version on PATH is used", async (t) => {
  const [copy, itself, older, same] = [withoutBinaries(), folder("itself"), folder("older"), folder("same")];
  symlinkSync(join(copy, "dist/cli.js"), join(itself, "host-harness"));
  writeFileSync(join(older, "host-harness"), "#!/bin/sh\necho host-harness 0.1.0\n", { mode: 0o755 });
  symlinkSync(HARNESS, join(same, "host-harness"));
  const { worker } = await forkWorker(t, copy, [itself, older, same].join(":"));
  assert.deepEqual(worker.argv.slice(1), ["worker", "--exit-with-parent"]);
});

test("with none on PATH either, the launcher says how to get one", () => {
  const options = { env: { PATH: folder("empty") }, encoding: "utf8" } as const;
  const { status, stdout, stderr } = spawnSync(
    process.execPath,
    [join(withoutBinaries(), "dist/worker.js")],
    options,
  );
  assert.deepEqual({ status, stdout }, { status: 125, stdout: "" });
  assert.match(
    stderr,
    /^error: this package has no binary that runs on \w+-\w+, .*\n {2}hint: .*cargo install/,
  );
});
