// The provider "This machine", whose bridge the worker starts itself.

import assert from "node:assert/strict";
import { test } from "node:test";
import { doJob } from "./job.ts";
import type { Office } from "./rig/office.ts";

const CONFIG = { provider: "this-machine" };

const IN_CODEXS_SANDBOX = `cd "$(mktemp -d)" && codex sandbox -c sandbox_mode=workspace-write -- sh -c '
  echo in >here && echo own=$(cat here); echo out >~/there' 2>&1`;

/** These come after the count of installs, since they install the agents on one more bridge. */
export function thisMachine(office: Office) {
  const { site } = office;
  const lookForHost = `curl -s -o /dev/null -w 'host=%{http_code} ' ${site.url}/api/health
    test -e ${site.home}/data && echo data=seen || echo data=hidden`;

  for (const [agent, engine] of [
    ["Claude Code", "acp"],
    ["Codex", "cli"],
  ]) {
    test(`${agent} on ${engine} does the job on This machine, with no URL or token, apart from the host`, async () => {
      const nested = agent === "Codex" ? [{ shell: IN_CODEXS_SANDBOX }] : [];
      const { script } = await doJob(office, CONFIG, agent, engine, [...nested, { shell: lookForHost }]);
      // Codex's own sandbox works under our filter.
      if (agent === "Codex") assert.match(script.results.at(-2)!, /own=in[^]*Read-only file system/);
      assert.match(script.results.at(-1)!, /host=000 data=hidden/);
    });
  }
}
