// The steps of a workspace, as an agent lists them, reads them, undoes them and forks from them.

import assert from "node:assert/strict";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { cli, connect, connectTo, HARNESS, home, keptWork, leases, project, until } from "./rig.ts";

/** The id of the one step in a history whose line has these words. */
function stepWith(history: string, words: string) {
  const lines = history.split("\n").filter((line) => line.includes(words));
  assert.equal(lines.length, 1, history);
  return Number.parseInt(lines.join());
}

test("history has a step for each command or edit that changed files, and diff gives each", async (t) => {
  const { client, use, fail } = await connect(t);
  await use("run", { command: "echo one >a" });
  await use("run", { command: "cat a" });
  await use("edit", { path: "a", oldText: "one", newText: "two" });
  await use("write_file", { path: "b", content: "new\n" });
  await fail("run", { command: "rm a; exit 3" });

  const history = await use("history");
  const lines = history.split("\n").slice(-4);
  const [made, edited, written, removed] = lines.map((line) => Number.parseInt(line));
  assert.match(lines[0] ?? "", /^\d+: .*echo one >a.* \[exited 0\]; changed a$/);
  assert.match(lines[1] ?? "", /; changed a$/);
  assert.match(lines[2] ?? "", /; changed b$/);
  assert.match(lines[3] ?? "", /^\d+: .*rm a; exit 3.* \[exited 3\]; changed a$/);
  assert.doesNotMatch(history, /cat a/);
  assert.equal(await use("history", { before: removed }), history.replace(/\n.*$/, ""));
  assert.equal(await use("history", { before: 0 }), "no steps");

  // A step has a diff even though this server has no folder to compare with.
  assert.match(await use("diff", { step: made }), /^new file mode[^]*^\+one$/m);
  assert.match(await use("diff", { step: edited }), /^-one\n\+two$/m);
  assert.match(await use("diff", { step: removed }), /^deleted file mode[^]*^-two$/m);
  assert.match(await use("diff", { step: written, stat: true }), /^ ?b +\| +1 \+$/m);
  await client.close();
  await keptWork();
});

test("a long history gives its latest steps, and the earlier ones on request", async (t) => {
  const { client, use } = await connect(t);
  for (let number = 1; number <= 42; number++) await use("run", { command: `touch f${number}.` });
  const [note = "", ...latest] = (await use("history")).split("\n");
  assert.equal(latest.length, 40);
  assert.match(latest.at(-1) ?? "", /changed f42\.$/);
  const earlier = await use("history", { before: Number.parseInt(latest[0] ?? "") });
  assert.equal(note, `${earlier.split("\n").length} earlier steps are not listed`);
  assert.match(earlier, /changed f1\.\n.*changed f2\.$/);
  await client.close();
  await keptWork();
});

test("undo brings back a wiped repository, can be undone, and leaves the user's folder alone", async (t) => {
  const folder = project("undone");
  writeFileSync(join(folder, ".gitignore"), ".env\n");
  const { client, use } = await connect(t, "--sync", folder, "--git");
  const run = (command: string) => use("run", { command });
  const commit = "git -c user.name=A -c user.email=a@example.invalid commit --quiet";
  await run(`git add .; ${commit} -m Work; echo KEY >.env; echo idea >idea; mkdir node_modules`);
  const describe = "git log --format=%s; git status --short; cat .env idea";
  const whole = "Work\n?? idea\nKEY\nidea\n[exit code 0]";
  assert.equal(await run(describe), whole);
  await run("find . -mindepth 1 -delete");
  const wiped = stepWith(await use("history"), "-delete");
  assert.match(await use("diff", { step: wiped }), /^-idea$[^]*also changed \.git, .*no patch/m);

  const said = await use("undo");
  assert.match(said, new RegExp(`^the workspace is as after step ${wiped - 1}\nrestored: .*env`));
  assert.match(said, /^could not restore node_modules/m);
  assert.ok(said.endsWith(`\nan undo to ${wiped} takes this back`), said);
  assert.equal(await run(describe), whole);

  assert.match(await use("undo", { to: wiped }), /^deleted: .*env/m);
  assert.equal(await run("ls -A"), "[exit code 0]");
  await use("undo");
  assert.equal(await run(describe), whole);
  assert.ok(existsSync(join(folder, "total.py")) && !existsSync(join(folder, "idea")));
  assert.match(await use("pull"), /idea/);
  assert.equal(readFileSync(join(folder, "idea"), "utf8"), "idea\n");
  await client.close();
  await keptWork();
});

test("an undo to before the user's edit never takes that edit from the user", async (t) => {
  const folder = project("edited");
  const { client, use } = await connect(t, "--sync", folder);
  await use("run", { command: "true" });
  const early = Number.parseInt((await use("history")).split("\n").at(-1) ?? "");
  writeFileSync(join(folder, "total.py"), "mine\n");
  assert.match(await use("run", { command: "touch work" }), /synced first: total.py/);
  assert.match(await use("undo", { to: early }), /^restored: total.py\ndeleted: work$/m);
  // Whether or not the pull calls this a clash.
  await client.callTool({ name: "pull", arguments: {} });
  assert.equal(readFileSync(join(folder, "total.py"), "utf8"), "mine\n");
  await client.close();
  await keptWork();
});

test("a fork at a step has that workspace and a history of its own, and its work can be pulled", async (t) => {
  const folder = project("forked");
  const { client, use } = await connect(t, "--sync", folder);
  await use("run", { command: "echo early >a" });
  await use("run", { command: "echo late >a; touch b" });
  const history = await use("history");
  assert.match(await use("fork", { at: stepWith(history, "echo early") }), /fork-1/);
  const fork = { sandbox: "fork-1" };
  const look = { command: "cat a; ls [ab]" };
  assert.equal(await use("run", { ...look, ...fork }), "early\na\n[exit code 0]");

  await use("run", { command: "echo astray >a", ...fork });
  const astray = stepWith(await use("history", fork), "astray");
  assert.match(await use("diff", { step: astray, ...fork }), /^-early\n\+astray$/m);
  await use("undo", fork);
  assert.equal(await use("run", look), "late\na\nb\n[exit code 0]");
  assert.equal(await use("history"), history);
  await use("pull", fork);
  assert.equal(readFileSync(join(folder, "a"), "utf8"), "early\n");
  await client.close();
  await keptWork();
});

test("a step that is not there is refused, and nothing changes", async (t) => {
  const { client, use, fail } = await connect(t);
  await use("run", { command: "echo kept >a" });
  const calls = { diff: { step: 999 }, undo: { to: 999 }, fork: { at: 999 } };
  for (const [tool, given] of Object.entries(calls)) {
    const said = await fail(tool, given);
    assert.match(said, /no step 999/);
  }
  assert.match(await fail("undo", { to: -1 }), /not valid/);
  assert.equal(await use("run", { command: "cat a" }), "kept\n[exit code 0]");
  assert.match(await use("fork"), /fork-1/);
  await client.close();
  await keptWork();
});

test("with history off, there are no steps and an undo says why", async (t) => {
  const config = join(home, "off.json");
  writeFileSync(config, JSON.stringify({ history: false }));
  const { client, use, fail } = await connectTo(t, HARNESS, ["--config", config, "mcp"]);
  await use("run", { command: "touch a" });
  assert.match(await use("history"), /no steps/);
  assert.match(await fail("undo"), /keeps no history/);
  await use("run", { command: "test -e a" });
  await client.close();
  await keptWork();
});

test("when a sandbox is lost, the agent is told how the user gets its work", async (t) => {
  cli("lease", "acquire", "--name", "short", "--ttl", "10s");
  const { client, use, fail } = await connect(t, "--lease", "short", "--sync", project("lost"));
  await use("run", { command: "echo idea >idea" });
  await until("it has expired", () => leases().length === 0);
  const said = await fail("run", { command: "true" });
  const step = /`host-harness recover short --at (\d+)`/.exec(said)?.[1] ?? assert.fail(said);
  assert.match(cli("diff", "short", "--at", step), /^\+idea$/m);
  await client.close();
  cli("lease", "destroy", "--force", "short");
});
