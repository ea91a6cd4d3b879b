// The template as an operator gets it: a folder that stands alone.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";

const ROOT = join(import.meta.dirname, "../..");
const TEMPLATE = join(ROOT, "bridge/cloudflare");
const read = (...path) => readFileSync(join(...path), "utf8");

test("a copy passes tsc and wrangler's dry run", async (t) => {
  const folder = mkdtempSync(join(tmpdir(), "template-"));
  t.after(() => rmSync(folder, { recursive: true }));
  const copy = join(folder, "bridge");
  cpSync(TEMPLATE, copy, { recursive: true, filter: (path) => !path.endsWith("node_modules") });
  symlinkSync(join(ROOT, "node_modules"), join(copy, "node_modules"));
  // The banner is what makes wrangler look for a newer version of itself.
  const quiet = { WRANGLER_SEND_METRICS: "false", WRANGLER_HIDE_BANNER: "true", DO_NOT_TRACK: "1" };
  const run = (tool, ...args) =>
    promisify(execFile)(process.execPath, [join(ROOT, "node_modules/.bin", tool), ...args], {
      cwd: copy,
      env: { PATH: process.env.PATH, HOME: folder, ...quiet },
    });

  await run("tsc");
  const { stdout, stderr } = await run(
    "wrangler",
    "deploy",
    "--dry-run",
    "--containers-rollout=none",
  );
  assert.match(stdout, /Sandbox \(durable_object\)/);
  assert.doesNotMatch(stdout + stderr, /warning/i);
});

test("it pins the tools that it is tested with, and has the project's version", () => {
  const { devDependencies, version } = JSON.parse(read(TEMPLATE, "package.json"));
  const tested = JSON.parse(read(ROOT, "package.json")).devDependencies;
  for (const [name, pinned] of Object.entries(devDependencies))
    assert.equal(pinned, tested[name], name);
  assert.equal(/^version = "(.*)"/m.exec(read(ROOT, "Cargo.toml"))[1], version);
  assert.equal(/VERSION = "(.*)"/.exec(read(TEMPLATE, "src/messages.ts"))[1], version);
});
