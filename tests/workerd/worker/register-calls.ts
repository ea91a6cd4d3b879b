// Counts how often the template reaches for the register, whatever it then asks of it.

import type { Env } from "../../../bridge/cloudflare/src/env.ts";

/** No lease has this id. */
export const WORKER = "";
const counts = new Map<string, number>();

/** The same bindings, for the Worker or for the object of a lease id. */
export function counted<Bindings extends Env>(env: Bindings, user: string): Bindings {
  const get = () => {
    counts.set(user, (counts.get(user) ?? 0) + 1);
    return env.REGISTER;
  };
  return Object.create(env, { REGISTER: { get } }) as Bindings;
}

export function registerCalls(id: string): { worker: number; lease: number } {
  return { worker: counts.get(WORKER) ?? 0, lease: counts.get(id) ?? 0 };
}
