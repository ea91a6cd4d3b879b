// A stand-in for the 0.1 bridge's routes.

import { randomUUID } from "node:crypto";

import type { Containers } from "./containers.ts";
import { type Exec, execute, messageOf, quote, stream } from "./v1-exec.ts";

interface Body extends Partial<Exec> {
  environmentId?: string;
  runId?: string;
  reuseLease?: boolean;
  requestedCwd?: string;
  keepAlive?: boolean;
  sleepAfter?: string;
  normalizeId?: boolean;
  streamOutput?: boolean;
}

const refuse = (status: number, error: string, message: string) =>
  Response.json({ error, message }, { status });
const missing = (what: string) => refuse(400, "invalid_request", `${what} must be given`);

/** Normalising maps unlike names to one. */
function name(text: string, normalize = true): string {
  const words = text.toLowerCase().match(/[a-z0-9]+/g) ?? [];
  const id = normalize ? words.join("-") : text;
  if (id.length > 63) throw new Error("Sandbox ID must be 1-63 characters long.");
  return id;
}

function awakeMinutes({ keepAlive = false, sleepAfter = "10m" }: Body): number {
  const unit = { s: 1 / 60, m: 1, h: 60 }[sleepAfter.slice(-1)];
  if (!unit) throw new Error(`invalid time expression ${sleepAfter}`);
  return keepAlive ? Infinity : parseInt(sleepAfter) * unit;
}

export function v1Bridge(containers: Containers, token: string, brand: string) {
  const prefix = `/api/${brand}-sandbox/v1`;

  /** A failure is swallowed. */
  async function destroy(id: string): Promise<Response> {
    await containers.destroy(id).catch(() => {});
    return Response.json({ ok: true });
  }

  async function route(method: string, path: string, body: Body): Promise<Response> {
    const remoteCwd = body.requestedCwd ?? `/workspace/${brand}`;
    const sentinel = quote(`${remoteCwd}/.${brand}-lease.json`);
    const { sessionStrategy = "named", sessionId = brand, providerLeaseId: given } = body;
    const { keepAlive = false, sleepAfter = "10m", normalizeId = true } = body;
    const sh = (providerLeaseId: string, script: string) =>
      execute(containers, { ...body, providerLeaseId, command: "sh", args: ["-c", script] });

    async function lease(id: string, resumedLease: boolean): Promise<Response> {
      const made = await sh(id, `mkdir -p ${quote(remoteCwd)} && echo {} > ${sentinel}`);
      if (made.exitCode !== 0) {
        if (!resumedLease && !body.reuseLease) await destroy(id);
        throw new Error(`the workspace could not be made: ${made.stderr}`);
      }
      const settings = { sessionStrategy, sessionId, keepAlive, sleepAfter, normalizeId };
      const metadata = { provider: "cloudflare", remoteCwd, sandboxId: id, resumedLease };
      return Response.json({ providerLeaseId: id, metadata: { ...metadata, ...settings } });
    }

    if (method === "DELETE" && path.startsWith("/leases/"))
      return destroy(decodeURIComponent(path.slice("/leases/".length)));
    switch (`${method} ${path}`) {
      case "GET /health": {
        const capabilities = { reuseLease: true, namedSessions: true, previewUrls: false };
        const version = { provider: "cloudflare", bridgeVersion: "0.1.0" };
        return Response.json({ ok: true, ...version, capabilities });
      }
      case "POST /probe": {
        const [id, cwd] = [`pc-probe-${randomUUID()}`, quote(remoteCwd)];
        const { stdout } = await sh(id, `mkdir -p ${cwd} && cd ${cwd} && pwd`);
        await destroy(id);
        const namedSessions = sessionStrategy === "named";
        const metadata = { provider: "cloudflare", remoteCwd, namedSessions, stdout };
        return Response.json({ ok: true, summary: "A sandbox answered.", metadata });
      }
      case "POST /leases/acquire": {
        if (!body.environmentId || !body.runId) return missing("environmentId and runId");
        const once = `pc-${body.runId}-${randomUUID().slice(0, 8)}`;
        const id = body.reuseLease ? `pc-env-${body.environmentId}` : once;
        containers.awakeMinutes.set(name(id, normalizeId), awakeMinutes(body));
        return lease(name(id, normalizeId), false);
      }
      case "POST /leases/resume":
        if (!given) return missing("providerLeaseId");
        containers.awakeMinutes.set(given, awakeMinutes(body));
        if ((await sh(given, `test -s ${sentinel}`)).exitCode === 0) return lease(given, true);
        return refuse(409, "sandbox_state_lost", "the sandbox's files are gone");
      case "POST /leases/release":
        return given && !body.reuseLease ? destroy(given) : Response.json({ ok: true });
      case "POST /exec": {
        if (!given || !body.command) return missing("providerLeaseId and command");
        // Whatever the lease asked for is forgotten.
        containers.awakeMinutes.set(given, awakeMinutes({}));
        const exec = { ...body, providerLeaseId: given, command: body.command };
        if (body.streamOutput) return stream(containers, exec);
        return Response.json(await execute(containers, exec));
      }
      default:
        return refuse(404, "not_found", "no such route");
    }
  }

  return async (request: Request): Promise<Response> => {
    if (!token || request.headers.get("authorization") !== `Bearer ${token}`)
      return refuse(401, "unauthorized", "the token is wrong or missing");
    const { pathname } = new URL(request.url);
    if (!pathname.startsWith(`${prefix}/`)) return refuse(404, "not_found", "no such route");
    try {
      const body = request.method === "POST" ? ((await request.json()) as Body) : {};
      return await route(request.method, pathname.slice(prefix.length), body);
    } catch (error) {
      return refuse(500, "internal_error", messageOf(error));
    }
  };
}
