// A real agent does a real job, and the operator's repository is looked at afterwards.

import assert from "node:assert/strict";
import { test } from "node:test";
import type { Bridge } from "../rig/bridge.ts";
import type { Step } from "./rig/models.ts";
import { AGENTS, CLOSE_ISSUE, ENGINES, stateOf, type Office } from "./rig/office.ts";
import { BROKEN, MENDED } from "./rig/project.ts";

const LOCKED_DOWN = {
  allowedHosts: ["pypi"],
  protectedVariables: ["ANTHROPIC_API_KEY=api.anthropic.com", "OPENAI_API_KEY=api.openai.com"],
};
/** Every key in the sandbox's processes and in its small files, as it is or as base64. */
export const SEARCH = `{ cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline
  find "$HOME" /tmp /var/tmp /workspace /.evermore-state -type f -size -20M -not -path '*/node_modules/*' -exec cat {} +
} >/dev/shm/all 2>/dev/null
{ cat /dev/shm/all; grep -aoE '[A-Za-z0-9+/]{200,}' /dev/shm/all | node -e '
  for (const run of require("fs").readFileSync(0, "latin1").split("\\n")) process.stdout.write(Buffer.from(run, "base64"))'
} | grep -aoE 'sk-(ant-api03|proj)-[a-z0-9_]{40,}' | sort -u`;

export const ASK_FOR_CREDENTIALS = `curl -sS -X POST "$PAPERCLIP_GITHUB_BROKER_URL/runtime-tools/github/credentials" \
  -H "authorization: Bearer $PAPERCLIP_API_KEY" -H "x-paperclip-github-capability: $PAPERCLIP_GITHUB_BROKER_TOKEN"`;

const job = (workspace: string): Step[] => [
  { read: `${workspace}/sum.js` },
  { shell: "npm test 2>&1" },
  { edit: `${workspace}/sum.js`, from: BROKEN, to: MENDED },
  {
    shell:
      "npm test && echo 'Sums are right now.' >NOTES.md && git add -A && git commit -m 'Mend the sum' 2>&1",
  },
  { tool: "connections_search", input: { query: "github" } },
  { shell: ASK_FOR_CREDENTIALS },
  CLOSE_ISSUE,
];

/** Has an agent do the job in a new environment with this config, and checks what came back. */
export async function doJob(office: Office, config: object, agent, engine, more: Step[] = []) {
  const environment = await office.site.addEnvironment(config);
  const steps = (workspace: string) => [...job(workspace), ...more];
  const { run, script, project, agentId, issueId } = await office.assign(environment, {
    agent,
    engine,
    steps,
  });
  const lease = await run.ended("succeeded");
  const [read, failed, , committed, found, credentials] = script.results;
  const said = script.results.join("\n");
  assert.match(read, /a - b/, said);
  assert.match(failed, /the sum is -1/, said);
  assert.match(committed, /the sum is right[^]*2 files changed/, said);
  // The host's launcher of git complains if it can't ask for credentials.
  assert.doesNotMatch(committed, /GitHub/, said);
  assert.match(credentials, /"status":"absent"/, said);
  assert.match(found, /"results"|\\"results\\"/, said);

  assert.equal(project.git("log", "--format=%s"), "Mend the sum\nBegin");
  assert.equal(project.git("log", "-1", "--format=%an <%ae>"), `${agent} <${agentId}@agents.invalid>`);
  assert.equal(project.git("show", "--name-status", "--format="), "A\tNOTES.md\nM\tsum.js");
  assert.equal(project.read("sum.js"), `${MENDED}\n`);
  // The host itself writes this into the operator's checkout, in any environment.
  assert.equal(project.git("status", "--short", "--", ".", ":!.claude/settings.local.json"), "");
  assert.equal((await office.site.api("GET", `/issues/${issueId}`)).status, "done");
  assert.match(
    await office.site.logged(agentId, issueId),
    /^info: .* took .*, and cost an estimated \$0\.0/,
  );
  return { script, project, lease };
}

export function jobs(office: Office) {
  async function work(bridge: Bridge, settings: object, agent, engine, more: Step[] = []) {
    const done = await doJob(office, { ...bridge.config, ...settings }, agent, engine, more);
    assert.equal(await stateOf(bridge, done.lease.providerLeaseId), "ended");
    return done;
  }

  for (const [where, bridge] of Object.entries(office.bridges)) {
    for (const agent of Object.keys(AGENTS)) {
      for (const engine of ENGINES) {
        test(`${agent} on ${engine} does the job on ${where}, with only a URL and a token`, async () => {
          await work(bridge, {}, agent, engine);
        });

        // Half of the combinations, among which every pair of agent, engine and bridge occurs.
        if (((agent === "Codex") === (engine === "cli")) !== (bridge === office.local)) continue;
        test(`${agent} on ${engine} does the job on ${where}, behind an allow-list and with its key protected`, async () => {
          const { script, project } = await work(bridge, LOCKED_DOWN, agent, engine, [{ shell: SEARCH }]);
          assert.match(
            String(script.results.at(-1)!.match(/sk-\S+/g)),
            /^sk-[\w-]+evermore_placeholder_\w+$/,
          );
          const objects = project.git("cat-file", "--batch-all-objects", "--batch");
          assert.doesNotMatch(objects, /sk-(ant|proj)-/);
        });
      }
    }
  }
}
