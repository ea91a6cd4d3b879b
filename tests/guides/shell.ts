// A new user's shell: an empty home, no network, and no process that outlasts it.

import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

/** Runs each line of stdin with the last one's `$?`, and prints its status between two NULs. */
const LOOP = `ip link set lo up; exec 2>&1; status=0
while IFS= read -r line; do
  (exit $status); eval "$line" < /dev/null; status=$?
  printf '\\0%d\\0' $status
done`;
const PATIENCE_MS = 120_000;
const SYSTEM_PATH = "/usr/bin:/bin:/usr/sbin:/sbin";
/** What the shell and the guides' commands run, with the Debian package of each. */
const PACKAGES = {
  unshare: "util-linux",
  ip: "iproute2",
  python3: "python3",
  npm: "npm",
  curl: "curl",
  ssh: "openssh-client",
  rsync: "rsync",
};

/** How to get the programs that the shell lacks on this machine, if it lacks any. */
export function whatToInstall(): string | undefined {
  const lacks = (program: string) =>
    spawnSync("/bin/sh", ["-c", `command -v ${program}`], { env: { PATH: SYSTEM_PATH } }).status;
  const missing = Object.entries(PACKAGES).flatMap(([program, from]) =>
    lacks(program) ? [from] : [],
  );
  return missing.length > 0 ? `run \`apt install ${missing.join(" ")}\`` : undefined;
}

function makeHome(harness: string) {
  const home = mkdtempSync(join(tmpdir(), "guide-"));
  for (const folder of ["bin", "tmp", "work", ".ssh"]) mkdirSync(join(home, folder));
  symlinkSync(resolve(harness), join(home, "bin/host-harness"));
  // ssh finds its config by the user database, and not by HOME.
  const ssh = '#!/bin/sh\nPATH=${PATH#*:} exec ssh -F "$HOME/.ssh/config" "$@"\n';
  writeFileSync(join(home, "bin/ssh"), ssh, { mode: 0o755 });
  writeFileSync(join(home, ".gitconfig"), "[user]\nname = Me\nemail = me@example.com\n");
  return home;
}

export class Shell {
  #home;
  #bash;
  #closed;
  #output = "";

  constructor(harness: string) {
    const HOME = (this.#home = makeHome(harness));
    const PATH = `${HOME}/bin:${SYSTEM_PATH}`;
    const env = { HOME, PATH, TMPDIR: `${HOME}/tmp`, LANG: "C.UTF-8" };
    const apart = ["--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"];
    this.#bash = spawn("unshare", [...apart, "bash", "-c", LOOP], {
      env,
      cwd: join(HOME, "work"),
      stdio: ["pipe", "pipe", "inherit"],
    });
    this.#closed = once(this.#bash, "close");
    this.#bash.stdout.setEncoding("utf8").on("data", (text: string) => (this.#output += text));
  }

  /** Waits for the command to end, and for one that ends in `&`, until `isReady` accepts its output. */
  async run(command: string, isReady: (printed: string) => boolean) {
    this.#bash.stdin.write(`${command}\n`);
    for (const deadline = Date.now() + PATIENCE_MS; ; await sleep(10)) {
      const [before = "", status, after] = this.#output.split("\0");
      const printed = (before + (after ?? "")).replaceAll(this.#home, "/home/me");
      const isOver = after !== undefined && (!command.endsWith("&") || isReady(printed));
      if (isOver || Date.now() > deadline || this.#bash.exitCode !== null) {
        this.#output = "";
        return { printed, status: isOver ? Number(status) : undefined };
      }
    }
  }

  async close() {
    this.#bash.kill("SIGKILL");
    await this.#closed;
    rmSync(this.#home, { recursive: true, maxRetries: 10 });
  }
}
