// A run on the Runner that is stopped says why, and its work comes back or is kept.

import assert from "node:assert/strict";
import { test } from "node:test";
import { descendants, kill } from "../../rig/processes.ts";
import { startRelay } from "../../rig/relay.ts";
import { until } from "../../rig/waiting.ts";
import { MARK_BYTES, MARKED_WORK } from "../history.ts";
import { pause, stateOf, type Office } from "../rig/office.ts";
import { assertWorkIsBack, assertWorkIsRecovered, SOME_WORK } from "../stops.ts";
import { assign, FINISH, inImage, KEPT } from "./issue.ts";

export function stops(office: Office) {
  const { site, local, workerd } = office;

  /** Lets an agent do some work, and then wait for its model. */
  async function atWork(config: object, work = SOME_WORK) {
    const silence = pause();
    const issue = await assign(office, config, [work, silence.step, FINISH]);
    await silence.reached();
    return { ...issue, goOn: silence.goOn, lease: await issue.lease() };
  }

  test("a spent budget ends a run, whose log says so and whose work comes back", async () => {
    // Half a minute of the usual sandbox.
    const { run, project, lease } = await atWork(inImage(office, { maxCostUsd: 0.0007 }));
    await run.ended("failed");
    assert.match(await run.log(), /was stopped, because it has used up its budget of \$0\.0007/);
    assertWorkIsBack(project);
    assert.equal(await stateOf(local, lease), "ended");
  });

  test("a run that is cancelled on This machine has its work kept, for the command in the log", async () => {
    const { run, project, issueId } = await atWork({ provider: "this-machine", image: office.image });
    await run.cancel();
    await run.ended("cancelled");
    assertWorkIsRecovered(project, await office.recover(local, issueId, project));
  });

  test("a run outlasts its worker, and so does its conversation", async () => {
    const { run, project, goOn, followUp } = await atWork(inImage(office, KEPT));
    kill(descendants(site.pid).find(({ argv }) => argv.includes("--exit-with-parent"))!);
    await until("the host to find its daemon again", async () =>
      /restored its durable/.test(await run.log()),
    );
    goOn();
    await run.ended("succeeded");
    assertWorkIsBack(project);
    assert.equal((await followUp({ shell: "cat uncommitted.txt" })).said[0], "two");
  });

  test("a container that is lost ends a run, whose work is in its history", async () => {
    const edge = await startRelay(workerd.url, office.tls);
    const config = { ...workerd.config, bridgeBaseUrl: edge.url, allowedHosts: "openai, npm" };
    const { run, project, lease } = await atWork(config, MARKED_WORK);
    await until("a step with the work", async () => {
      const { history } = JSON.parse(await workerd.harness("lease", "show", lease, "--json"));
      return history.bytes > MARK_BYTES;
    });
    await workerd.control(`/kill?lease=${lease}`);
    const { error } = await until("the run to end", () => run.state().then((it) => it.finishedAt && it));
    assert.match(error, /^lease lost: .*its sandbox is gone/);
    assert.doesNotMatch(await run.log(), /recovery is allowed/);
    assertWorkIsRecovered(project, await office.recover(workerd, lease, project, "lost its sandbox"));
  });
}
