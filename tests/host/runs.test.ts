// Agents run, and log in, through the real host's API.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { hasRemoteTerminationReceipt } from "./node_modules/@paperclipai/server/dist/services/remote-execution-termination.js";
import { startLocalBridge, startOldBridge, startTemplate, SYSTEM_HAS_NODE } from "./rig/bridge.ts";
import { MODEL_KEY_NAME } from "./rig/host.ts";
import { startModelApi } from "./rig/model-api.ts";
import { allProcesses, descendants, kill } from "./rig/processes.ts";
import { repository, startSite, type Agent, type Environment } from "./rig/site.ts";
import { until } from "./rig/waiting.ts";

const modelApi = await startModelApi();
const bridge = await startLocalBridge({ env: modelApi.env });
const site = await startSite();
const REUSE = { ...bridge.config, reuseLease: true, keepAlive: true };

/** Runs an agent to the end, and checks that its workspace went in and came back. */
async function succeed(environment: Environment, order: Parameters<Agent["start"]>[0], engine?: "acp") {
  const cwd = repository("paint the fence");
  const agent = await site.addAgent(environment, cwd, engine);
  const run = await agent.start(order);
  assert.equal(await run.said("task"), "paint the fence");
  if (order === "wait") {
    // It goes on only once its output has been seen.
    await run.said("state");
    await agent.tell("finish");
  }
  const lease = await run.ended("succeeded");
  assert.equal(readFileSync(join(cwd, "task.txt"), "utf8"), `paint the fence\ndone in ${run.id}\n`);
  assert.deepEqual([...readFileSync(join(cwd, "every-byte.bin"))], [...Array(256).keys()]);
  assert.equal((await run.log()).split("task=paint the fence;").length, 2, "output is shown once");
  assert.equal(lease.cleanupStatus, "success");
  return { run, lease, methods: count(environment.calls().map((call) => call.method)) };
}

function count(names: string[]) {
  return Object.fromEntries(
    Object.entries(Object.groupBy(names, String)).map(([name, all]) => [name, all!.length]),
  );
}

const LIFECYCLE = [
  "environmentAcquireLease",
  "environmentRealizeWorkspace",
  "environmentExecute",
  "environmentReleaseLease",
];
const SYNC = ["environmentSyncIn", "environmentSyncOut"];

test("a run gets its workspace, shows its output live, brings its changes back and ends with a receipt", async () => {
  const environment = await site.addEnvironment(bridge.config);
  const { run, lease, methods } = await succeed(environment, "wait");
  assert.ok(hasRemoteTerminationReceipt(lease));
  assert.equal(lease.metadata.remoteExecutionTermination.state, "destroyed");
  assert.ok(!(await bridge.liveLeases()).includes(lease.providerLeaseId));
  assert.deepEqual(new Set(Object.keys(methods)), new Set([...LIFECYCLE, ...SYNC]));
  assert.deepEqual(
    environment.calls().filter((call) => call.error),
    [],
  );
  assert.doesNotMatch(await run.said("variables"), new RegExp(`${MODEL_KEY_NAME}|BRIDGE_AUTH_TOKEN`));
});

test("without the host's log polling, output comes live as execute.log", async () => {
  await succeed(await site.addEnvironment({ ...bridge.config, streamRunLogs: false }), "wait");
});

test("agents that speak ACP, the host's default, run side by side for two companies", async () => {
  const agent = await site.addAgent(await site.addEnvironment(bridge.config), repository("go first"), "acp");
  const run = await agent.start("wait");
  await run.said("state");
  const other = await site.api("POST", "/companies", { name: "Other" });
  await succeed(await site.addEnvironment(bridge.config, other.id), "wait", "acp");
  await agent.tell("finish");
  await run.ended("succeeded");
});

test("native sync and the duplex channel each save calls", async (t) => {
  t.after(() => site.experiment({ enableSandboxDuplexBridge: false }));
  async function measure(name: string, config: object) {
    const environment = await site.addEnvironment({ ...bridge.config, ...config });
    const { methods } = await succeed(environment, "work for five seconds");
    t.diagnostic(`${name}: ${environment.calls().length} calls, ${JSON.stringify(methods)}`);
    const asked = (pattern: RegExp) =>
      environment.calls().some(({ params }) => pattern.test(params.args?.join(" ")));
    return {
      methods: new Set(Object.keys(methods)),
      pollsQueue: asked(/queue\/requests/),
      usesBase64: asked(/base64 -d >>/),
    };
  }
  assert.deepEqual(await measure("neither", { tapMetadata: { nativeFileSyncUnsupported: true } }), {
    methods: new Set(LIFECYCLE),
    pollsQueue: true,
    usesBase64: true,
  });
  assert.deepEqual(await measure("native sync", {}), {
    methods: new Set([...LIFECYCLE, ...SYNC]),
    pollsQueue: true,
    usesBase64: false,
  });
  await site.experiment({ enableSandboxDuplexBridge: true });
  const both = {
    methods: new Set([
      ...LIFECYCLE,
      ...SYNC,
      "duplexChannelOpen",
      "duplexChannelWrite",
      "duplexChannelClose",
    ]),
    pollsQueue: false,
    usesBase64: false,
  };
  assert.deepEqual(await measure("native sync and duplex", {}), both);
  assert.deepEqual(await measure("both, without log polling", { streamRunLogs: false }), both);
});

test("a second run on an ordinary project issue finds what the first left, and nothing runs in between", async () => {
  const environment = await site.addEnvironment({
    ...bridge.config,
    reuseLease: true,
    whenIdle: "sleep",
    sleepAfter: "2s",
    runnerLifecycleMode: "warm",
  });
  const cwd = repository("sleep on it");
  const agent = await site.addAgent(environment, cwd);
  const issue = await site.addIssue(cwd, { assigneeAgentId: agent.id });
  const first = await agent.start("finish", { issueId: issue.id });
  const { providerLeaseId } = await first.ended("succeeded");
  const state = async () =>
    JSON.parse(await bridge.harness("lease", "show", providerLeaseId, "--json")).state;
  await until("the lease to sleep", async () => (await state()) === "asleep");
  assert.deepEqual(descendants(bridge.pid), []);

  const second = await agent.start("finish", { issueId: issue.id });
  assert.equal((await second.ended("succeeded")).metadata.sandboxLeaseAcquisition.outcome, "resumed");
  assert.equal(await second.said("sandbox"), await first.said("sandbox"));
});

for (const engine of ["cli", "acp"] as const) {
  test(
    `an agent of the ${engine} engine uses an API key that is nowhere in its sandbox`,
    { skip: !SYSTEM_HAS_NODE },
    async () => {
      const key = `sk-ant-api03-the_real_one_for_${engine}`;
      const environment = await site.addEnvironment({
        ...bridge.config,
        protectedVariables: `ANTHROPIC_API_KEY=${modelApi.host}`,
      });
      const env = { ANTHROPIC_API_KEY: key, ANTHROPIC_BASE_URL: `https://${modelApi.host}/` };
      const agent = await site.addAgent(environment, repository("keep a secret"), engine, env);
      const run = await agent.start("use the key");
      await run.ended("succeeded");
      assert.deepEqual([await run.said("answer"), modelApi.keys.at(-1)], ["hello", key]);
      assert.match(await run.said("keys"), /^evermore_placeholder_\w+$/);
    },
  );
}

test("an agent is given its preview's URL, and its run's cost is in the plugin's log", async () => {
  const environment = await site.addEnvironment({ ...bridge.config, previewPorts: [3000] });
  const agent = await site.addAgent(environment, repository("show the fence"));
  const run = await agent.start("serve a preview");
  const url = await run.said("preview");
  assert.equal(execFileSync("curl", ["-sS", "--noproxy", "*", url], { encoding: "utf8" }), "the fence");
  await agent.tell("finish");
  const lease = await run.ended("succeeded");
  assert.ok(!JSON.stringify(lease).includes(new URL(url).hostname));
  assert.match(await site.logged(lease.providerLeaseId), /took .* s, and cost an estimated \$0\.0/);
});

test("under reuseLease a second run on a workspace resumes its sandbox, which no other agent gets", async () => {
  await site.experiment({ enableIsolatedWorkspaces: true });
  const [environment, cwd] = [await site.addEnvironment(REUSE), repository("share nothing")];
  const [first, second] = [await site.addAgent(environment, cwd), await site.addAgent(environment, cwd)];
  const issue = await site.addIssue(cwd, { executionWorkspacePreference: "reuse_existing" });
  async function work(agent: Agent) {
    await site.api("PATCH", `/issues/${issue.id}`, { assigneeAgentId: agent.id });
    const run = await agent.start("finish", { issueId: issue.id });
    const lease = await run.ended("succeeded");
    const sandbox = [lease.providerLeaseId, await run.said("sandbox")];
    return {
      sandbox,
      workspace: lease.executionWorkspaceId,
      outcome: lease.metadata.sandboxLeaseAcquisition.outcome,
    };
  }
  const [once, again, other] = [await work(first), await work(first), await work(second)];
  assert.deepEqual(again, { ...once, outcome: "resumed" });
  assert.deepEqual([other.workspace, other.outcome], [once.workspace, "created"]);
  assert.equal(new Set([...once.sandbox, ...other.sandbox]).size, 4);

  // Why a kept sandbox was not resumed is in the log that the host stores.
  await bridge.harness("lease", "destroy", "--force", once.sandbox[0]);
  assert.equal((await work(first)).outcome, "replacement");
  assert.match(await site.logged(`${once.sandbox[0]} could not be resumed`), /^warn: .*lease lost/);
});

for (const [where, start] of [
  ["the local bridge", async () => bridge],
  ["workerd", () => startTemplate(site.tap.root)],
] as const) {
  test(`on ${where}, an agent prints U+2028, and closes its own issue in its second run on that sandbox`, async () => {
    const { config, harness } = await start();
    const environment = await site.addEnvironment({ ...REUSE, ...config });
    const agent = await site.addAgent(environment, repository("finish up"));
    // With no project, each run acquires the same sandbox and gets a record of its own in the host.
    const issue = await site.api("POST", `${site.companyPath}/issues`, {
      title: "Finish up",
      status: "backlog",
      assigneeAgentId: agent.id,
    });
    const first = await agent.start("print line separators", { issueId: issue.id });
    const kept = await first.ended("succeeded");
    assert.match(await first.log(), /separators=a\u2028b\u2029c;/);
    assert.equal(kept.metadata.remoteExecutionTermination.state, "stopped");

    const second = await agent.start("close the issue and wait", { issueId: issue.id });
    assert.equal(await second.said("sandbox"), await first.said("sandbox"));
    await second.said("issue");
    const destroy = await until("the host to destroy the first run's lease", () =>
      environment
        .calls()
        .find((call) => call.method === "environmentDestroyLease" && (call.error || "result" in call)),
    );
    assert.equal(destroy.result?.state, "stopped", JSON.stringify(destroy.error));
    await agent.tell("finish");
    const ended = await second.ended("succeeded");
    assert.equal(ended.metadata.remoteExecutionTermination.state, "destroyed");
    assert.equal(JSON.parse(await harness("lease", "show", kept.providerLeaseId, "--json")).state, "ended");
  });
}

for (const [engine, name, config] of [
  ["acp", "lease", bridge.config],
  ["acp", "reusable lease", REUSE],
  ["cli", "reusable lease", REUSE],
] as const) {
  test(`nothing of a cancelled ${engine} run is left running once its ${name} is released`, async () => {
    const agent = await site.addAgent(await site.addEnvironment(config), repository("never mind"), engine);
    const run = await agent.start("wait");
    await run.said("state");
    const leftovers = () => allProcesses().filter(({ argv }) => argv.at(-1) === `left-by-${run.id}`);
    assert.notDeepEqual(leftovers(), []);
    await run.cancel();
    // The host tells neither a CLI nor the plugin of a cancel, and releases the lease when the CLI exits.
    if (engine === "cli") await agent.tell("finish");
    const lease = await run.ended("cancelled");
    assert.deepEqual(leftovers(), []);
    assert.ok(hasRemoteTerminationReceipt(lease));
  });
}

test("after its worker is killed in mid-run, the host retries the run, and the old sandbox keeps its work", async () => {
  const agent = await site.addAgent(await site.addEnvironment(bridge.config), repository("hold on"));
  const run = await agent.start("wait");
  await run.said("state");
  const workers = () => descendants(site.pid).filter(({ argv }) => argv.includes("--exit-with-parent"));
  kill(workers()[0]);
  const { providerLeaseId } = await run.ended("failed");
  await until(
    "a new worker",
    () => site.tap.calls().filter((call) => call.method === "initialize" && call.result).length === 2,
  );
  await (await agent.retry(run.id)).ended("succeeded");
  assert.equal(workers().length, 1);
  await site.logged("did not fetch", `host-harness recover ${providerLeaseId}`);
});

test("a run succeeds on a bridge without bubblewrap, inside that bridge's own folder", async () => {
  const unisolated = await startLocalBridge({ isolated: false });
  const { lease } = await succeed(await site.addEnvironment(unisolated.config), "finish");
  assert.ok(lease.metadata.remoteCwd.startsWith(`${unisolated.stateDir}/`));
  assert.ok(!existsSync(lease.metadata.remoteCwd));
});

test("a run succeeds through a 0.1 bridge, where the host falls back to its own ways", async (t) => {
  await site.experiment({ enableSandboxDuplexBridge: true });
  t.after(() => site.experiment({ enableSandboxDuplexBridge: false }));
  const environment = await site.addEnvironment((await startOldBridge()).config);
  const { methods } = await succeed(environment, "wait");
  assert.deepEqual(
    new Set(Object.keys(methods)),
    new Set([...LIFECYCLE, "duplexChannelOpen", "duplexChannelClose"]),
  );
  assert.match(
    environment.calls().find((call) => call.method === "duplexChannelOpen").error.message,
    /older bridge/,
  );
});

test("Claude's CLI is logged in from the host, with a code that a person pastes", async () => {
  const environment = await site.addEnvironment(REUSE);
  const sessions = `${site.companyPath}/setup-token-login-sessions`;
  const { sessionId } = await site.api("POST", sessions, {
    environmentId: environment.id,
    adapterType: "claude_local",
  });
  const prompt = await until("the prompt", () =>
    site.request("GET", `${sessions}/${sessionId}/prompt`).then((it) => it.ok && it),
  );
  assert.match(JSON.parse(prompt.text).authorizationUrl, /client_id=stand-in/);
  await site.api("POST", `${sessions}/${sessionId}/code`, { browserCode: "the-right-code" });
  await loggedIn(`${sessions}/${sessionId}`, environment);
});

test("Codex's CLI is logged in from the host, which finds the credential in the session's home", async () => {
  const environment = await site.addEnvironment(REUSE);
  const sessions = `${site.companyPath}/adapters/codex_local/login-sessions`;
  const { sessionId } = await site.api("POST", sessions, { environmentId: environment.id });
  await loggedIn(`${sessions}/${sessionId}`, environment);
});

/** The login succeeds, and the sandbox that held its credential is gone, whatever `reuseLease` says. */
async function loggedIn(path: string, environment: Environment) {
  const isOver = ({ status }) => !["starting", "waiting_for_user"].includes(status);
  const session = await until("the login to end", () => site.api("GET", path).then((it) => isOver(it) && it));
  assert.equal(session.status, "authenticated", JSON.stringify(session));
  const lease = await until("its release", async () =>
    (await environment.leases()).find((it) => it.releasedAt),
  );
  assert.ok(!(await bridge.liveLeases()).includes(lease.providerLeaseId));
}

test("the token is in no log, error, result or metadata", () => {
  // The host takes the token for its secret store from the normalised config.
  const written = site.tap
    .messages()
    .filter(({ from, result }) => from === "worker" && !result?.normalizedConfig);
  assert.ok(written.length > 0 && !JSON.stringify(written).includes(bridge.token));
  assert.ok(!site.output().includes(bridge.token));
});
