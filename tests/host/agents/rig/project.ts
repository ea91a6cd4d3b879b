// The operator's project: an ES module with a test that fails.

import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { account, handOver } from "../../rig/account.ts";
import { folder } from "../../rig/scratch.ts";

export const BROKEN = "export const sum = (a, b) => a - b;";
export const MENDED = "export const sum = (a, b) => a + b;";

export const PROJECT_FILES = {
  "package.json": JSON.stringify({ name: "sums", type: "module", scripts: { test: "node test.js" } }),
  "sum.js": `${BROKEN}\n`,
  "test.js": `import { sum } from "./sum.js";
if (sum(2, 3) !== 5) throw new Error(\`the sum is \${sum(2, 3)}\`);
console.log("the sum is right");
`,
};

export type Project = ReturnType<typeof newProject>;

export function newProject(files: Record<string, string> = {}, base: typeof files = PROJECT_FILES) {
  const cwd = folder("project");
  const options = {
    ...account,
    cwd,
    env: { PATH: "/usr/bin:/bin" },
    encoding: "utf8",
    stdio: "pipe",
  } as const;
  const identity = ["-c", "user.name=Operator", "-c", "user.email=operator@example.invalid"];
  const git = (...args: string[]) => execFileSync("git", [...identity, ...args], options).trimEnd();
  const read = (name: string) => readFileSync(join(cwd, name), "utf8");

  /** As the host's user, since handing the folder over again would make every file look changed. */
  function write(files: Record<string, string>) {
    for (const [name, text] of Object.entries(files)) {
      const script = 'mkdir -p "$(dirname "$1")" && cat >"$1"';
      execFileSync("sh", ["-c", script, "sh", name], { ...options, input: text });
    }
  }

  handOver(cwd);
  write({ ...base, ...files });
  git("init", "--initial-branch=main");
  git("add", ".");
  git("commit", "--message=Begin");
  return { cwd, options, git, read, write };
}
