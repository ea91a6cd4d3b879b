// The copy back costs the operator nothing that is in the checkout, or that was done there meanwhile.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { CLOSE_ISSUE, pause, stateOf, type Office } from "./rig/office.ts";
import { newProject } from "./rig/project.ts";

const LINES = "1\n2\n3\n4\n5\n";

export function checkout(office: Office) {
  const { site, local } = office;
  const agent = "Claude Code";

  test("an agent's own folder keeps what was never sent, and gets all that it committed or deleted", async () => {
    const project = newProject({
      ".gitignore": "/config.json\n",
      "config.json": "ignored",
      "app/config.json": "tracked",
      "build/old.sh": "old\n",
      "gone/file": "",
    });
    project.git("-c", "protocol.file.allow=always", "submodule", "add", project.cwd, "module");
    project.git("commit", "--message=Add a submodule");
    project.git("clone", "--quiet", ".", "tools");
    project.git("-C", "tools", "commit", "--allow-empty", "--message=Not pushed");
    project.write({ "module/sum.js": "edited", "module/new.js": "new" });

    const shell = `echo changed >app/config.json; echo changed >build/old.sh; echo new >build/new.sh
      rm -r gone; git add -A; git commit -m Work`;
    const environment = await site.addEnvironment(local.config);
    const steps = [{ shell }, CLOSE_ISSUE];
    const assignment = { agent, engine: "cli", steps, project, inOwnFolder: true } as const;
    const { run } = await office.assign(environment, assignment);
    const lease = await run.ended("succeeded");
    assert.equal(project.git("log", "-1", "--format=%s"), "Work");
    assert.equal(project.git("status", "--short"), " m module\n?? tools/");
    assert.equal(project.git("-C", "module", "status", "--short"), " M sum.js\n?? new.js");
    assert.equal(project.git("-C", "tools", "log", "-1", "--format=%s"), "Not pushed");
    assert.equal(project.git("-C", "tools", "status", "--short"), "");
    assert.deepEqual(["config.json", "app/config.json"].map(project.read), ["ignored", "changed\n"]);
    assert.ok(!existsSync(join(project.cwd, "gone")));
    assert.equal(await stateOf(local, lease.providerLeaseId), "ended");
  });

  test("edits during a run are merged with the agent's, whose version of a clashing file is kept", async () => {
    const project = newProject({ committed: LINES, edited: LINES, clashing: LINES });
    project.git("clone", "--quiet", ".", "tools");
    const silence = pause();
    const shell = "echo agent >>committed; git commit -am Work; echo agent | tee -a edited >clashing";
    const environment = await site.addEnvironment(local.config);
    const steps = [{ shell }, silence.step, CLOSE_ISSUE];
    const { run, issueId } = await office.assign(environment, { agent, engine: "acp", steps, project });
    await silence.reached();
    const operators = `operator\n${LINES}`;
    project.write({ committed: operators, edited: operators, clashing: operators });
    project.git("commit", "--message=Meanwhile", "committed");
    silence.goOn();
    const { providerLeaseId } = await run.ended("succeeded");

    const merged = `${operators}agent\n`;
    assert.deepEqual(["committed", "edited", "clashing"].map(project.read), [merged, merged, operators]);
    assert.equal(project.git("status", "--short", "--untracked-files=no"), " M clashing\n M edited");
    assert.equal(project.git("-C", "tools", "status", "--short", "--branch"), "## main...origin/main");
    assert.match(await site.logged(providerLeaseId, "keeps its own version"), /agent's: "clashing"$/);
    const { lease } = await office.recover(local, issueId, project);
    assert.equal(project.git("show", `sandbox/${lease}/uncommitted-work:clashing`), "agent");
  });
}
