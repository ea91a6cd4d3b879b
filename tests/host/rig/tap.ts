// A copy of the package whose worker is tapped (see stand-ins/tap.js), and what the tap has seen.

import { copyFileSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { handOver } from "./account.ts";
import { unpack } from "./package.ts";
import { folder } from "./scratch.ts";

const STAND_INS = join(import.meta.dirname, "../stand-ins");

/** A shell script that puts the stand-ins on a sandbox's login PATH. */
export const SET_UP = [
  'set -e; mkdir -p "$HOME/stand-ins"; cd "$HOME/stand-ins"',
  `base64 -d > agent.mjs <<END\n${readFileSync(join(STAND_INS, "agent.js"), "base64")}\nEND`,
  `base64 -d > login.mjs <<END\n${readFileSync(join(STAND_INS, "login.js"), "base64")}\nEND`,
  "chmod +x agent.mjs login.mjs; ln -sf agent.mjs stand-in-agent",
  "for name in claude codex grok; do ln -sf login.mjs $name; done",
  // The last folder is for an unisolated sandbox, on a machine whose system has no Node.
  `echo 'export PATH="$HOME/stand-ins:$PATH:${dirname(process.execPath)}"' >> "$HOME/.profile"`,
].join("\n");

/** `standIns` says whether each new sandbox gets them. */
export function tapPackage(standIns: boolean) {
  const root = unpack();
  // Not in the package, where any change makes the host restart the worker.
  const records = folder("tap");
  const transcript = join(records, "transcript.jsonl");
  writeFileSync(transcript, "");
  handOver(records);
  renameSync(join(root, "dist/worker.js"), join(root, "dist/real-worker.js"));
  copyFileSync(join(STAND_INS, "tap.js"), join(root, "dist/worker.js"));
  writeFileSync(
    join(root, "dist/tap.json"),
    JSON.stringify({ transcript, setUp: standIns ? SET_UP : undefined }),
  );
  handOver(root);

  function messages() {
    const lines = readFileSync(transcript, "utf8").split("\n").slice(0, -1);
    return lines.map((line) => JSON.parse(line));
  }

  /** The host's requests in order, each with its `result` or `error` once it has one. */
  function calls() {
    const requests = new Map();
    for (const { from, worker, id, ...message } of messages()) {
      const key = `${worker} ${id}`;
      if (from === "host" ? message.method : requests.has(key))
        requests.set(key, { worker, ...requests.get(key), ...message });
    }
    return [...requests.values()];
  }
  return { root, messages, calls };
}
