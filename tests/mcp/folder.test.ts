// The user's folder and the user's own lease, while an agent works.

import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { cli, connect, env, HARNESS, home, keptWork, leases, project } from "./rig.ts";

writeFileSync(join(home, ".gitconfig"), "[user]\nname = A\nemail = a@example.invalid\n");
const git = (cwd: string, ...args: string[]) => execFileSync("git", args, { cwd, env }).toString();

function committed(name: string) {
  const folder = project(name);
  git(folder, "add", ".");
  git(folder, "commit", "--message=Begin");
  return folder;
}

test("the user's edits are synced before a run, or said if that could undo work", async (t) => {
  const folder = project("edits");
  const write = (name: string, text: string) => {
    writeFileSync(join(folder, name), text);
  };
  write("a", "first\n");
  const { client, use } = await connect(t, "--sync", folder);
  const run = (command: string) => use("run", { command });
  assert.equal(await run("cat a"), "first\n[exit code 0]");

  write("a", "second\n");
  rmSync(join(folder, "total.py"));
  assert.match(await use("read_file", { path: "a" }), /^\[.* lacks .* a, total.py;.*\n1\tfirst/);
  assert.match(await run("cat a; test ! -e total.py"), /^\[.* synced first: a, total.py\]\nsecond/);

  // The agent's own changes are never taken for the user's, before a pull or after it.
  assert.equal(await run("echo draft >b"), "[exit code 0]");
  await use("pull");
  await use("edit", { path: "b", oldText: "draft", newText: "work" });
  assert.equal(await run("cat b"), "work\n[exit code 0]");

  write("a", "third\n");
  const stale = /^\[.* lacks the user's changes to a; `pull` your work in b.*\nsecond\nwork\n/;
  assert.match(await run("cat a b"), stale);
  assert.match(await run("cat a b"), stale);
  await use("pull");
  assert.match(await run("cat a b"), /synced first: a\]\nthird\nwork\n/);
  write("b", "built on\n");
  assert.match(await run("cat b"), /synced first: b\b.*\nbuilt on\n/);

  const id = /id (\w+)/.exec(await use("start", { command: "sleep 100" }))?.[1];
  write("a", "fourth\n");
  assert.match(await run("cat a"), /a command is running.*\nthird\n/);
  await use("stop", { id });
  assert.match(await run("echo mine >a"), /synced first/);

  write("a", "both\n");
  assert.match(await run("cat a"), /lacks the user's changes to a;.*\nmine\n/);
  await client.close();
  assert.match(await keptWork(), /^\+mine$/m);
});

test("fetch brings commits, and changes no file or branch of the user's", async (t) => {
  const folder = committed("commits");
  const { client, use } = await connect(t, "--sync", folder, "--git");
  assert.equal(await use("fetch"), "no new commits");
  await use("run", { command: "echo >>total.py; git commit -am Mend; touch loose" });
  const said = await use("fetch");
  assert.match(said, /^refs\/sandbox\/\S+ has 1 new commit\n {2}\w+ Mend\n[^]*1 uncommitted/);
  assert.equal(git(folder, "status", "--short") + git(folder, "log", "--format=%s"), "Begin\n");
  git(folder, "merge", /`git merge (\w+)`/.exec(said)?.[1] ?? "");
  assert.equal(git(folder, "log", "--format=%s"), "Mend\nBegin\n");
  await client.close();

  mkdirSync(join(folder, "part"));
  const below = await connect(t, "--sync", join(folder, "part"));
  assert.match(await below.fail("fetch"), /not the top of a repository/);
  await keptWork();
});

test("with --lease the agent works in that lease and on its folder, and leaves it", async (t) => {
  const folder = committed("lent");
  cli("lease", "acquire", "--name", "mine", "--network", "none", "--budget", "1");
  const inLease = (script: string) => cli("run", "-n", "--lease", "mine", "--", "sh", "-c", script);
  cli("run", "-n", "--lease", "mine", "--sync", folder, "--git", "--", "touch", "earlier");
  const refusal = (...args: string[]) =>
    spawnSync(HARNESS, ["mcp", "--lease", ...args], { env }).stderr.toString();
  assert.match(refusal("mine", "--sync", project("other")), /has a copy of .*lent, and not of/);
  assert.match(refusal("mine", "--allow-host", "npm"), /for a new lease/);
  assert.match(refusal("missing"), /never had a lease missing/);

  cli("lease", "sleep", "mine");
  writeFileSync(join(home, "lent.env"), "WORD=given");
  const { client, use, fail } = await connect(t, "--lease=mine", `--env-file=${home}/lent.env`);
  assert.match(client.getInstructions() ?? "", /no network/);
  await use("run", { command: "echo $WORD >earlier; git add .; git commit -m Add" });
  assert.match(await use("diff"), /^\+given$/m);
  assert.match(await use("fetch"), /refs\/sandbox\/mine\/\w+ has 1 new commit/);
  await use("pull");
  assert.equal(readFileSync(join(folder, "earlier"), "utf8"), "given\n");
  assert.match(await fail("destroy", { sandbox: "main" }), /user's own lease mine/);

  await use("fork");
  const fork = leases().find(({ id }) => id !== "mine")?.id ?? "";
  const { budget } = JSON.parse(cli("lease", "show", fork, "--json")) as {
    budget: { usd: number };
  };
  assert.ok(budget.usd < 1);
  await use("destroy", { sandbox: "fork-1" });

  await use("start", { command: "touch unpulled; sleep 987" });
  await client.close();
  assert.deepEqual(
    leases().map(({ id, state }) => [id, state]),
    [["mine", "running"]],
  );
  assert.doesNotMatch(inLease("test -e earlier && cat /proc/[0-9]*/cmdline; true"), /987/);
  cli("lease", "destroy", "--force", "mine");
  await keptWork();
});

test("a lease that was never synced is sent the folder, unless it has files of its own", async (t) => {
  const folder = committed("unsent");
  for (const [script, listed] of [
    ["true", /^test_total.py\ntotal.py\n/],
    ["touch own", /^\[.* lacks .*\nown\n\[/],
  ] as const) {
    const lease = cli("lease", "acquire").trim();
    cli("run", "-n", "--lease", lease, "--", "sh", "-c", script);
    const { client, use } = await connect(t, "--lease", lease, "--sync", folder, "--git");
    assert.match(await use("run", { command: "ls" }), listed);
    await client.close();
    cli("lease", "destroy", "--force", lease);
  }
});
