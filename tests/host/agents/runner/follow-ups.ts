// A warm sandbox of the Runner: what a follow-up finds there, and when it sleeps.

import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { until } from "../../rig/waiting.ts";
import { pause, stateOf, type Office } from "../rig/office.ts";
import { newProject } from "../rig/project.ts";
import { assign, FINISH, inImage, KEPT, type Issue } from "./issue.ts";

const WARM = { reuseLease: true, whenIdle: "sleep", runnerLifecycleMode: "warm" };
const write = (text: string) => ({ shell: `echo ${text} >>notes.txt` });
/** It is never copied back, so it lasts only as long as the workspace is kept. */
const INSTALLED = {
  shell: "cat node_modules/a || echo gone; mkdir -p node_modules; echo kept >node_modules/a",
};
const projectWithNotes = () => newProject({ ".gitignore": "node_modules\n", "notes.txt": "begin\n" });

export function followUps(office: Office) {
  const { site, local } = office;
  const checkpoints = ({ environment }: Issue) =>
    environment
      .calls()
      .filter(
        (call) => call.result && call.params.operations?.[0].files[0].targetPath.endsWith("/codex-home"),
      );

  test("a sandbox sleeps once the host has taken its checkpoint, and a follow-up wakes it", async () => {
    const config = inImage(office, { ...WARM, runnerIdleTimeoutMs: 2000 });
    const issue = await assign(office, config, [INSTALLED, write("one"), FINISH], projectWithNotes());
    const { providerLeaseId } = await issue.run.ended("succeeded");
    await until("the lease to sleep", async () => (await stateOf(local, providerLeaseId)) === "asleep");
    assert.equal(checkpoints(issue).length, 1);
    assert.equal((await issue.followUp(INSTALLED, write("two"))).said[0], "kept");
    assert.equal(issue.project.read("notes.txt"), "begin\none\ntwo\n");
    assert.ok(!(await site.pluginLog()).some((line) => /^warn/.test(line) && line.includes(providerLeaseId)));
  });

  test("a follow-up goes on from the operator's own work, whenever that was done", async () => {
    const silence = pause();
    const steps = [INSTALLED, silence.step, FINISH];
    const issue = await assign(office, inImage(office, KEPT), steps, projectWithNotes());
    const { project } = issue;
    await silence.reached();
    project.write({ "notes.txt": "during the run\n" });
    silence.goOn();
    await issue.run.ended("succeeded");
    await issue.followUp(INSTALLED, write("one"));
    assert.equal(project.read("notes.txt"), "during the run\none\n");
    assert.equal(checkpoints(issue).length, 1);

    assert.equal((await issue.followUp(INSTALLED, write("two"))).said[0], "kept");
    project.git("commit", "--all", "--message=Between runs");
    await issue.followUp(write("three"), { shell: "git commit -am Last" });
    assert.equal(project.git("log", "--format=%s"), "Last\nBetween runs\nBegin");
    assert.equal(project.read("notes.txt"), "during the run\none\ntwo\nthree\n");
    assert.equal(project.git("status", "--short"), "");
  });

  test("what a background process writes after the copy back is kept, and new files are not private", async () => {
    const later = "until [ -e /tmp/go ]; do sleep 0.1; done; echo late >late.txt";
    const steps = [{ shell: `touch new.txt; setsid sh -c '${later}' >/dev/null 2>&1 & sleep 1` }, FINISH];
    const issue = await assign(office, inImage(office, KEPT), steps, projectWithNotes());
    const { providerLeaseId } = await issue.run.ended("succeeded");
    assert.equal(statSync(join(issue.project.cwd, "new.txt")).mode & 0o777, 0o644);
    const go = "touch /tmp/go; until [ -s late.txt ]; do sleep 0.1; done";
    await local.harness("run", "--lease", providerLeaseId, "--", "sh", "-c", go);
    assert.equal((await issue.followUp({ shell: "git status --short" })).said[0], "?? new.txt");
    const { lease } = await office.recover(local, issue.issueId, issue.project);
    assert.equal(issue.project.git("show", `sandbox/${lease}/uncommitted-work:late.txt`), "late");
  });

  test("neither a sleep by hand nor a new session keeps a follow-up from its daemon", async () => {
    const issue = await assign(office, inImage(office, KEPT), [write("one"), FINISH], projectWithNotes());
    const { providerLeaseId } = await issue.run.ended("succeeded");
    // The host's next poll may wake it before this has its answer.
    await local.harness("lease", "sleep", "--force", providerLeaseId).catch(() => {});
    await until("the host to restore its daemon", async () =>
      /restored its durable/.test(await issue.run.log()),
    );
    await issue.followUp(write("two"));
    assert.equal(checkpoints(issue).length, 1);

    // Any change to an agent makes the host begin a new session, and leave the old daemon on its port.
    await office.wakeNoMore(issue.agentId, { wakeOnDemand: true });
    await issue.followUp(write("three"));
    assert.equal(issue.project.read("notes.txt"), "begin\none\ntwo\nthree\n");
  });
}
