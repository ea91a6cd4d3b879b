// The routes of the current protocol.

import { type Env, registerOf } from "./env.ts";
import { Fields } from "./fields.ts";
import { checkLength, MAX_BODY_BYTES, noSuchRoute, readJson, reply } from "./http.ts";
import { generationId, leaseId } from "./ids.ts";
import type { LeaseRecord } from "./lease.ts";
import { readLimits } from "./limits.ts";
import { bridgeInfo, leaseView, parseAcquire } from "./messages.ts";
import { invalid, reach, shown, valueOf } from "./refusal.ts";
import { toRunner } from "./sandbox.ts";

export const PREFIX = "/api/evermore-sandbox/v2";
const DEFAULT_PAGE = 100;
const MAX_PAGE = 1000;

/** The runner's other routes are the bridge's alone. */
const RUNNER_PATH = /^\/(directories$|commands\/)/;

export async function route(request: Request, url: URL, env: Env): Promise<Response> {
  const path = url.pathname.slice(PREFIX.length);
  if (request.method === "GET" && path === "/health") {
    const bridge = bridgeInfo(readLimits(env));
    return reply({ bridge, liveLeases: await reach(registerOf(env).countLive()) });
  }
  if (request.method === "GET" && path === "/leases")
    return reply(await list(url.searchParams, env));
  const [, id, generation, rest = ""] = /^\/leases\/([^/]+)(?:\/([^/]+)(\/.*)?)?$/.exec(path) ?? [];
  if (id === undefined) throw noSuchRoute(request);
  const sandbox = env.SANDBOX.getByName(leaseId(id));

  if (generation !== undefined && RUNNER_PATH.test(rest)) {
    checkLength(request, MAX_BODY_BYTES);
    const { method, body, signal } = request;
    return reach(
      sandbox.fetch(
        toRunner(generationId(generation), rest + url.search, { method, body, signal }),
      ),
    );
  }

  const view = (lease: LeaseRecord) => leaseView(lease, readLimits(env), Date.now());
  if (generation === undefined) {
    if (request.method === "PUT") {
      return reply(view(await valueOf(sandbox.acquire(id, parseAcquire(await readJson(request))))));
    }
    if (request.method !== "GET") throw noSuchRoute(request);
    const { lease, commands } = await valueOf(sandbox.show());
    return reply({ ...view(lease), commands });
  }

  const flag = async (name: string) => new Fields(await readJson(request)).flag(name);
  const [named, turn] = [generationId(generation), count(url.searchParams, "turn", 0)];
  switch (`${request.method} ${rest}`) {
    case "POST /resume":
      return reply(view(await valueOf(sandbox.resume(named, turn, await flag("held")))));
    case "POST /renew":
      return reply(view(await valueOf(sandbox.renew(named))));
    case "POST /keep":
      return reply(view(await valueOf(sandbox.keep(named, turn, await flag("stopCommands")))));
    case "DELETE ":
      await valueOf(sandbox.destroy(named, turn, count(url.searchParams, "ifIdleMs", 0)));
      return reply({ id, generation });
    default:
      throw noSuchRoute(request);
  }
}

async function list(query: URLSearchParams, env: Env) {
  const limits = readLimits(env);
  const [after, ended] = [query.get("after"), query.get("ended") ?? "false"];
  if (ended !== "true" && ended !== "false")
    throw invalid(`ended must be true or false, not ${shown(ended)}`);
  const { leases, next } = await reach(
    registerOf(env).list({
      after: after === null ? "" : leaseId(after),
      limit: Math.min(count(query, "limit", 1) ?? DEFAULT_PAGE, MAX_PAGE),
      ended: ended === "true",
    }),
  );
  return { leases: leases.map((lease) => leaseView(lease, limits, Date.now())), next };
}

function count(query: URLSearchParams, name: string, least: number): number | null {
  const text = query.get(name);
  if (text === null) return null;
  if (/^\d{1,20}$/.test(text) && Number(text) >= least) return Number(text);
  throw invalid(`${name} must be a whole number from ${least} up, not ${shown(text)}`);
}
