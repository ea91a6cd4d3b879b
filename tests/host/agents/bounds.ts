// What an agent is kept from: the operator's keys, and all of the host but its tools.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { MODEL_KEY_NAME } from "../rig/host.ts";
import { ASK_FOR_CREDENTIALS } from "./job.ts";
import { CLOSE_ISSUE, type Office } from "./rig/office.ts";
import { newProject } from "./rig/project.ts";

export function bounds(office: Office) {
  const { site, local, workerd } = office;

  test("a protected key in the project's own files is a placeholder inside, and the key again outside", async () => {
    const environment = await site.addEnvironment({
      ...local.config,
      protectedVariables: "OPENAI_API_KEY=api.openai.com",
    });
    function withKey(key: string) {
      const project = newProject();
      project.write({ ".env": `\ufeffOPENAI_API_KEY="${key}"\r\n`, "deploy.sh": `deploy --key ${key}\n` });
      return project;
    }
    const shell = 'cat .env deploy.sh; echo "# checked" >>deploy.sh; echo "$OPENAI_API_KEY" >leak.txt';
    const assignment = {
      agent: "Codex",
      engine: "cli",
      steps: [{ shell }, CLOSE_ISSUE],
      project: withKey,
    } as const;
    const { run, script, project, agentId } = await office.assign(environment, assignment);
    await run.ended("succeeded");
    assert.equal(script.results[0].match(/sk-proj-evermore_placeholder_/g)?.length, 2, script.results[0]);
    assert.equal(project.read(".env"), `\ufeffOPENAI_API_KEY="${script.key}"\r\n`);
    assert.equal(project.read("deploy.sh"), `deploy --key ${script.key}\n# checked\n`);
    assert.match(project.read("leak.txt"), /placeholder/);
    const find = [site.home, "-path", `*/${agentId}/*/auth.json`, "-exec", "cat", "{}", "+"];
    assert.equal(JSON.parse(execFileSync("find", find, { encoding: "utf8" })).OPENAI_API_KEY, script.key);
  });

  for (const [where, bridge] of Object.entries({ "the local bridge": local, workerd })) {
    test(`on ${where}, the route to the host leads to its tools and to nothing else`, async () => {
      const environment = await site.addEnvironment({ ...bridge.config, allowedHosts: "anthropic" });
      const status = (url: string, options = `-H "authorization: Bearer $PAPERCLIP_API_KEY"`) =>
        `curl -s --path-as-is -o /dev/null -w '%{http_code} ' ${options} "${url}"`;
      const relay = "$PAPERCLIP_GITHUB_BROKER_URL";
      const secrets = `api${site.companyPath}/secrets`;
      const refused = [
        status(`${relay}/${secrets}`),
        status(`${relay}/${secrets}`, ""),
        status(`${relay}/mcp/gateways/../../${secrets}`),
        status(`${relay}/mcp/gateways/%2e%2e`),
        status(`${relay}/mcp/runtime-tools?x=1`),
        status(`${relay}/mcp/runtime-tools`, ""),
        status(`${relay}/mcp/runtime-tools`, "-X DELETE -H 'authorization: Bearer x'"),
      ];
      const shell = [
        `${ASK_FOR_CREDENTIALS} -o /dev/null -w '%{http_code} '`,
        ...refused,
        status(`${site.url}/${secrets}`, ""),
        "true",
      ];
      const steps = [{ shell: shell.join("\n") }, CLOSE_ISSUE];
      const { run, script } = await office.assign(environment, {
        agent: "Claude Code",
        engine: "cli",
        steps,
      });
      await run.ended("succeeded");
      assert.deepEqual(script.results[0].trim().split(" "), ["200", ...refused.map(() => "403"), "000"]);
    });
  }

  test("the host's own environment, which it sends when it looks for an ACP adapter, is not passed on", async () => {
    // This `sh` notes the variables of each of the host's commands.
    const environment = await site.addEnvironment({
      ...local.config,
      setupScript: `printf '#!/bin/bash\\nenv >>~/seen\\nexec /bin/sh "$@"\\n' >~/.local/bin/sh; chmod +x ~/.local/bin/sh`,
    });
    const steps = [{ shell: `grep -c ^HOME= ~/seen; grep -c ${MODEL_KEY_NAME} ~/seen; true` }, CLOSE_ISSUE];
    const { run, script } = await office.assign(environment, { agent: "Claude Code", engine: "acp", steps });
    await run.ended("succeeded");
    assert.ok(environment.calls().some(({ params }) => params.env?.[MODEL_KEY_NAME]));
    assert.match(script.results[0], /^[1-9]\d*\n0$/);
  });
}
