// The control port, through which tests play faults. ../serve.ts lists its routes.

import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { constants } from "node:os";
import { join } from "node:path";

import type { Engine } from "./engine.ts";
import type { Internet } from "./internet.ts";
import type { Call } from "./json-server.ts";
import type { Variables, Workerd } from "./workerd.ts";

const INSIDE_WORKERD = ["POST /skip-time", "POST /lose-alarm", "POST /seed", "GET /register-calls"];

export async function control(
  engine: Engine,
  workerd: Workerd,
  internet: Internet,
  folder: string,
  call: Call<Variables>,
): Promise<unknown> {
  const { method, url, body } = call;
  const route = `${method} ${url.pathname}`;
  const lease = url.searchParams.get("lease");
  const count = (name: string) => {
    const text = url.searchParams.get(name) ?? "";
    if (!/^\d{1,9}$/.test(text)) throw new Error(`${route} needs ?${name}=N`);
    return Number(text);
  };
  if (lease !== null && engine.instances(lease).length === 0)
    throw new Error(`${lease} has no container`);

  const fault = url.pathname.slice(1);
  const message = url.searchParams.get("message");
  if (route === "POST /start-error") {
    if (!message) throw new Error(`${route} needs ?message=TEXT`);
    engine.startError = message;
  }
  if (method === "POST" && Object.hasOwn(engine.faults, fault)) {
    engine.faults[fault as keyof Engine["faults"]] = count("times");
  } else if (route === "POST /slow-start") {
    engine.startDelay.set(count("ms"));
  } else if (route === "POST /slow-snapshot") {
    engine.snapshotDelay.set(count("ms"));
  } else if (route === "POST /lose-snapshots") {
    for (const id of engine.snapshots.keys()) engine.snapshots.set(id, null);
  } else if (route === "POST /add-snapshots") {
    const from = url.searchParams.get("from");
    const image = url.searchParams.get("image");
    if (!from || !image) throw new Error(`${route} needs ?from=DIR&image=NAME`);
    for (const id of readdirSync(from)) {
      execFileSync("cp", ["-a", join(from, id), folder]);
      engine.snapshots.set(id, image);
    }
  } else if (route === "GET /snapshots") {
    return { asked: engine.snapshotsAsked, made: engine.snapshots.size };
  } else if (route === "POST /internet") {
    internet.port = count("port");
  } else if (route === "POST /kill") {
    await engine.kill(lease, url.searchParams.has("code") ? count("code") : (message ?? undefined));
  } else if (route === "POST /terminate") {
    for (const instance of engine.instances(lease))
      await instance.signal(constants.signals.SIGTERM);
  } else if (route === "POST /replace") {
    await engine.replace(lease);
  } else if (route === "POST /change-key") {
    for (const { options } of engine.instances(lease))
      options.env = { ...options.env, EVERMORE_RUNNER_KEY: "another key" };
    await engine.replace(lease);
  } else if (route === "POST /cut-monitor") {
    for (const { monitors } of engine.instances(lease))
      monitors.forEach((monitor) => monitor.destroy());
  } else if (route === "POST /redeploy") {
    await workerd.bundle(url.searchParams.get("worker") ?? undefined);
    await workerd.deploy(body);
  } else if (INSIDE_WORKERD.includes(route)) {
    const inside = `http://127.0.0.1:${workerd.port}/rig${url.pathname}${url.search}`;
    return (await fetch(inside, { method })).json();
  } else if (route === "GET /containers") {
    return engine.instances(lease).map(({ lease, options, port, inactivityMs, monitors }) => {
      return { lease, options, port, inactivityMs, monitors: monitors.size };
    });
  } else if (route !== "GET /counts") {
    throw new Error(`the control port has no route ${route}`);
  }
  return { running: engine.instances().length, starts: engine.starts };
}
