// Serves the bridge template on real workerd, with the real runner under bubblewrap for a container.
//
//   node tests/workerd/serve.ts --runner PATH [--runner-arg ARG]... [--listen 127.0.0.1:0]
//                               [--until-stdin-ends] [--worker FILE]
//
// With `--image NAME` in place of `--runner`, a container is that image in Docker; see rig/docker.ts.
// Add `--from-another-network` if this process is not in the engine's network.
// `--worker` serves another entry point than worker/entry.ts, with the same bindings.
//
// BRIDGE_AUTH_TOKEN, BRIDGE_AUTH_TOKEN_NEXT and the limits that wrangler.jsonc names go from the
// environment to the Worker. Stdout has two lines:
//
//   listening on http://127.0.0.1:PORT
//   control on http://127.0.0.1:PORT2
//
// On TERM or INT, or when stdin ends if so asked, it ends its containers and removes its folder,
// which is in $TMPDIR or else /var/tmp.
//
// The control port plays faults. It needs no token, answers once the fault is in place, and gives
// a 400 with plain text for a mistake. Without `?lease=ID`, a fault hits every container.
//
//   GET  /counts                   {"running": N, "starts": N}, which is a POST's usual reply too.
//                                  A slow start counts in both; one refused for capacity in neither
//   GET  /containers               each one's lease, start options, port and inactivity timeout
//   POST /slow-start?ms=N          from now on, a runner comes up N ms after its start; starts
//                                  that are waiting go on at once
//   POST /no-capacity?times=N      the next N starts find no instance free
//   POST /start-error?times=N&message=TEXT
//                                  the next N starts fail with that text, and count as starts.
//                                  Cloudflare's permanent ones say "ran out of memory", "too many
//                                  subprocesses", "no such image", "no application that matches" or
//                                  "no container application assigned"
//   POST /crash-on-start?times=N   the next N containers exit with 1 before their runner listens
//   POST /fail-destroy?times=N     the next N calls of destroy() throw, and destroy nothing
//   GET  /snapshots                {"asked": N, "made": N}
//   POST /slow-snapshot?ms=N       as /slow-start, for the making of a snapshot
//   POST /fail-snapshot?times=N    the next N calls of snapshotContainer() fail
//   POST /lose-snapshots           no snapshot that has been made so far can be restored
//   POST /add-snapshots?from=DIR&image=NAME
//                                  each folder in DIR becomes a snapshot of that image, with the
//                                  folder's name for its id. It does not work with `--image`
//   POST /internet?port=N          whatever the Worker fetches for a sandbox with an allow-list goes
//                                  to that port on loopback, as plain HTTP with its own Host and
//                                  with X-Forwarded-Proto. Until then it gets a 502
//   POST /lose-update?times=N      from the next acquire on, the register misses N ends of leases
//   POST /kill?lease=ID            the container dies with the exit code 137, or that of `&code=N`,
//                                  or with none and the error of `&message=TEXT`
//   POST /terminate?lease=ID       the container gets TERM, as before its machine restarts
//   POST /replace?lease=ID         a fresh container with an empty disk takes its place, unannounced
//   POST /change-key?lease=ID      the same, and its runner has a key that the bridge doesn't know
//   POST /cut-monitor?lease=ID     monitor() throws, though the container lives
//   POST /skip-time?ms=N&id=ID     the Worker's clock jumps ahead. From then on only this rings
//                                  alarms: the register's, then that of the lease id, if they are
//                                  due. The reply says what each of the two has stored
//   POST /lose-alarm?id=ID         that lease id's alarm goes missing; the reply is the same
//   POST /seed?leases=N&days=D     the register hears of N more ended leases, like the latest one that
//                                  ended, and of their use in the D days before today. Without `days`
//                                  they run, and count against MAX_LEASES until the next sweep
//   GET  /register-calls?id=ID     {"worker": N, "lease": N}: how often each has turned to the register
//   POST /redeploy                 the Worker is cut off and starts again on the same port, with its
//                                  storage and containers. A JSON body changes variables, as in
//                                  {"BRIDGE_AUTH_TOKEN": "new", "BRIDGE_AUTH_TOKEN_NEXT": null}. A
//                                  new RIG_IMAGE_TAG plays a change of the image
//   POST /redeploy?worker=FILE     the same, with the Worker in FILE in place of the template

import { accessSync, constants, mkdtempSync } from "node:fs";
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";

import * as bubblewrap from "./rig/bubblewrap.ts";
import { control } from "./rig/control.ts";
import * as docker from "./rig/docker.ts";
import { Engine, type EngineMessage } from "./rig/engine.ts";
import { Intercepts } from "./rig/intercepts.ts";
import { Internet } from "./rig/internet.ts";
import { jsonServer, listenOnLoopback } from "./rig/json-server.ts";
import { VARIABLE_NAMES, type Variables, Workerd } from "./rig/workerd.ts";

function readOptions() {
  const { values } = parseArgs({
    options: {
      runner: { type: "string" },
      "runner-arg": { type: "string", multiple: true, default: [] },
      image: { type: "string" },
      "from-another-network": { type: "boolean", default: false },
      worker: { type: "string", default: join(import.meta.dirname, "worker/entry.ts") },
      listen: { type: "string", default: "127.0.0.1:0" },
      "until-stdin-ends": { type: "boolean", default: false },
    },
  });
  if (!values.runner === !values.image)
    throw new Error("give either --runner, the path of evermore-runner, or --image");
  if (values.runner) accessSync(values.runner, constants.X_OK);
  const port = /^127\.0\.0\.1:(\d{1,5})$/.exec(values.listen)?.[1];
  if (!port) throw new Error(`--listen must be 127.0.0.1:PORT, not ${values.listen}`);
  if (!process.env.BRIDGE_AUTH_TOKEN?.trim())
    throw new Error("set BRIDGE_AUTH_TOKEN to the bridge's token");
  const image = values.image ?? {
    runner: resolve(values.runner ?? ""),
    runnerArgs: values["runner-arg"],
  };
  return {
    image,
    isInAnotherNetwork: values["from-another-network"],
    worker: values.worker,
    port: Number(port),
    untilStdinEnds: values["until-stdin-ends"],
  };
}

async function serve(): Promise<void> {
  const { image, isInAnotherNetwork, worker, port, untilStdinEnds } = readOptions();
  const over = Promise.withResolvers<Error | undefined>();
  const finish = () => over.resolve(undefined);
  for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"]) process.on(signal, finish);
  if (untilStdinEnds) process.stdin.on("end", finish).on("error", finish).resume();
  // Whoever started this may stop reading, and that must not cut the clean-up short.
  for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});

  const folder = mkdtempSync(join(process.env.TMPDIR ?? "/var/tmp", "workerd-"));
  const engine: Engine = new Engine({
    boot: (how) =>
      typeof image === "string"
        ? docker.boot(image, how, isInAnotherNetwork ? folder : undefined)
        : bubblewrap.boot(image, folder, how),
    intercepts: (machine) => new Intercepts(machine, folder, () => workerd.port),
  });
  const internet = new Internet();
  const ports = {
    engine: await listenOnLoopback(jsonServer<EngineMessage>((call) => engine.serve(call))),
    internet: await listenOnLoopback(internet.server),
  };
  const workerd = new Workerd(folder, port, ports, () =>
    over.resolve(new Error("workerd has died")),
  );
  try {
    await workerd.bundle(worker);
    const given = Object.entries(process.env).filter(([name]) => VARIABLE_NAMES.includes(name));
    await workerd.deploy(Object.fromEntries(given));
    const controlPort = await listenOnLoopback(
      jsonServer<Variables>((call) => control(engine, workerd, internet, folder, call)),
    );
    console.log(
      `listening on http://127.0.0.1:${workerd.port}\ncontrol on http://127.0.0.1:${controlPort}`,
    );
    const failure = await over.promise;
    if (failure) throw failure;
  } finally {
    await workerd.stop();
    await engine.kill(null);
    await bubblewrap.removeFolder(folder);
    if (typeof image === "string") await docker.removeSnapshots([...engine.snapshots.keys()]);
  }
}

try {
  await serve();
  process.exit(0);
} catch (error) {
  console.error(`error: ${error instanceof Error ? error.message : String(error)}`);
  process.exit(1);
}
