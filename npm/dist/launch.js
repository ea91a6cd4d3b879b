// Runs `host-harness` on this process's own stdio, and ends as it ends.

import { spawn } from "node:child_process";
import { constants } from "node:os";
import { isatty } from "node:tty";
import { advice, candidates } from "./binaries.js";

/** @param {string[]} args */
export async function launch(args) {
  for (const binary of candidates()) {
    const child = await start(binary, args);
    if (!child) continue;
    // A terminal sends Ctrl-C to both processes, and a second one would cut the clean-up short.
    process.on("SIGINT", () => isatty(0) || isatty(2) || child.kill("SIGINT"));
    process.on("SIGTERM", () => child.kill("SIGTERM"));
    process.on("SIGHUP", () => child.kill("SIGHUP"));
    child.on("exit", (code, signal) => {
      if (signal) process.removeAllListeners(signal).kill(process.pid, signal);
      process.exit(signal ? 128 + constants.signals[signal] : code);
    });
    return;
  }
  console.error(advice());
  process.exit(125);
}

/**
 * Gives nothing for a binary that is missing or can't run here, as one for glibc can't on Alpine.
 * @param {string} binary
 * @param {string[]} args
 * @returns {Promise<import("node:child_process").ChildProcess | undefined>}
 */
function start(binary, args) {
  return new Promise((resolve) => {
    const child = spawn(binary, args, { stdio: "inherit" });
    child.on("spawn", () => resolve(child)).on("error", () => resolve(undefined));
  });
}
