// Seeded randomness for property tests. SEED=N replays one case.

import { createHash } from "node:crypto";

export function forSeeds(count, check) {
  const seeds = process.env.SEED ? [Number(process.env.SEED)] : Array(count).keys();
  for (const seed of seeds) {
    let state = createHash("sha256").update(String(seed)).digest().readUInt32BE();
    const below = (limit) => {
      state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0;
      return Math.floor((state / 2 ** 32) * limit);
    };
    try {
      check({ below, pick: (...choices) => choices[below(choices.length)] });
    } catch (cause) {
      throw new Error(`failed with SEED=${seed}`, { cause });
    }
  }
}
