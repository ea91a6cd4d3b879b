// An issue for Codex on the Runner, and the comments that follow it up.

import assert from "node:assert/strict";
import { until } from "../../rig/waiting.ts";
import type { Step } from "../rig/models.ts";
import type { Office } from "../rig/office.ts";
import type { Project } from "../rig/project.ts";

export const FINISH: Step = { finish: "done" };
export const KEPT = { keepSandbox: "sleep-after-2m" };

export const inImage = (office: Office, settings = {}) => ({
  ...office.local.config,
  image: office.image,
  ...settings,
});

/** What a command has printed, without the lines that Codex puts before that. */
export const printed = (result = "") => result.split("Output:\n").at(-1)!.trim();

export type Issue = Awaited<ReturnType<typeof assign>>;

export async function assign(office: Office, config: object, steps: Step[], project?: Project) {
  const { site } = office;
  const environment = await site.addEnvironment(config);
  const assigned = await office.assign(environment, { agent: "Codex", engine: "runner", steps, project });
  const runs = () => site.api("GET", `${site.companyPath}/heartbeat-runs?agentId=${assigned.agentId}`);
  const lease = (): Promise<string> =>
    until("a lease", async () => (await assigned.run.lease())?.providerLeaseId);

  /** Has a new run take these steps and succeed. Gives what each printed, and the host's lease. */
  async function followUp(...steps: Step[]) {
    const before = (await runs()).length;
    const { results } = office.models.replace(assigned.script, [...steps, FINISH]);
    await site.api("POST", `/issues/${assigned.issueId}/comments`, { body: "Go on.", reopen: true });
    const [latest] = await until("a follow-up", () => runs().then((all) => all.length > before && all));
    const lease = await site.follow(latest.id, environment).ended("succeeded");
    assert.equal(results.length, steps.length + 1);
    return { said: results.map(printed), lease };
  }
  return { ...assigned, environment, lease, followUp };
}
