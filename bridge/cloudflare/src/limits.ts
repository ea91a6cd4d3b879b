// The operator's limits on spending, read from the Worker's variables.

import { Refusal, shown } from "./refusal.ts";

export interface Variables {
  MAX_LEASES?: unknown;
  MAX_IDLE?: unknown;
  LEASE_HOLD?: unknown;
}

export interface Limits {
  maxLeases: number;
  maxIdleMs: number;
  holdMs: number;
}

export const DURATION_RULE = "a duration such as 500ms, 30s, 10m or 1h";
const UNIT_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000 };

/** Milliseconds, or nothing for nonsense and for zero. */
export function parseDuration(text: string): number | undefined {
  const [, count = "", unit = ""] = /^(\d{1,9})(ms|s|m|h)$/.exec(text) ?? [];
  return Number(count) * (UNIT_MS[unit] ?? 0) || undefined;
}

function parseCount(text: string): number | undefined {
  return (/^\d{1,9}$/.test(text) && Number(text)) || undefined;
}

export function readLimits(variables: Variables): Limits {
  const read = (name: keyof Variables, absent: string, parse: typeof parseCount, rule: string) => {
    const given = variables[name] ?? "";
    const text = typeof given === "string" ? given.trim() : JSON.stringify(given);
    const value = parse(text || absent);
    if (value !== undefined) return value;
    throw new Refusal(
      "internal_error",
      `the bridge's variable ${name} must be ${rule}, not ${shown(given)}`,
      "correct it under `vars` in wrangler.jsonc and deploy again",
    );
  };
  return {
    maxLeases: read("MAX_LEASES", "50", parseCount, "a whole number above 0"),
    maxIdleMs: read("MAX_IDLE", "24h", parseDuration, DURATION_RULE),
    holdMs: read("LEASE_HOLD", "15m", parseDuration, DURATION_RULE),
  };
}
