// The agent is there: what is installed, how often, and what the operator can change about that.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { unpack } from "../rig/package.ts";
import { startWorker } from "../rig/worker.ts";
import type { Office } from "./rig/office.ts";

/** These come after the jobs, which have had Claude Code and Codex installed on both bridges. */
export function installs(office: Office) {
  const { site, local, workerd, packages } = office;
  const worker = startWorker(unpack());

  /** Runs a script in a sandbox for this adapter, and gives what it printed. */
  async function inSandbox(config: object, adapterType: string, script: string) {
    const scope = { driverKey: "cloudflare", companyId: site.company.id, environmentId: "installs", config };
    const call = async (method: string, params: object) =>
      (await worker).handle.call(method, { ...scope, ...params }, 330_000);
    const lease = await call("environmentAcquireLease", {
      runId: randomUUID(),
      agentId: "agent",
      adapterType,
    });
    const { stdout, stderr } = await call("environmentExecute", {
      lease,
      command: "sh",
      args: ["-c", script],
    });
    await call("environmentDestroyLease", {
      providerLeaseId: lease.providerLeaseId,
      leaseMetadata: lease.metadata,
    });
    return (stdout + stderr).trim();
  }

  const downloads = (name: string) => packages.filter((path) => path.includes(`/-/${name}`)).length;

  test("each agent was installed once on each bridge, and the plugin's log said so", async () => {
    assert.deepEqual([downloads("claude-agent-acp-"), downloads("codex-acp-")], [2, 2]);
    await site.logged("info: Claude Code is being installed");
    await site.logged("info: Codex is installed");
  });

  test("opencode and Gemini CLI are installed too, behind an allow-list that lacks npm", async () => {
    const closed = { allowedHosts: "pypi" };
    const script = (program: string) =>
      `${program} --version; npm ping --fetch-retries 0 >/dev/null 2>&1 || echo closed`;
    assert.equal(
      await inSandbox({ ...local.config, ...closed }, "opencode_local", script("opencode")),
      "1.19.5\nclosed",
    );
    assert.equal(
      await inSandbox({ ...workerd.config, ...closed }, "gemini_local", script("gemini")),
      "0.72.0\nclosed",
    );
  });

  test("the operator can choose a version, or have nothing installed", async () => {
    const pinned = { ...local.config, agentVersions: "gemini@0.61.0" };
    assert.equal(await inSandbox(pinned, "gemini_local", "gemini --version"), "0.61.0");
    const off = { ...local.config, installAgents: false };
    assert.equal(await inSandbox(off, "claude_local", "command -v claude || echo none"), "none");
  });

  test("a version that npm lacks fails the run, with npm's words and the fix", async () => {
    const before = await local.liveLeases();
    await assert.rejects(
      inSandbox({ ...local.config, agentVersions: "codex@0.0.99" }, "codex_local", "true"),
      /Codex \(codex 0\.0\.99\) could not be installed: .*No matching version.*correct agentVersions/,
    );
    assert.deepEqual(await local.liveLeases(), before);
  });

  test("what npm and pip install for the user is on PATH, on both bridges", async () => {
    const script = `set -e; cd "$(mktemp -d)"; mkdir node tool-1.dist-info
      echo '{"name":"from-npm","version":"1.0.0","bin":"bin.js"}' >node/package.json
      printf '#!/usr/bin/env node\\nconsole.log("node")' >node/bin.js
      npm install --global --silent "./$(npm pack --silent ./node)"
      echo 'def main(): print("python")' >tool.py
      cd tool-1.dist-info; touch RECORD
      printf 'Metadata-Version: 2.1\\nName: tool\\nVersion: 1\\n' >METADATA
      printf 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n' >WHEEL
      printf '[console_scripts]\\nfrom-pip = tool:main\\n' >entry_points.txt
      cd ..; python3 -m zipfile --create tool-1-py3-none-any.whl tool.py tool-1.dist-info
      pip install --user --no-index --quiet --root-user-action ignore ./*.whl
      from-npm; from-pip`;
    for (const bridge of [local, workerd])
      assert.equal(await inSandbox(bridge.config, "process", script), "node\npython");
  });

  const OWN_GEMINI =
    "mkdir -p ~/.local/bin && echo 'echo our own' >~/.local/bin/gemini && chmod +x ~/.local/bin/gemini";

  test("what is in the image wins", async () => {
    const company = ["--company", site.company.id];
    await local.harness("lease", "acquire", "--name", "image");
    await local.harness("run", "--lease", "image", "--", "sh", "-c", OWN_GEMINI);
    await local.harness(...company, "snapshot", "create", "image", "with-gemini");
    await local.harness("lease", "destroy", "--force", "image");
    const before = downloads("gemini-cli-");
    const config = { ...local.config, snapshot: "with-gemini" };
    assert.equal(await inSandbox(config, "gemini_local", "gemini"), "our own");
    assert.equal(downloads("gemini-cli-"), before);
    const { summary } = await (
      await worker
    ).handle.call("environmentProbe", {
      driverKey: "cloudflare",
      companyId: site.company.id,
      environmentId: "installs",
      config: { ...config, allowedHosts: "gemini, anthropic" },
    });
    assert.equal(
      summary.replace(/^.*? Commands are confined by [^.]+\. | Agents on the host's Runner .*/g, ""),
      "Ready, and installed at their first run: Claude Code, opencode. Kept from their usual models by the network's settings: Codex. Ready, from the image: Gemini CLI.",
    );
  });

  test("with no registry in reach, a run has the agent of its set-up script, or fails and says why", async (t) => {
    office.registry.isDown = true;
    t.after(() => (office.registry.isDown = false));
    await assert.rejects(
      inSandbox(local.config, "gemini_local", "true"),
      /^.*Gemini CLI could not be installed/,
    );
    assert.equal(
      await inSandbox({ ...local.config, setupScript: OWN_GEMINI }, "gemini_local", "gemini"),
      "our own",
    );
  });
}
