// `host-harness mcp` on the local bridge, through the official TypeScript SDK's client.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { get } from "node:http";
import { join } from "node:path";
import { test } from "node:test";

import type { Client } from "@modelcontextprotocol/client";

import { cli, connect, env, HARNESS, home, keptWork, leases, project, until } from "./rig.ts";

test("an agent fixes a failing test, and only a pull changes the user's folder", async (t) => {
  const folder = project("fix");
  const { client, use, fail } = await connect(t, "--sync", folder, "--git");
  assert.deepEqual(leases(), [], "a sandbox started before it was used");
  const tests = { command: "python3 -B -m unittest" };
  const [failed, listed] = await Promise.all([fail("run", tests), use("list_files")]);
  assert.match(failed, /AssertionError: 2 != 3[^]*\[exit code 1\]$/);
  assert.deepEqual(listed.trim().split("\n").sort(), [".git/", "test_total.py", "total.py"]);
  assert.equal(leases().length, 1);

  const content = "def total(prices):\n    return sum(prices)\n";
  assert.match(await use("read_file", { path: "total.py" }), /prices\[1:\]/);
  await use("edit", { path: "total.py", oldText: "[1:]", newText: "" });
  assert.match(await use("run", tests), /OK\n\[exit code 0\]$/);
  assert.match(await use("diff"), /^-.*\[1:\]\)\n\+ {4}return sum\(prices\)$/m);
  assert.match(await fail("sync"), /undo changes in the sandbox: total.py\nhint: `pull`/);
  assert.match(readFileSync(join(folder, "total.py"), "utf8"), /\[1:\]/);

  await use("write_file", { path: ".git/hooks/pre-commit", content: "evil" });
  for (const path of [".git", "./.GIT/hooks", "../state", "/etc"]) {
    await fail("pull", { paths: [path] });
  }
  assert.match(await use("pull"), /^updated: total.py$/m);
  assert.equal(readFileSync(join(folder, "total.py"), "utf8"), content);
  assert.ok(!existsSync(join(folder, ".git/hooks/pre-commit")));
  await fail("read_file", { path: join(folder, "total.py") });

  assert.match(await use("fork"), /fork-1/);
  await use("run", { command: "echo idea >idea.txt", sandbox: "fork-1" });
  assert.match(await use("diff", { sandbox: "fork-1", stat: true }), /idea.txt/);
  await fail("read_file", { path: "idea.txt" });
  await use("snapshot", { name: "fixed" });
  assert.equal(cli("run", "-n", "--from", "fixed", "--", "cat", "total.py"), content);

  await client.close();
  assert.match(await keptWork(), /^\+idea$/m);
});

test("long output, progress, cancellation and a server in the background work", async (t) => {
  const { client, use, fail } = await connect(t);
  const long = await use("run", { command: "seq 100000" });
  assert.ok(long.length < 25_000 && long.startsWith("1\n2\n") && long.includes("\n100000\n"));
  const [, before = "", id, offset] = /^([^[]*)\n\[.* id "(\w+)" and offset (\d+)/.exec(long) ?? [];
  const all = Array.from({ length: 9000 }, (_, index) => `${String(index + 1)}\n`).join("");
  const page = await use("output", { id, offset: Number(offset) });
  assert.equal((before + page).slice(0, 30_000), all.slice(0, 30_000));

  const stop = new AbortController();
  const slow = { name: "run", arguments: { command: "echo compiling; sleep 987; echo" } };
  const onprogress = ({ message }: { message?: string }) => {
    if (message === "compiling") stop.abort();
  };
  await assert.rejects(client.callTool(slow, { signal: stop.signal, onprogress }));
  const processes = { command: "cat /proc/[0-9]*/cmdline; true" };
  await until("it has ended", async () => !(await use("run", processes)).includes("987"));

  await use("write_file", { path: "site/index.html", content: "héllo" });
  const command = "python3 -u -m http.server --bind 127.0.0.1 0";
  const started = await use("start", { command, cwd: "site" });
  const server = { id: /id (\w+)/.exec(started)?.[1] };
  let output = started;
  while (!/port \d+ /.test(output)) output += await use("output", { ...server, waitSeconds: 30 });
  const url = new URL(await use("expose", { port: Number(/port (\d+)/.exec(output)?.[1]) }));
  const request = get({ host: "127.0.0.1", port: url.port, headers: { host: url.host } });
  const [response] = (await once(request, "response")) as [AsyncIterable<Buffer>];
  assert.equal(Buffer.concat(await Array.fromAsync(response)).toString(), "héllo");
  assert.match(await use("stop", server), /ended by SIGTERM/);

  cli("lease", "destroy", "--force", leases()[0]?.id ?? "");
  assert.match(await fail("run", { command: "true" }), /the next call starts a new/);
  await use("run", { command: "test ! -e site" });
  await client.close();
  await keptWork();
});

test("a run that outlasts its call goes on, and its end can be waited for", async (t) => {
  const { client, use, fail } = await connect(t);
  const command = "echo begun; until [ -e go ]; do sleep 0.05; done; echo more; sleep 0.2; exit 3";
  await use("run", { command: "true" });
  const first = await use("run", { command, waitSeconds: 1 });
  const id = /\[still running; `output` with id "(\w+)"/.exec(first)?.[1];
  const rest = use("output", { id, waitSeconds: 600 });
  await use("run", { command: "touch go" });
  assert.match(first + (await rest), /begun\n[^]*more\n\[exit code 3\]$/);
  assert.match(await fail("run", { command: "sleep 100", timeoutSeconds: 1 }), /timed out/);
  await client.close();
  await keptWork();
});

test("colours are taken out of output, even when they come in pieces, and nothing else is", async (t) => {
  const { use, client } = await connect(t);
  const command = String.raw`printf '\e[1;31mré\e[0m\e[3'; sleep 0.1
    printf '2md\e]8;;http://a\e\\link\e]8;;\a\ta\0b\n\e]never closed\nseen\n'`;
  assert.equal(await use("run", { command }), "rédlink\ta\0b\n\nseen\n[exit code 0]");
  await client.close();
  await keptWork();
});

test("arguments are understood as models write them", async (t) => {
  const { use, fail, client } = await connect(t);
  const blank = { sandbox: "", cwd: "", env: null, stdin: null, timeoutSeconds: "30" };
  assert.equal(await use("run", { command: "echo a", ...blank }), "a\n[exit code 0]");
  for (const env of [{ PORT: 80, UNSET: null }, '{"PORT": "80"}']) {
    assert.match(await use("run", { command: "echo $PORT$UNSET", env }), /^80\n/);
  }
  assert.equal(await use("write_file", { path: "empty", content: "" }), "wrote 0 bytes to empty");
  assert.match(await fail("write_file", { path: "empty", content: null }), /`content`/);
  const refused = await fail("run", { command: "true", timeoutSeconds: "soon".repeat(100_000) });
  assert.ok(refused.length < 1000 && refused.includes("not valid"));
  await client.close();
  await keptWork();
});

test("a tool narrows its bounds and never widens them, and sees no other lease", async (t) => {
  const other = cli("lease", "acquire", "--name", "other").trim();
  const { client, use, fail } = await connect(t, "--allow-host", "a.example,b.example");
  const marks = (await client.listTools()).tools.map((it) => [it.name, it.annotations] as const);
  const readOnly = marks.filter(([, it]) => it?.readOnlyHint).map(([name]) => name);
  assert.deepEqual(readOnly, ["output", "read_file", "list_files", "diff", "history"]);
  assert.equal(new Map(marks).get("pull")?.destructiveHint, true);

  assert.match(await fail("run", { command: "true", sandbox: other }), /no sandbox named other/);
  assert.match(await fail("destroy", { sandbox: other }), /no sandbox named other/);
  assert.match(await fail("run", { command: "true", image: "x" }), /unknown field `image`/);
  assert.match(await fail("sync"), /--sync DIR/);
  await fail("restrict_network", { allowedHosts: ["*"] });
  assert.match(await use("restrict_network", { allowedHosts: ["a.example"] }), /\[a.example\]/);
  await fail("restrict_network", { allowedHosts: ["b.example"] });
  await client.close();
  cli("lease", "destroy", other);
  assert.equal(await keptWork(), "");
});

test("a new sandbox gets no new budget", async (t) => {
  const { client, use, fail } = await connect(t, "--budget", "0.00002");
  assert.match(await fail("run", { command: "sleep 100" }), /budget/);
  await until("it sleeps", () => leases()[0]?.state === "asleep");
  await use("destroy", { sandbox: "main" });
  assert.match(await fail("run", { command: "true" }), /server has used up its budget/);
  await client.close();
});

test("a new sandbox of the same name gets no new budget either", async (t) => {
  const { client, use } = await connect(t, "--name", "again", "--budget", "1");
  const budget = () =>
    (JSON.parse(cli("lease", "show", "again", "--json")) as { budget: Record<string, number> })
      .budget;
  let left = 1;
  for (const command of ["sleep 0.2", "true", "true"]) {
    await use("run", { command });
    assert.ok(Math.abs((budget().usd ?? 0) - left) < 1e-9, JSON.stringify([budget(), left]));
    await use("destroy", { sandbox: "main" });
    left -= budget().chargedUsd ?? 0;
  }
  await client.close();
});

test("a named sleeper is taken up by the next server, alone and within its bounds", async (t) => {
  const [folder, variables] = [project("named"), join(home, "named.env")];
  const named = ["--name", "dev", "--when-idle", "sleep", "--sync", folder, "--budget", "1"];
  const options = [...named, "--env-file", variables, "--allow-host", "a.example,b.example"];
  const leave = async ({ client }: { client: Client }) => {
    await client.close();
    await until("it sleeps", () => leases()[0]?.state === "asleep");
  };
  writeFileSync(variables, "WORD=old");
  const first = await connect(t, ...options);
  await first.use("run", { command: "echo $WORD >work" });
  await first.use("restrict_network", { allowedHosts: ["a.example"] });
  writeFileSync(variables, "WORD=new");
  const second = await connect(t, ...options);
  assert.match(await second.fail("run", { command: "true" }), /another server is using/);
  await leave(first);

  const other = await connect(t, ...named);
  assert.match(await other.fail("run", { command: "true" }), /made with other options/);
  await other.client.close();
  assert.match(await second.use("run", { command: "cat work; echo $WORD" }), /^old\nnew\n/);
  assert.match(await second.use("pull"), /work/);
  await leave(second);
  cli("lease", "destroy", "dev");
});

test("work outlasts a spent budget", async (t) => {
  const { client, use, fail } = await connect(t, "--sync", project("spent"), "--budget", "0.00015");
  await use("write_file", { path: "work", content: "kept" });
  assert.match(await fail("write_file", { path: "~/.npmrc", content: "" }), /absolute path/);
  assert.match(await fail("run", { command: "trap 'exit 0' TERM; sleep 100 & wait" }), /budget/);
  await client.close();
  assert.match(await keptWork(), /\+kept/);
});

test("when its client is killed in the middle of a call, its work is saved or sleeps", async () => {
  const script = `
    import { Client } from "@modelcontextprotocol/client";
    import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
    const [command, ...args] = process.argv.slice(1), client = new Client({ name: "t", version: "1" });
    await client.connect(new StdioClientTransport({ command, args, env: process.env }));
    const call = { name: "run", arguments: { command: "echo kept | tee note; sleep 1000" } };
    await client.callTool(call, { onprogress: (it) => it.message === "kept" && console.log("busy") });`;
  const killInMidCall = async (...options: string[]) => {
    const args = ["--input-type=module", "-e", script, HARNESS, "mcp", ...options];
    const client = spawn(process.execPath, args, { env, stdio: ["ignore", "pipe", "ignore"] });
    await once(client.stdout, "data");
    client.kill("SIGKILL");
  };
  await killInMidCall();
  assert.match(await keptWork(), /^\+kept$/m);
  await killInMidCall("--when-idle", "sleep");
  await until("it sleeps", () => leases()[0]?.state === "asleep");
  assert.equal(cli("run", "-n", "--lease", leases()[0]?.id ?? "", "--", "cat", "note"), "kept\n");
});

test("the printed config starts the same server from any folder", () => {
  const folder = project("it's here");
  const printed = cli("mcp", "--sync=it's here", "--print-config", "--network", "none");
  const expected = [HARNESS, "mcp", "--sync", folder, "--network", "none"];
  const { mcpServers } = JSON.parse(printed.slice(printed.indexOf("\n{"))) as {
    mcpServers: { sandbox: { command: string; args: string[] } };
  };
  assert.deepEqual([mcpServers.sandbox.command, ...mcpServers.sandbox.args], expected);
  const line = /^claude mcp add sandbox -- (.*)$/m.exec(printed)?.[1] ?? "";
  const words = execFileSync("sh", ["-c", `printf '%s\\n' ${line}`]).toString();
  assert.deepEqual(words.trimEnd().split("\n"), expected);
});

test("the printed config has Codex pass on the variables that the server needs, and wait", () => {
  const options = ["--config", "c.json", "--secret", "A=a.example", "--secret=B=b.example"];
  const printed = cli("mcp", ...options, "--print-config");
  const table = /^\[mcp_servers.sandbox\]\n(.+\n)+/m.exec(printed)?.[0] ?? printed;
  assert.match(table, /^env_vars = \["BRIDGE_AUTH_TOKEN","A","B","HOST_HARNESS_STATE_DIR"\]$/m);
  assert.match(table, /^tool_timeout_sec = 600$/m);
});
