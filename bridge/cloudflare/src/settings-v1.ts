// The settings that a 0.1 client sends with a probe, an acquire or a resume.

import type { Fields } from "./fields.ts";
import { DURATION_RULE, parseDuration } from "./limits.ts";
import { workspacePath } from "./messages.ts";
import { invalid, shown } from "./refusal.ts";

export type Settings = ReturnType<typeof parseSettings>;

/** A blank string counts as absent, as it does for the 0.1 bridge. */
export function optionalText(body: Fields, name: string): string | undefined {
  return (body.has(name) && body.text(name).trim()) || undefined;
}

export function requiredText(body: Fields, name: string): string {
  const text = optionalText(body, name);
  if (text === undefined) throw invalid(`${name} is required`);
  return text;
}

export function optionalFlag(body: Fields, name: string, absent: boolean): boolean {
  return body.has(name) ? body.flag(name) : absent;
}

export function parseSettings(body: Fields) {
  const keepAlive = optionalFlag(body, "keepAlive", false);
  const sleepAfter = optionalText(body, "sleepAfter") ?? "1h";
  // With `keepAlive` it has no effect, so a saved environment may hold anything there.
  const sleepAfterMs = parseDuration(sleepAfter) ?? (keepAlive ? 3_600_000 : undefined);
  if (sleepAfterMs === undefined) {
    throw invalid(`sleepAfter must be ${DURATION_RULE}, not ${shown(sleepAfter)}`);
  }
  const sessionStrategy = optionalText(body, "sessionStrategy") ?? "named";
  if (sessionStrategy !== "named" && sessionStrategy !== "default") {
    throw invalid(`sessionStrategy must be "named" or "default", not ${shown(sessionStrategy)}`);
  }
  return {
    cwd: workspacePath(optionalText(body, "requestedCwd") ?? "/workspace/evermore"),
    keepAlive,
    sleepAfter,
    sleepAfterMs,
    normalizeId: optionalFlag(body, "normalizeId", true),
    sessionStrategy,
    sessionId: optionalText(body, "sessionId") ?? "evermore",
  };
}

export function leaseReply(id: string, settings: Settings, resumedLease: boolean) {
  const { cwd, sessionStrategy, sessionId, keepAlive, sleepAfter, normalizeId } = settings;
  return {
    providerLeaseId: id,
    metadata: {
      provider: "cloudflare",
      remoteCwd: cwd,
      sandboxId: id,
      ...{ sessionStrategy, sessionId, keepAlive, sleepAfter, normalizeId, resumedLease },
    },
  };
}
