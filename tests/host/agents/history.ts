// Work outlasts a real container that dies with no warning, since the bridge has its history.

import assert from "node:assert/strict";
import { test } from "node:test";
import { startTemplateOnDocker } from "../rig/bridge.ts";
import { until } from "../rig/waiting.ts";
import { pause, type Office } from "./rig/office.ts";
import { assertWorkIsRecovered, SOME_WORK } from "./stops.ts";

/**
 * `history` would itself make a step, and `lease show` gives only a history's size. So the agent
 * ends its work with more bytes than all the rest, where git does not look.
 */
export const MARK_BYTES = 4 << 20;
export const MARKED_WORK = { shell: `${SOME_WORK.shell} && head -c ${MARK_BYTES} /dev/urandom >.git/mark` };

export function history(office: Office) {
  const { site } = office;

  test("the work of an agent whose Docker container is killed is recovered by the command in the log", async (t) => {
    const bridge = await startTemplateOnDocker(site.tap.root);
    // A container reaches the mock models only through the Worker.
    await bridge.control(`/internet?port=${office.plainPort}`);
    const environment = await site.addEnvironment({ ...bridge.config, allowedHosts: "anthropic,npm" });
    const silence = pause();
    const { run, project, agentId, issueId } = await office.assign(environment, {
      agent: "Claude Code",
      engine: "acp",
      steps: [MARKED_WORK, silence.step],
    });
    // It comes once the agent is installed, which on a busy machine takes most of one wait.
    const lease: string = await until("a lease", async () => (await run.lease())?.providerLeaseId);
    await silence.reached();
    await office.wakeNoMore(agentId);
    await until("a step with the work", async () => {
      const { history } = JSON.parse(await bridge.harness("lease", "show", lease, "--json"));
      return history.bytes > MARK_BYTES;
    });

    await bridge.control(`/kill?lease=${lease}`);
    const state = await until("the run to end", () => run.state().then((it) => it.finishedAt && it));
    assert.equal(state.status, "failed");
    assert.match(state.error, /^lease lost: .*its sandbox is gone/);
    assert.equal(project.git("log", "--all", "--format=%s"), "Begin");
    assertWorkIsRecovered(project, await office.recover(bridge, issueId, project, "lost its sandbox"));

    const { steps } = JSON.parse(await bridge.harness("history", lease, "--json"));
    const commands = environment.calls().filter(({ method }) => method === "environmentExecute");
    t.diagnostic(`${commands.length} commands made ${steps.length} steps`);
    assert.ok(commands.length >= 100, "the host no longer polls, so the next check proves nothing");
    assert.ok(steps.length <= 10, JSON.stringify(steps, null, 2));
  });
}
