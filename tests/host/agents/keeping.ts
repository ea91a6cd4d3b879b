// What outlasts a run: a sandbox that is kept for the next, and work that the host did not fetch.

import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { until } from "../rig/waiting.ts";
import { CLOSE_ISSUE, ENGINES, pause, stateOf, type Office } from "./rig/office.ts";
import { newProject } from "./rig/project.ts";
import { assertWorkIsRecovered, SOME_WORK } from "./stops.ts";

const KEPT = { keepSandbox: "sleep-after-2m" };

export function keeping(office: Office) {
  const { site, local } = office;
  const agent = "Claude Code";

  for (const engine of ENGINES) {
    test(`a sandbox is kept until its agent on ${engine} closes the issue, and each run's cost is logged once`, async () => {
      const environment = await site.addEnvironment({ ...local.config, ...KEPT });
      const silence = pause();
      const steps = [{ shell: "echo remembered >~/note" }, silence.step];
      const first = await office.assign(environment, { agent, engine, steps });
      await silence.reached();
      // The host starts another run, since the first leaves the issue open.
      const second = office.models.replace(first.script, [{ shell: "cat ~/note" }, CLOSE_ISSUE]);
      silence.goOn();
      const { providerLeaseId } = await first.run.lease();
      await until("the lease to end", async () => (await stateOf(local, providerLeaseId)) === "ended");
      assert.equal(second.results[0], "remembered");
      const costs = async () => (await site.pluginLog()).filter((line) => line.includes(first.issueId));
      await until("both costs", async () => (await costs()).length >= 2);
      assert.deepEqual(
        (await costs()).map((line) => /^info: .*cost an estimated/.test(line)),
        [true, true],
      );
    });
  }

  for (const [sandbox, settings] of [
    ["that ends", {}],
    ["that is kept", KEPT],
  ] as const) {
    test(`commits that clash with the operator's are kept, from a sandbox ${sandbox}`, async () => {
      const environment = await site.addEnvironment({ ...local.config, ...settings });
      const silence = pause();
      const steps = [SOME_WORK, silence.step, CLOSE_ISSUE];
      const { project, issueId, agentId } = await office.assign(environment, { agent, engine: "acp", steps });
      await silence.reached();
      await office.wakeNoMore(agentId);
      project.write({ "committed.txt": "the operator's own\n" });
      project.git("add", "committed.txt");
      project.git("commit", "--message=Meanwhile");
      silence.goOn();
      assertWorkIsRecovered(project, await office.recover(local, issueId, project));
      assert.equal(project.read("committed.txt"), "the operator's own\n");
    });
  }

  const IDEA = "mkdir -p src/build && echo idea >src/build/new.js";
  test("each kind of work that the host's copy back leaves out is kept", async () => {
    const kinds = {
      "other:src/build/new.js": `git switch -c other && ${IDEA} && git add -A && git commit -m Other && git switch main`,
      "stashed-0:new.js": "echo idea >new.js && git stash --include-untracked",
      "uncommitted-work:src/build/new.js": IDEA,
      "worktree-1:new.js": "git worktree add --detach /tmp/tree && echo idea >/tmp/tree/new.js",
      "uncommitted-work:fork.bundle": "git init -q fork && git -C fork commit --allow-empty -m Idea",
    };
    const environment = await site.addEnvironment(local.config);
    const steps = [{ shell: Object.values(kinds).join("\n") }, CLOSE_ISSUE];
    const { project, issueId, run } = await office.assign(environment, { agent, engine: "cli", steps });
    await run.ended("succeeded");
    const { lease } = await office.recover(local, issueId, project);
    for (const kept of Object.keys(kinds))
      assert.match(project.git("show", `sandbox/${lease}/${kept}`), /^idea$|^# v2 git bundle/, kept);
  });

  test("work that is left out of a project with no repository is recovered into a folder", async () => {
    const project = newProject();
    project.git("clone", "--quiet", ".", "library");
    rmSync(join(project.cwd, ".git"), { recursive: true });
    const environment = await site.addEnvironment(local.config);
    const steps = [{ shell: IDEA }, CLOSE_ISSUE];
    const { issueId, run } = await office.assign(environment, { agent, engine: "cli", steps, project });
    await run.ended("succeeded");
    assert.equal(project.git("-C", "library", "log", "--format=%s"), "Begin");
    const { lease } = await office.recover(local, issueId, project);
    assert.equal(project.read(`${lease}/src/build/new.js`), "idea\n");
  });

  test("the host's files are not committed even where the project has committed them before", async () => {
    const tracked = [".paperclip-runtime/codex/home/auth.json", ".claude/settings.local.json"];
    const project = newProject(Object.fromEntries(tracked.map((name) => [name, "{}\n"])));
    const environment = await site.addEnvironment(local.config);
    const steps = [SOME_WORK, CLOSE_ISSUE];
    const { run } = await office.assign(environment, { agent: "Codex", engine: "cli", steps, project });
    await run.ended("succeeded");
    assert.equal(project.git("show", "--name-status", "--format="), "A\tcommitted.txt");
    assert.equal(project.git("status", "--short"), "?? uncommitted.txt");
  });
}
