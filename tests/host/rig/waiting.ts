// Waits for a state that gives no event.

import { setTimeout as pause } from "node:timers/promises";

/** Long enough for a loaded machine; it only bounds a test that has already failed. */
export const PATIENCE_MS = 180_000;

/** Gives the first truthy result of `look`. */
export async function until<T>(
  what: string,
  look: () => T | Promise<T>,
): Promise<Exclude<NonNullable<T>, false>> {
  const deadline = Date.now() + PATIENCE_MS;
  for (;;) {
    const seen = await look();
    if (seen) return seen as Exclude<NonNullable<T>, false>;
    if (Date.now() > deadline) throw new Error(`gave up waiting for ${what}`);
    await pause(150);
  }
}
