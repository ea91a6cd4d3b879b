// The copy back costs the operator nothing that is in the checkout, or that was done there meanwhile.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { chmodSync, existsSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { CLOSE_ISSUE, type ENGINES, pause, stateOf, type Office } from "./rig/office.ts";
import { newProject, type Project } from "./rig/project.ts";
import { SOME_WORK } from "./stops.ts";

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
    const project = newProject({
      ".gitattributes": "windows text eol=crlf\n",
      ...Object.fromEntries(["committed", "edited", "clashing", "windows"].map((name) => [name, LINES])),
    });
    project.git("clone", "--quiet", ".", "tools");
    const silence = pause();
    const shell = "echo agent >>committed; git commit -am Work; echo agent | tee -a edited windows >clashing";
    const environment = await site.addEnvironment(local.config);
    const steps = [{ shell }, silence.step, CLOSE_ISSUE];
    const { run, issueId } = await office.assign(environment, { agent, engine: "acp", steps, project });
    await silence.reached();
    const operators = `operator\n${LINES}`;
    project.write({ committed: operators, edited: operators, clashing: operators });
    project.write({ windows: operators.replaceAll("\n", "\r\n") });
    project.git("commit", "--message=Meanwhile", "committed");
    silence.goOn();
    const { providerLeaseId } = await run.ended("succeeded");

    const merged = `${operators}agent\n`;
    assert.deepEqual(["committed", "edited", "clashing"].map(project.read), [merged, merged, operators]);
    assert.equal(
      project.git("status", "--short", "--untracked-files=no"),
      " M clashing\n M edited\n M windows",
    );
    assert.equal(project.read("windows"), merged.replaceAll("\n", "\r\n"));
    assert.equal(project.git("-C", "tools", "status", "--short", "--branch"), "## main...origin/main");
    assert.match(await site.logged(providerLeaseId, "keeps its own version"), /agent's: "clashing"$/);
    const { lease } = await office.recover(local, issueId, project);
    assert.equal(project.git("show", `sandbox/${lease}/uncommitted-work:clashing`), "agent");
  });

  test("what the operator had not committed before the run is as it was, or else is set aside", async () => {
    const files = ["hidden", "hidden-and-edited", "private", "renamed", "reverted", "staged"];
    const project = newProject(Object.fromEntries(files.map((name) => [name, LINES])));
    const operators = `operator\n${LINES}`;
    project.write({ hidden: operators, "hidden-and-edited": operators, reverted: operators });
    project.write({ scratch: operators, staged: operators });
    project.git("update-index", "--skip-worktree", "hidden");
    project.git("update-index", "--assume-unchanged", "hidden-and-edited");
    project.git("add", "staged");
    project.git("restore", "--source=HEAD", "--worktree", "staged");
    project.git("mv", "renamed", "new-name");
    chmodSync(join(project.cwd, "private"), 0o600);

    const shell = "git checkout reverted; rm scratch; echo agent >>hidden-and-edited";
    const environment = await site.addEnvironment(local.config);
    const steps = [{ shell }, CLOSE_ISSUE];
    const { run } = await office.assign(environment, { agent, engine: "cli", steps, project });
    const { providerLeaseId } = await run.ended("succeeded");
    assert.equal(project.git("status", "--short"), "R  renamed -> new-name\nMM staged");
    assert.deepEqual(["hidden", "hidden-and-edited"].map(project.read), [operators, `${operators}agent\n`]);
    assert.equal(statSync(join(project.cwd, "private")).mode & 0o777, 0o600);
    assert.equal(await stateOf(local, providerLeaseId), "ended");

    const line = await site.logged(providerLeaseId, 'not committed: "reverted", "scratch".');
    project.git(.../`git (.*) FILE`/.exec(line)![1].split(" "), "reverted", "scratch");
    assert.deepEqual(["reverted", "scratch"].map(project.read), [operators, operators]);
  });

  test("each kind of clash is named, and costs neither side its version", async () => {
    const tracked = ["build/clashing", "build/other", "deleted", "edited", "folder/tracked", "script/dist"];
    const project = newProject({
      ".gitignore": ".env\n",
      ...Object.fromEntries(tracked.map((name) => [name, LINES])),
    });
    project.git("-c", "protocol.file.allow=always", "submodule", "add", project.cwd, "module");
    project.git("commit", "--message=Add a submodule");
    project.write({ ".env": "operator", "folder/.env": "operator" });
    const silence = pause();
    const shell = `echo agent | tee .env build/clashing build/other script/dist; git add -f .env; git commit -am Work
      rm -r edited folder; echo agent | tee deleted folder module/sum.js`;
    const environment = await site.addEnvironment(local.config);
    const steps = [{ shell }, silence.step, CLOSE_ISSUE];
    const { run, issueId } = await office.assign(environment, { agent, engine: "cli", steps, project });
    await silence.reached();
    project.write({ "build/clashing": "operator", edited: "operator" });
    rmSync(join(project.cwd, "deleted"));
    silence.goOn();
    const { providerLeaseId } = await run.ended("succeeded");

    assert.equal(project.git("status", "--short"), " M .env\n M build/clashing\n D deleted\n M edited");
    assert.deepEqual(["folder/.env", "build/other"].map(project.read), ["operator", "agent\n"]);
    assert.match(
      await site.logged(providerLeaseId, "keeps its own version"),
      /agent's: ".env", "build\/clashing", "deleted", "edited", "folder", "module\/sum.js"$/,
    );
    const { lease } = await office.recover(local, issueId, project);
    for (const name of ["build/clashing", "deleted", "folder", "module/sum.js"])
      assert.equal(project.git("show", `sandbox/${lease}/uncommitted-work:${name}`), "agent");
  });

  test("two runs that end together on one folder both leave their work there", async () => {
    // With many files, the host takes long enough over the first copy for the second to arrive.
    const project = newProject({ shared: LINES });
    execFileSync("sh", ["-c", "mkdir many && cd many && seq 2000 | xargs touch"], project.options);
    project.git("add", ".");
    project.git("commit", "--message=Add many files");
    const environment = await site.addEnvironment(local.config);
    const start = async (shell: string) => {
      const silence = pause();
      const steps = [{ shell }, CLOSE_ISSUE, silence.step];
      const { run } = await office.assign(environment, { agent, engine: "cli", steps, project });
      await silence.reached();
      return { run, silence };
    };
    const runs = [await start("sed -i '1i first' shared"), await start("echo second >>shared")];
    for (const { silence } of runs) silence.goOn();
    for (const { run } of runs) await run.ended("succeeded");
    assert.equal(project.read("shared"), `first\n${LINES}second\n`);
  });

  test("what an agent deletes in a subfolder of a repository is set aside too", async () => {
    const repository = newProject({ "package/tracked": LINES });
    repository.write({ "package/scratch": "operator" });
    const cwd = join(repository.cwd, "package");
    const environment = await site.addEnvironment(local.config);
    const steps = [{ shell: "rm scratch; echo agent >tracked" }, CLOSE_ISSUE];
    const project = { ...repository, cwd };
    const { run } = await office.assign(environment, { agent, engine: "cli", steps, project });
    const { providerLeaseId } = await run.ended("succeeded");
    assert.equal(repository.git("status", "--short"), " M package/tracked");
    await site.logged(providerLeaseId, 'not committed: "scratch".');
    assert.equal(repository.git("show", "before-copy-back:package/scratch"), "operator");
    assert.equal(await stateOf(local, providerLeaseId), "ended");
  });

  const UPHEAVALS: [string, (typeof ENGINES)[number], RegExp, (project: Project) => unknown][] = [
    [
      "in the middle of a merge",
      "acp",
      /a merge, a rebase or the like is under way/,
      (project) => project.git("merge", "--no-commit", "other"),
    ],
    [
      "on a branch that lacks the run's first commit",
      "cli",
      /lacks the commit that the run began with/,
      (project) => project.git("switch", "other"),
    ],
  ];
  for (const [where, engine, reason, upset] of UPHEAVALS) {
    test(`an operator who is ${where} is left in peace, and the work is kept`, async () => {
      const project = newProject();
      for (const branch of ["other", "main"]) {
        project.git("switch", "--force-create", branch, "main");
        project.write({ [`${branch}.txt`]: branch });
        project.git("add", ".");
        project.git("commit", `--message=On ${branch}`);
      }
      const silence = pause();
      const environment = await site.addEnvironment(local.config);
      const steps = [SOME_WORK, silence.step, CLOSE_ISSUE];
      const { run, issueId, agentId } = await office.assign(environment, { agent, engine, steps, project });
      await silence.reached();
      await office.wakeNoMore(agentId);
      upset(project);
      const state = () => project.git("status", "--porcelain=v2", "--branch");
      const before = state();
      silence.goOn();
      const { lease } = await office.recover(local, issueId, project);
      assert.equal(state(), before);
      assert.match(await site.logged(lease, "was not copied back"), reason);
      assert.equal(project.git("show", `sandbox/${lease}/uncommitted-work:uncommitted.txt`), "two");
      await run.ended(engine === "cli" ? "failed" : "succeeded");
    });
  }
}
