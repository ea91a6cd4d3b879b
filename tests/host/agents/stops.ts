// A run that is stopped ends, says why, and gives its work back.

import assert from "node:assert/strict";
import { test } from "node:test";
import type { Bridge } from "../rig/bridge.ts";
import { allProcesses, descendants, isAlive, kill } from "../rig/processes.ts";
import { until } from "../rig/waiting.ts";
import { ENGINES, pause, stateOf, type Office } from "./rig/office.ts";
import type { Project } from "./rig/project.ts";

export const SOME_WORK = {
  shell: "echo one >committed.txt && git add -A && git commit -m 'Some work' && echo two >uncommitted.txt",
};

export function assertWorkIsBack(project: Project) {
  assert.equal(project.git("log", "-1", "--format=%s"), "Some work");
  assert.deepEqual([project.read("committed.txt"), project.read("uncommitted.txt")], ["one\n", "two\n"]);
}

/** The work is on the branch that `recover` has named. */
export function assertWorkIsRecovered(project: Project, { lease, stdout }) {
  const branch = `sandbox/${lease}/uncommitted-work`;
  assert.ok(stdout.includes(`to review: git log -p HEAD..${branch}`), stdout);
  assert.equal(project.git("log", "--format=%s", branch), "Work that was not committed\nSome work\nBegin");
  assert.equal(project.git("show", "--name-only", "--format=", branch), "uncommitted.txt");
}

export function stops(office: Office) {
  const { site, local, workerd } = office;

  /** Lets an agent do some work, and then wait for its model. */
  async function atWork(bridge: Bridge, engine, settings = {}, inOwnFolder = false) {
    const environment = await site.addEnvironment({ ...bridge.config, ...settings });
    const silence = pause();
    const agent = "Claude Code";
    const steps = [SOME_WORK, silence.step];
    const assigned = await office.assign(environment, { agent, engine, steps, inOwnFolder });
    await silence.reached();
    // The host would otherwise start another run as soon as this one has failed.
    await office.wakeNoMore(assigned.agentId);
    const lease: string = (await assigned.run.lease()).providerLeaseId;
    async function failsWith(reason: RegExp) {
      const state = await until("the run to end", () =>
        assigned.run.state().then((it) => it.finishedAt && it),
      );
      assert.equal(state.status, "failed");
      assert.match(state.error.split("\n")[0], reason);
    }
    return { ...assigned, lease, failsWith };
  }

  /** The processes of the one agent that is at work. */
  function agentProcesses() {
    const found = allProcesses().filter(({ argv }) => /(^|\/)(claude(\.exe)?|codex)$/.test(argv[0] ?? ""));
    assert.notDeepEqual(found, []);
    return found;
  }

  const worker = (mark: string) => descendants(site.pid).find(({ argv }) => argv.join(" ").includes(mark))!;
  const starts = () => site.tap.calls().filter((call) => call.method === "initialize" && call.result).length;

  for (const engine of ENGINES) {
    test(`a spent budget ends a run on ${engine}, whose work comes back`, async () => {
      const bridge = engine === "acp" ? workerd : local;
      // A minute of the usual sandbox, since an agent on a busy machine needs half of that to start.
      const { project, lease, run, failsWith } = await atWork(bridge, engine, { maxCostUsd: 0.0013 });
      const processes = agentProcesses();
      await failsWith(/^the run on lease \S+ was stopped, because it has used up its budget of \$0\.0013/);
      assert.deepEqual(processes.filter(isAlive), []);
      await run.ended("failed");
      assertWorkIsBack(project);
      assert.equal(await stateOf(bridge, lease), "ended");
    });

    test(`a container that is lost ends a run on ${engine}`, async () => {
      const { lease, failsWith } = await atWork(workerd, engine);
      await workerd.control(`/kill?lease=${lease}`);
      await failsWith(/^lease lost: .*its sandbox is gone/);
    });

    test(`a local sandbox that is killed ends a run on ${engine}, whose work comes back`, async () => {
      const { project, lease, run, failsWith } = await atWork(local, engine);
      kill(
        descendants(local.pid).find(({ argv }) => argv[0].endsWith("bwrap") && argv.join().includes(lease))!,
      );
      await failsWith(/^the sandbox of lease \S+ stopped in mid-run: .*SIGKILL/);
      await run.ended("failed");
      assertWorkIsBack(project);
    });
  }

  test("an agent that is killed ends its run on acp, whose work comes back", async () => {
    const { project, run, failsWith } = await atWork(local, "acp");
    kill(descendants(local.pid).find(({ argv }) => argv[1]?.endsWith("/claude-agent-acp"))!);
    await failsWith(/^the agent's process was ended by SIGKILL/);
    await run.ended("failed");
    assertWorkIsBack(project);
  });

  for (const mark of ["--exit-with-parent", "dist/worker.js"]) {
    test(`a worker that is killed (${mark}) ends a run on acp, whose work comes back`, async () => {
      const { project, run, failsWith } = await atWork(local, "acp");
      kill(worker(mark));
      await failsWith(/^the plugin's worker process died in mid-run/);
      await run.ended("failed");
      assertWorkIsBack(project);
    });
  }

  test("a new worker, which can't tell what an agent's own folder is, has the work kept instead", async () => {
    const { project, issueId, run, failsWith } = await atWork(local, "acp", {}, true);
    kill(worker("--exit-with-parent"));
    await failsWith(/^the plugin's worker process died in mid-run/);
    await run.ended("failed");
    assert.equal(project.git("log", "--format=%s"), "Begin");
    assertWorkIsRecovered(project, await office.recover(local, issueId, project));
  });

  test("a worker that is killed ends a run on cli, whose work is kept for the command in the log", async () => {
    const { project, lease, issueId, agentId, run, script, failsWith } = await atWork(workerd, "cli");
    const before = starts();
    kill(worker("--exit-with-parent"));
    await failsWith(/worker/i);
    await run.ended("failed");
    await until("a new worker", () => starts() > before);

    // The Retry button makes the host destroy the old sandbox.
    office.models.replace(script, []);
    await office.wakeNoMore(agentId, { wakeOnDemand: true });
    const retry = {
      failedRunId: run.id,
      reason: "retry_failed_run",
      source: "on_demand",
      triggerDetail: "manual",
    };
    await site.api("POST", `/agents/${agentId}/wakeup`, retry);
    await site.logged("did not fetch", lease);
    await office.wakeNoMore(agentId);
    await until("the lease to sleep", async () => (await stateOf(workerd, lease)) === "asleep");
    assertWorkIsRecovered(project, await office.recover(workerd, issueId, project));
    assert.equal(await stateOf(workerd, lease), "asleep");
  });
}
