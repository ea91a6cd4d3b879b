// The names of leases. The derived ones equal the plugin's, so that either client finds a lease.

import { invalid, shown } from "./refusal.ts";

/** Cloudflare's limit on a sandbox's name. */
const MAX_LEASE_ID = 63;

export function leaseId(text: string): string {
  if (/^[A-Za-z0-9][\w-]*$/.test(text) && text.length <= MAX_LEASE_ID) return text;
  throw invalid(
    `${shown(text)} is not a lease id: it must be 1 to 63 letters, digits, \`-\` or \`_\`, starting with a letter or digit`,
  );
}

export function generationId(text: string): string {
  if (/^[0-9a-f]{32}$/.test(text)) return text;
  throw invalid(`${shown(text)} is not a generation: it must be 32 lower-case hex digits`);
}

function hex(bytes: Uint8Array): string {
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

export function randomHex(bytes: number): string {
  return hex(crypto.getRandomValues(new Uint8Array(bytes)));
}

/** The id of a lease that lasts for one run. */
export function idForRun(runId: string, normalize: boolean): Promise<string> {
  return derive(`pc-${runId}-${randomHex(4)}`, normalize);
}

/** The id of the lease that an environment reuses. */
export function reusableId(environmentId: string, normalize: boolean): Promise<string> {
  return derive(`pc-env-${environmentId}`, normalize);
}

/**
 * `name` itself where it is a valid id and says everything; otherwise as much of it as fits,
 * `--`, and a hash. A name with `--` in it is always hashed, so the two forms never meet.
 */
async function derive(name: string, normalize: boolean): Promise<string> {
  const word = name.replace(/[^\w-]/gu, "-");
  const id = normalize ? word.replaceAll("_", "-").toLowerCase() : word;
  if (id === name && id.length <= MAX_LEASE_ID && !id.includes("--")) return id;
  const utf8 = new TextEncoder();
  const hashed = utf8.encode(`${utf8.encode(name).length}:${name}`);
  const suffix = `--${hex(new Uint8Array(await crypto.subtle.digest("SHA-256", hashed), 0, 8))}`;
  return id.slice(0, MAX_LEASE_ID - suffix.length).replace(/-+$/, "") + suffix;
}
