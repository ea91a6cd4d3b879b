// Where to find a `host-harness` of this package's version.

import { execFileSync } from "node:child_process";
import { chmodSync, realpathSync, statSync } from "node:fs";
import { delimiter, isAbsolute, join } from "node:path";
import { fileURLToPath } from "node:url";
import manifest from "./manifest.js";

const platform = `${process.platform}-${process.arch}`;
const bundled = fileURLToPath(new URL(`../bin/${platform}/host-harness`, import.meta.url));

/** The package's own binary, then those on PATH that have the same version. */
export function* candidates() {
  // Some package managers and archives drop the executable bit.
  attempt(() => statSync(bundled).mode & 0o100 || chmodSync(bundled, 0o755));
  yield bundled;
  for (const folder of (process.env.PATH ?? "").split(delimiter).filter(isAbsolute)) {
    const binary = attempt(() => realpathSync(join(folder, "host-harness")));
    // npx puts this very launcher on PATH.
    if (!binary || binary.endsWith(".js")) continue;
    const version = attempt(() => execFileSync(binary, ["--version"], { stdio: "pipe", timeout: 5000 }));
    if (String(version).trim() === `host-harness ${manifest.version}`) yield binary;
  }
}

export function advice() {
  return `error: this package has no binary that runs on ${platform}, and PATH has no host-harness ${manifest.version}
  hint: in the source of version ${manifest.version}, run \`cargo install --locked --path host-harness\`, and put the result on the host's PATH`;
}

/**
 * @template T
 * @param {() => T} action
 */
function attempt(action) {
  try {
    return action();
  } catch {
    return undefined;
  }
}
