// The template as an operator gets it: a folder that stands alone.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";

import { ROOT, TEMPLATE, TemplateCopy } from "./rig/template.ts";

const read = (...path) => readFileSync(join(...path), "utf8");

test("a copy passes tsc and wrangler's dry run", async (t) => {
  const copy = new TemplateCopy();
  t.after(() => copy.remove());
  const run = (...words) => promisify(execFile)(...copy.command(...words));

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
});
