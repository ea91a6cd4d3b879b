// The real host with the tapped package installed from a folder, and the means to run agents in it.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { handOver } from "./account.ts";
import { startHost } from "./host.ts";
import { folder } from "./scratch.ts";
import { tapPackage } from "./tap.ts";
import { until } from "./waiting.ts";

export type Site = Awaited<ReturnType<typeof startSite>>;
export type Environment = Awaited<ReturnType<Site["addEnvironment"]>>;
export type Agent = Awaited<ReturnType<Site["addAgent"]>>;

/** What stand-ins/agent.js can be told to do. */
type Order =
  | "finish"
  | "wait"
  | "work for five seconds"
  | "print line separators"
  | "close the issue and wait"
  | "use the key"
  | "serve a preview";

/** With `realAgents`, a sandbox gets no stand-in, and the plugin installs agents as it usually does. */
export async function startSite({ realAgents = false, env = {} } = {}) {
  const host = await startHost(env);
  const { api } = host;
  const tap = tapPackage(!realAgents);
  await host.cli("plugin", "install", "--local", tap.root);
  const [plugin] = await api("GET", "/plugins");
  assert.equal(plugin.status, "ready");
  const companyPath = `/companies/${host.company.id}`;
  let names = 0;

  async function addEnvironment(config: object, companyId: string = host.company.id) {
    const body = {
      name: `Sandbox ${++names}`,
      driver: "sandbox",
      config: { provider: "cloudflare", ...(realAgents ? {} : { installAgents: false }), ...config },
    };
    const { id } = await api("POST", `/companies/${companyId}/environments`, body);
    return {
      id,
      companyId,
      leases: () => api("GET", `/environments/${id}/leases`),
      /** A channel's later calls name only its route. */
      calls() {
        const own = tap.calls().filter((call) => call.params?.environmentId === id);
        const routes = own.flatMap((call) => call.params.hostRouteId ?? []);
        return tap
          .calls()
          .filter(({ params }) => params?.environmentId === id || routes.includes(params?.hostRouteId));
      },
    };
  }

  /** An agent that works in `cwd`, and whose CLI is stand-ins/agent.js. */
  async function addAgent(environment: Environment, cwd: string, engine: "cli" | "acp" = "cli", env = {}) {
    const { id } = await api("POST", `/companies/${environment.companyId}/agents`, {
      name: `Agent ${++names}`,
      role: "engineer",
      adapterType: "claude_local",
      defaultEnvironmentId: environment.id,
      adapterConfig: { engine, cwd, env, command: "stand-in-agent", agentCommand: "stand-in-agent --acp" },
    });
    const tell = (order: Order) => api("PATCH", `/agents/${id}`, { title: order });
    async function start(order: Order = "finish", payload?: object) {
      await tell(order);
      return follow((await api("POST", `/agents/${id}/heartbeat/invoke`, { payload })).id, environment);
    }
    /** The Retry button of a failed run. */
    async function retry(failedRunId: string) {
      await tell("finish");
      const body = { failedRunId, reason: "retry_failed_run", source: "on_demand", triggerDetail: "manual" };
      return follow((await api("POST", `/agents/${id}/wakeup`, body)).id, environment);
    }
    return { id, tell, start, retry };
  }

  /** An issue of a new project that works in `cwd`. It is in the backlog, so the host starts no run. */
  async function addIssue(cwd: string, fields: object) {
    const name = `Project ${++names}`;
    const project = await api("POST", `${companyPath}/projects`, { name, workspace: { name, cwd } });
    const issue = { title: "Do it", status: "backlog", projectId: project.id, ...fields };
    return api("POST", `${companyPath}/issues`, issue);
  }

  function follow(id: string, environment: Environment) {
    const path = `/heartbeat-runs/${id}`;
    const state = () => api("GET", path);
    const isOver = (run: { status: string }) => !["queued", "running"].includes(run.status);
    const lease = async () => (await environment.leases()).find((lease) => lease.heartbeatRunId === id);

    async function log(): Promise<string> {
      const { ok, text } = await host.request("GET", `${path}/log?limitBytes=1000000`);
      const lines: string[] = ok ? JSON.parse(text).content.split("\n").slice(0, -1) : [];
      return lines.map((line) => JSON.parse(line).chunk).join("");
    }

    /** Waits for the agent to say `name=VALUE;` in the run's log. */
    function said(name: string) {
      return until(`the agent to say its ${name}`, async () => {
        const run = await state();
        const value = new RegExp(`${name}=(.*?);`).exec(await log())?.[1];
        assert.ok(value || !isOver(run), `the run is ${run.status}: ${run.error}\n${await log()}`);
        return value;
      });
    }

    /** Waits for the run to end like this, and gives its lease once the host has let go of it. */
    async function ended(status: string) {
      const run = await until("the run to end", () => state().then((run) => isOver(run) && run));
      assert.equal(run.status, status, `the run is ${run.status}: ${run.error}\n${await log()}`);
      return until("the lease to be released", () =>
        lease().then((lease) => lease.status !== "active" && lease),
      );
    }
    return { id, state, log, said, lease, ended, cancel: () => api("POST", `${path}/cancel`, {}) };
  }

  /** The log that the host stores, each line after its level. */
  async function pluginLog(): Promise<string[]> {
    const lines = await api("GET", `/plugins/${plugin.id}/logs?limit=500`);
    return lines.map(({ level, message }) => `${level}: ${message}`);
  }

  /** Waits for a line of it that has all these words. */
  function logged(...words: string[]) {
    return until(`"${words}" in the plugin's log`, async () =>
      (await pluginLog()).find((line) => words.every((word) => line.includes(word))),
    );
  }
  const more = { tap, pluginLog, logged, follow, companyPath, addEnvironment, addAgent, addIssue };
  return Object.assign(host, more);
}

/** A git repository on the host's side, whose task.txt holds `task`. */
export function repository(task: string) {
  const cwd = folder("workspace");
  writeFileSync(join(cwd, "task.txt"), `${task}\n`);
  const identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"];
  for (const args of [["init"], ["add", "."], ["commit", "--message", "Add the task"]]) {
    execFileSync("git", [...identity, ...args], { cwd, env: { PATH: process.env.PATH }, stdio: "pipe" });
  }
  handOver(cwd);
  return cwd;
}
