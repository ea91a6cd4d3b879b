// Real agents that run on the user's machine, as clients of `host-harness mcp`. No host takes part.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test, type TestContext } from "node:test";
import { promisify } from "node:util";
import { HARNESS } from "../rig/package.ts";
import { folder } from "../rig/scratch.ts";
import type { Step } from "./rig/models.ts";
import { AUTHORITIES } from "./rig/names.ts";
import { AGENTS, pinned, type Office } from "./rig/office.ts";
import { BROKEN, MENDED, PROJECT_FILES } from "./rig/project.ts";

const tool = (tool: string, input: object): Step => ({ server: "sandbox", tool, input });

/** A user with an empty home and a repository whose test fails. */
function newUser(t: TestContext, variables: Record<string, string>) {
  const [home, cwd] = [folder("user"), folder("project")];
  const env = {
    PATH: `${home}/bin:${process.env.PATH}`,
    HOME: home,
    NODE_EXTRA_CA_CERTS: AUTHORITIES,
    DO_NOT_TRACK: "1",
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
    ...variables,
  };
  async function sh(script: string) {
    const running = promisify(execFile)("sh", ["-ec", script], { cwd, env: { ...env, HARNESS } });
    running.child.stdin!.end();
    return (await running).stdout;
  }
  t.after(async () => {
    const { leases } = JSON.parse(await sh('"$HARNESS" lease list --json'));
    for (const { id } of leases) await sh(`"$HARNESS" lease destroy --force ${id}`);
  });

  /** Installs the version that the plugin does, whose files the mirror has already. */
  async function prepare(name: string) {
    for (const [name, text] of Object.entries(PROJECT_FILES)) writeFileSync(join(cwd, name), text);
    await sh(`npm install --global --prefix ~ --no-audit --no-fund ${pinned(name)}
      git config --global user.name User; git config --global user.email user@example.invalid
      git init --initial-branch=main; git add .; git commit --message=Begin`);
  }
  return { home, sh, prepare };
}

/** These come after the count of installs, since each installs its agent once more. */
export function mcpClients({ models }: Pick<Office, "models">) {
  test("Claude Code fixes a test through MCP, commits and quits, and the work is there", async (t) => {
    const { key, results } = models.script(AGENTS["Claude Code"].prefix, [
      tool("run", { command: "node test.js" }),
      tool("read_file", { path: "sum.js" }),
      tool("edit", { path: "sum.js", oldText: BROKEN, newText: MENDED }),
      tool("run", { command: "node test.js && git commit -am 'Mend the sum' && echo loose >NOTES.md" }),
      tool("start", { command: "sleep 1000" }),
    ]);
    const { sh, prepare } = newUser(t, { ANTHROPIC_API_KEY: key });
    await prepare("@anthropic-ai/claude-code");
    const printed = await sh('"$HARNESS" mcp --sync . --git --tools --name job --print-config');
    await sh(/^claude mcp add .*/m.exec(printed)![0]);
    await sh("claude --print 'Mend the sum' --allowedTools mcp__sandbox");

    const said = results.join("\n");
    assert.match(said, /the sum is -1[^]*1\texport const[^]*edited[^]*the sum is right[^]*started/, said);
    assert.equal(await sh("git status --short; cat sum.js"), `${BROKEN}\n`);
    assert.match(await sh('"$HARNESS" diff job'), /^\+loose$/m);
    await sh('"$HARNESS" fetch job; git merge sandbox/job/main');
    assert.equal(await sh("git log -1 --format=%s; node test.js"), "Mend the sum\nthe sum is right\n");
  });

  test("Codex starts the server from the printed config, with the variable of its secret", async (t) => {
    const { key, results } = models.script(AGENTS.Codex.prefix, [
      tool("run", { command: "cat sum.js; echo $SERVICE_KEY" }),
    ]);
    const { home, sh, prepare } = newUser(t, { CODEX_API_KEY: key, SERVICE_KEY: "a-made-up-key-for-tests" });
    await prepare("@openai/codex");
    const printed = await sh(
      '"$HARNESS" mcp --sync . --secret SERVICE_KEY=registry.npmjs.org --print-config',
    );
    mkdirSync(join(home, ".codex"));
    const table = /^\[mcp_servers.*\n(.+\n)+/m.exec(printed)![0].replace("# default_tools", "default_tools");
    writeFileSync(join(home, ".codex/config.toml"), `${table}\n[analytics]\nenabled = false\n`);
    await sh("codex exec 'Look at the sum'");
    assert.match(results.join("\n"), /a - b[^]*evermore_placeholder/);
  });
}
