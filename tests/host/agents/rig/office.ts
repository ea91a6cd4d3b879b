// The real host, both bridges and the mock models, and the means to give a real agent an issue.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import {
  buildImage,
  startLocalBridge,
  startTemplate,
  startTemplateOnDocker,
  type Bridge,
} from "../../rig/bridge.ts";
import { BINARY } from "../../rig/package.ts";
import { folder } from "../../rig/scratch.ts";
import { startSite, type Environment } from "../../rig/site.ts";
import { until } from "../../rig/waiting.ts";
import { startInternet } from "./internet.ts";
import type { Step } from "./models.ts";
import { AUTHORITIES } from "./names.ts";
import { newProject, type Project } from "./project.ts";

export const AGENTS = {
  "Claude Code": { adapterType: "claude_local", variable: "ANTHROPIC_API_KEY", prefix: "sk-ant-api03-" },
  Codex: { adapterType: "codex_local", variable: "OPENAI_API_KEY", prefix: "sk-proj-" },
};
export const ENGINES = ["acp", "cli"] as const;

/** An agent's npm package at the version that the plugin installs. */
export function pinned(name: string) {
  const table = readFileSync(join(import.meta.dirname, "../../../../plugin/src/known_agents.rs"), "utf8");
  return `${name}@${new RegExp(`"${name}", version: "(.*?)"`).exec(table)![1]}`;
}

export const CLOSE_ISSUE = {
  shell: `curl -sS --fail-with-body -X PATCH "$PAPERCLIP_API_URL/api/issues/$PAPERCLIP_TASK_ID" \
    -H "authorization: Bearer $PAPERCLIP_API_KEY" -H "x-paperclip-run-id: $PAPERCLIP_RUN_ID" \
    -H 'content-type: application/json' -d '{"status":"done","comment":"The sum is mended."}'`,
};

/** A step at which the model falls silent, until `goOn` is called. */
export function pause() {
  const over = Promise.withResolvers<void>();
  let isReached = false;
  const step = { after: () => ((isReached = true), over.promise) };
  return { step, reached: () => until("the agent to pause", () => isReached), goOn: over.resolve };
}

interface Assignment {
  agent: keyof typeof AGENTS;
  /** `runner` is the host's own Runner, which is an adapter of its own. */
  engine: (typeof ENGINES)[number] | "runner";
  steps: Step[] | ((workspace: string) => Step[]);
  project?: Project | ((key: string) => Project);
  /** The folder is the agent's own `cwd`, and the issue has no project. */
  inOwnFolder?: boolean;
}

/** Debian 13 with what the template's image has, and with the authority of the mock internet. */
function buildDebian(authority: string) {
  const context = folder("image");
  copyFileSync(authority, join(context, "mock.crt"));
  const steps = ["FROM evermore-test/debian", "COPY mock.crt /", `RUN cat /mock.crt >>${AUTHORITIES}`];
  const recipe = [...steps, "ENV NODE_EXTRA_CA_CERTS=/mock.crt"];
  writeFileSync(join(context, "Dockerfile"), recipe.join("\n"));
  return buildImage(context);
}

/** With `inContainers`, the sandboxes of workerd are in Docker, and those of the local bridge may be. */
export async function startOffice({ inContainers = false } = {}) {
  const internet = await startInternet();
  const debian = inContainers ? await buildDebian(internet.authority) : undefined;
  const env = debian && { DOCKER_HOST: debian.env.DOCKER_HOST };
  const site = await startSite({ realAgents: true, env });
  const local = await startLocalBridge({ env, more: debian ? ["--allow-image", debian.image] : [] });
  const workerd = await (inContainers ? startTemplateOnDocker : startTemplate)(site.tap.root);
  await workerd.control(`/internet?port=${internet.plainPort}`);
  let agents = 0;

  /** Makes an agent, a project and an issue, and starts a run on that. */
  async function assign(
    environment: Environment,
    { agent, engine, steps, project = newProject(), inOwnFolder }: Assignment,
  ) {
    const { adapterType, variable, prefix } = AGENTS[agent];
    const number = ++agents;
    const script = internet.models.script(
      prefix,
      typeof steps === "function" ? steps("/workspace/evermore") : steps,
    );
    if (typeof project === "function") project = project(script.key);
    const env = { [variable]: script.key, DO_NOT_TRACK: "1", CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1" };
    const { id: agentId } = await site.api("POST", `${site.companyPath}/agents`, {
      name: `Engineer ${number}`,
      role: "engineer",
      adapterType: engine === "runner" ? "paperclip_runner" : adapterType,
      defaultEnvironmentId: environment.id,
      adapterConfig: {
        ...(engine === "runner" ? { provider: "codex", model: "gpt-5.2" } : { engine }),
        env,
        cwd: inOwnFolder ? project.cwd : undefined,
      },
    });
    const fields = { title: `Mend sum ${number}`, assigneeAgentId: agentId };
    const issue = await site.addIssue(project.cwd, inOwnFolder ? { ...fields, projectId: null } : fields);

    await site.api("PATCH", `/issues/${issue.id}`, { status: "todo" });
    const runs = () => site.api("GET", `${site.companyPath}/heartbeat-runs?agentId=${agentId}`);
    const run = site.follow((await until("a run", async () => (await runs()).at(-1))).id, environment);
    return { run, script, project, agentId, issueId: issue.id };
  }

  /** Keeps the host from starting runs of this agent. */
  function wakeNoMore(agentId: string, heartbeat = { wakeOnDemand: false }) {
    return site.api("PATCH", `/agents/${agentId}`, { runtimeConfig: { heartbeat } });
  }

  /** Runs, in the project, the command that the plugin's log gives for this issue's work. */
  async function recover(bridge: Bridge, issueId: string, { options }: Project, why = "did not fetch") {
    const line = await site.logged(why, issueId);
    const args = /`host-harness (.*)`/.exec(line)?.[1].replaceAll("'", "").split(" ");
    assert.ok(args, line);
    const env = { ...options.env, BRIDGE_AUTH_TOKEN: bridge.token };
    const { stdout } = await promisify(execFile)(`${site.tap.root}/${BINARY}`, args, { ...options, env });
    return { lease: args[1], stdout };
  }

  const bridges = { "the local bridge": local, workerd };
  return { ...internet, image: debian?.image, site, local, workerd, bridges, assign, wakeNoMore, recover };
}

export async function stateOf(bridge: Bridge, lease: string) {
  return JSON.parse(await bridge.harness("lease", "show", lease, "--json")).state;
}

export type Office = Awaited<ReturnType<typeof startOffice>>;
