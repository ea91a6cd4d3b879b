// The template imports the lease core as a wasm module, which is built into host-harness.

import { execFileSync } from "node:child_process";
import { mkdirSync, renameSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";

const ROOT = join(import.meta.dirname, "../../..");

/** Puts the module where the checkout's template looks for it. */
export function writeCore(): void {
  const built = resolve(ROOT, process.env.CARGO_TARGET_DIR ?? "target", "release/host-harness");
  const harness = process.env.EVERMORE_TEST_HARNESS ?? built;
  const folder = join(ROOT, "bridge/cloudflare/core");
  // Several tests may do this at once, so none ever sees half a file.
  const draft = join(folder, `${process.pid}.draft`);
  mkdirSync(folder, { recursive: true });
  writeFileSync(draft, execFileSync(harness, ["lease-core"], { maxBuffer: Infinity }));
  renameSync(draft, join(folder, "leases.wasm"));
}
