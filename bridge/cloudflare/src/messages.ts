// The protocol's messages about leases: what a client asks for, and what it is shown.

import { deadlineOf } from "./deadline.ts";
import { Fields } from "./fields.ts";
import { generationId } from "./ids.ts";
import type { Acquire, LeaseRecord, Owner } from "./lease.ts";
import type { Limits } from "./limits.ts";
import { invalid, Refusal, shown } from "./refusal.ts";

export const VERSION = "0.2.0";

export const INSTANCE_TYPES = [
  "lite",
  "basic",
  "standard-1",
  "standard-2",
  "standard-3",
  "standard-4",
] as const;
export type InstanceType = (typeof INSTANCE_TYPES)[number];
/** The smallest with enough memory for a coding agent and its builds. */
export const DEFAULT_INSTANCE_TYPE: InstanceType = "standard-1";

const OWNER_FIELDS = ["client", "companyId", "environmentId", "runId", "issueId", "agentId"];
const MAX_OWNER_CHARACTERS = 200;
/** Linux's `PATH_MAX`. */
const MAX_PATH_LENGTH = 4096;

export function parseAcquire(body: unknown): Acquire {
  const fields = new Fields(body);
  return {
    generation: generationId(fields.text("generation")),
    owner: parseOwner(fields.object("owner")),
    cwd: workspacePath(fields.text("cwd")),
    reusable: fields.flag("reusable"),
    held: fields.flag("held"),
    keepAlive: fields.flag("keepAlive"),
    sleepAfterMs: fields.count("sleepAfterMs", 1),
    expiresAt: fields.has("expiresAt") ? fields.count("expiresAt") : null,
    instanceType: fields.has("instanceType")
      ? instanceType(fields.text("instanceType"))
      : DEFAULT_INSTANCE_TYPE,
    internet: fields.flag("internet"),
  };
}

export function parseOwner(fields: Fields): Owner {
  const clip = (text: string) =>
    Array.from(text.slice(0, 2 * MAX_OWNER_CHARACTERS))
      .slice(0, MAX_OWNER_CHARACTERS)
      .join("");
  return Object.fromEntries(
    OWNER_FIELDS.map((name) => [name, fields.has(name) ? clip(fields.text(name)) : null]),
  );
}

export function workspacePath(path: string): string {
  if (path.startsWith("/") && !path.includes("\0") && path.length <= MAX_PATH_LENGTH) return path;
  throw invalid(
    `the workspace (cwd) ${shown(path)} must be an absolute path of at most ${MAX_PATH_LENGTH} characters`,
  );
}

function instanceType(name: string): InstanceType {
  const known = INSTANCE_TYPES.find((type) => type === name);
  if (known) return known;
  throw new Refusal(
    "unsupported",
    `Cloudflare has no instance type ${shown(name)}`,
    `set instanceType to one of ${INSTANCE_TYPES.join(", ")}`,
  );
}

export function bridgeInfo(limits: Limits) {
  const capabilities = ["terminal", "transfer", "closed-network"];
  return { kind: "cloudflare", version: VERSION, isolation: "container", capabilities, limits };
}

/** A lease as clients see it. */
export function leaseView(lease: LeaseRecord, limits: Limits, now: number) {
  const { id, generation, state, endReason, owner, remoteCwd, reusable, keepAlive } = lease;
  const { turn, createdAt, lastActiveAt, heldUntil, expiresAt } = lease;
  return {
    ...{ id, generation, state, endReason, owner, remoteCwd, reusable, keepAlive },
    ...{ turn, createdAt, lastActiveAt, heldUntil, expiresAt },
    deadline: deadlineOf(lease)?.at ?? null,
    now,
    bridge: bridgeInfo(limits),
    commands: [],
  };
}
