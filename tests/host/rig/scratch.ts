// One test file's temporary folder, and the things to stop before it is removed.

import { execFileSync } from "node:child_process";
import { chmodSync, mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after } from "node:test";

const root = realpathSync(mkdtempSync(join(tmpdir(), "evermore-host-")));
chmodSync(root, 0o755);
const cleanUps: (() => unknown)[] = [];

/** Makes an empty folder whose name starts with `name`. */
export function folder(name: string) {
  const path = mkdtempSync(join(root, `${name}-`));
  chmodSync(path, 0o755);
  return path;
}

/** Runs when the file's tests are over, in reverse order. */
export function atEnd(cleanUp: () => unknown) {
  cleanUps.unshift(cleanUp);
}

async function cleanUp() {
  const failures: unknown[] = [];
  for (const step of cleanUps.splice(0)) await Promise.try(step).catch((error) => failures.push(error));
  if (process.env.KEEP_TEST_FILES) {
    console.error(`kept ${root}`);
  } else {
    // The host makes some folders read-only.
    execFileSync("find", [root, "-type", "d", "!", "-perm", "-u+w", "-exec", "chmod", "u+w", "{}", "+"]);
    rmSync(root, { recursive: true, force: true, maxRetries: 5 });
  }
  if (failures.length > 0) throw new AggregateError(failures, "could not clean up");
}

after(cleanUp);
for (const signal of ["SIGINT", "SIGTERM"])
  process.once(signal, () => void cleanUp().finally(() => process.exit(1)));
