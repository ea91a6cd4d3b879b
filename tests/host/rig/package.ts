// The package and the binary under test, which `cargo xtask test` builds.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { folder } from "./scratch.ts";

export const NAME = "@evermore.work/plugin-cloudflare-sandbox";
export const TARBALL = given("EVERMORE_TEST_PACKAGE", "the tarball that `cargo xtask package` prints");
export const HARNESS = given("EVERMORE_TEST_HARNESS", "target/release/host-harness");
export const BINARY = `bin/${process.platform}-${process.arch}/host-harness`;

function given(variable: string, what: string) {
  const path = process.env[variable];
  assert.ok(
    path && existsSync(path),
    `set ${variable} to the absolute path of ${what}, or run \`cargo xtask test\``,
  );
  return resolve(path);
}

/** A copy of the package that a test may change. */
export function unpack() {
  const root = folder("package");
  execFileSync("tar", ["-xzpf", TARBALL, "-C", root, "--strip-components=1", "--no-same-owner"]);
  execFileSync("chmod", ["-R", "a+rX", root]);
  return root;
}
