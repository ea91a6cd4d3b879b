// An ordinary user with a home, toolchains and a terminal, who has installed `host-harness`.

import { execFile, execFileSync } from "node:child_process";
import { copyFileSync, mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { account, handOver } from "../../rig/account.ts";
import { HARNESS } from "../../rig/package.ts";
import { atEnd, folder } from "../../rig/scratch.ts";
import { until } from "../../rig/waiting.ts";
import { AUTHORITIES } from "./names.ts";

/** This machine's Rust may be where only root can go, so each command is shown it, read-only. */
const AS_THE_USER = `mount --bind -o ro "$0" "$HOME/.rustup" &&
  exec setpriv --reuid=${account.uid} --regid=${account.gid} --clear-groups sh -ec "$1"`;

export type Developer = ReturnType<typeof newDeveloper>;

export function newDeveloper() {
  const home = folder("developer");
  for (const part of [".rustup", ".cargo/bin", "bin", "node/bin"])
    mkdirSync(join(home, part), { recursive: true });
  copyFileSync(HARNESS, join(home, "bin/host-harness"));
  const rustup = execFileSync("sh", ["-c", "command -v rustup"], { encoding: "utf8" }).trim();
  copyFileSync(rustup, join(home, ".cargo/bin/rustup"));
  for (const name of ["cargo", "rustc", "rustdoc"]) symlinkSync("rustup", join(home, ".cargo/bin", name));
  handOver(home);
  const usual = {
    HOME: home,
    PATH: `${home}/bin:${home}/.cargo/bin:/usr/local/bin:/usr/bin:/bin`,
    SHELL: "/bin/sh",
    LANG: "C.UTF-8",
    NODE_EXTRA_CA_CERTS: AUTHORITIES,
  };

  /** Gives all that the script prints, on both streams. */
  async function sh(cwd: string, script: string, variables = {}) {
    const words = ["--mount", "sh", "-c", AS_THE_USER, process.env.EVERMORE_TEST_RUSTUP!];
    const options = { cwd, env: { ...usual, ...variables } };
    const running = promisify(execFile)("unshare", [...words, `exec 2>&1; ${script}`], options);
    running.child.stdin!.end();
    const { stdout } = await running.catch((error) => {
      throw new Error(`${script}\n${error.stdout}${error.stderr}`);
    });
    return stdout;
  }

  /** A window in which `command` has been typed. */
  async function terminal(cwd: string, command: string, variables = {}) {
    const socket = `${home}/tmux-${Math.random()}`;
    const tmux = (words: string) => sh(cwd, `tmux -f /dev/null -S ${socket} ${words}`, variables);
    await tmux("new-session -d -x 130 -y 50 sh >/dev/null 2>&1");
    atEnd(() => tmux("kill-server || :"));
    const screen = () => tmux("capture-pane -p -J");
    const shows = (pattern: RegExp, nudge = async () => "") =>
      until(`${pattern}`, async () => pattern.test((await nudge()) + (await screen()))).catch(
        async (error) => {
          throw new Error(`${error.message}, on:\n${await screen()}`);
        },
      );
    /** An agent takes an Enter that follows quickly for part of a paste, so it is pressed until it is taken. */
    async function enter(line: string, taken = /^/) {
      await tmux(`send-keys -l '${line}'`);
      await until("the line", async () => (await screen()).includes(line));
      await shows(taken, () => tmux("send-keys Enter"));
    }
    await enter(command);
    return { shows, enter, screen, close: () => tmux("kill-server") };
  }

  atEnd(async () => {
    const { leases } = JSON.parse(await sh(home, "host-harness lease list --json"));
    for (const { id } of leases) await sh(home, `host-harness lease destroy --force ${id}`);
  });
  return { home, path: usual.PATH, sh, terminal };
}
