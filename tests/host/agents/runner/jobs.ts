// Codex on the Runner does a real job, and then a follow-up.

import assert from "node:assert/strict";
import { test } from "node:test";
import { startRelay } from "../../rig/relay.ts";
import { until } from "../../rig/waiting.ts";
import { SEARCH } from "../job.ts";
import { PROJECTS } from "../own-project.ts";
import type { Step } from "../rig/models.ts";
import { pause, stateOf, type Office } from "../rig/office.ts";
import { newProject } from "../rig/project.ts";
import { assign, FINISH, inImage, KEPT, printed, type Issue } from "./issue.ts";

const LOCKED_DOWN = {
  allowedHosts: "openai, npm",
  protectedVariables: ["OPENAI_API_KEY=api.openai.com"],
  previewPorts: [3000],
  previewHostname: "previews.localhost",
};
const { files, check } = PROJECTS.Node;
const TEST = { shell: `if (${check}) >/tmp/said 2>&1; then echo passed; else tail /tmp/said; fi` };
const MEND = { shell: "sed -i 's/a - b/a + b/' sum.js && npm test && git commit -am 'Mend the sum' 2>&1" };
const LOOK_AROUND = {
  shell: `echo "$HOME $EVERMORE_PREVIEW_URL_3000"
    curl -s -o /dev/null -w '%{http_code}\\n' https://pypi.org/simple/six/
    curl -s -o /dev/null -w '%{http_code}\\n' https://api.openai.com/v1/responses -d '{"input":[]}' \\
      -H "authorization: Bearer $OPENAI_API_KEY"`,
};

export function jobs(office: Office) {
  const { site, local, workerd } = office;
  const begin = (config: object, between: Step[] = [], after: Step[] = []) =>
    assign(office, config, [TEST, ...between, MEND, ...after, FINISH], newProject({}, files));

  async function assertDone({ run, script, project, agentId, issueId }: Issue) {
    const lease = await run.ended("succeeded");
    const said = script.results.join("\n");
    assert.match(script.results[0], /AssertionError|-1s/, said);
    assert.equal(project.git("log", "--format=%an: %s"), "Codex: Mend the sum\nOperator: Begin", said);
    assert.equal(project.git("show", "--name-only", "--format="), "sum.js");
    assert.equal(project.git("status", "--short"), "");
    assert.equal((await site.api("GET", `/issues/${issueId}`)).status, "done");
    assert.match(await site.logged(agentId, issueId), /^info: .* took .*, and cost an estimated \$0\.0/);
    return lease;
  }

  test("two agents do the job at once, on This machine and on a local bridge, and then a follow-up", async () => {
    const pauses = [pause(), pause(), pause()];
    const configs = [inImage(office), inImage(office), { provider: "this-machine", image: office.image }];
    const issues: Issue[] = [];
    for (const [index, { step, reached }] of pauses.entries()) {
      issues.push(await begin(configs[index], [step]));
      await reached();
    }
    pauses.forEach(({ goOn }) => goOn());
    const [first] = await Promise.all(issues.map(assertDone));
    assert.equal(await stateOf(local, first.providerLeaseId), "ended");
    // The host's launcher of git complains if it can't ask for credentials.
    assert.doesNotMatch(issues[0].script.results.join(), /GitHub/);

    // With nothing kept, the host brings the conversation to a new sandbox.
    const { said } = await issues[0].followUp(TEST, { shell: "echo more >NOTES.md" });
    assert.equal(said[0], "passed");
    assert.equal(issues[0].project.read("NOTES.md"), "more\n");
  });

  for (const [where, bridge] of Object.entries({ "the local bridge": local, workerd })) {
    test(`on ${where} it works behind an allow-list, with its key protected and its link cut`, async () => {
      const link = await startRelay(bridge.url, bridge === workerd ? office.tls : undefined);
      const config = bridge === workerd ? workerd.config : inImage(office);
      const silence = pause();
      const settings = { ...config, ...LOCKED_DOWN, ...KEPT, bridgeBaseUrl: link.url };
      const issue = await begin(settings, [silence.step], [LOOK_AROUND, { shell: SEARCH }]);
      await silence.reached();
      const polls = () =>
        issue.environment.calls().filter((call) => call.params.args?.[2] === "paperclip-runner-monitor");
      const answered = () => polls().filter((call) => call.result ?? call.error).length;
      if (bridge === workerd) {
        await workerd.control("/redeploy");
        assert.ok(link.cut() > 0);
        silence.goOn();
      } else {
        // For longer than the worker can go on trying one of the host's polls.
        await link.outage(async () => {
          const before = polls().length;
          silence.goOn();
          await until("a poll to be given up", () => answered() > before);
        });
      }
      const lease = await assertDone(issue);
      const [around, keys] = issue.script.results.slice(-3).map(printed);
      assert.match(around, /^\/root https?:\/\/3000-\w+\.preview\S+\n403\n200$/);
      assert.match(keys, /^sk-[\w-]+evermore_placeholder_\w+$/);
      assert.equal(polls().filter((call) => call.error ?? call.result?.exitCode).length, 0);
      const secret = issue.environment.calls().find((call) => call.result?.secretHeaders).result
        .secretHeaders[0];
      const logs = [bridge.output(), site.output(), await issue.run.log(), ...(await site.pluginLog())];
      assert.ok(!logs.join().includes(secret.value.split(":").at(-1)));

      const next = await issue.followUp({ shell: "ls node_modules" }, TEST);
      assert.deepEqual(next.said.slice(0, 2), ["ms", "passed"]);
      assert.equal(next.lease.providerLeaseId, lease.providerLeaseId);
    });
  }
}
