// Takes typed fields out of JSON from outside, and names the one that is wrong.

import { invalid, shown } from "./refusal.ts";

export class Fields {
  readonly #object: Record<string, unknown>;

  constructor(value: unknown, what = "the body") {
    if (typeof value !== "object" || value === null || Array.isArray(value)) {
      throw invalid(`${what} must be a JSON object, not ${shown(value)}`);
    }
    this.#object = value as Record<string, unknown>;
  }

  /** Null counts as absent. */
  has(name: string): boolean {
    return this.#object[name] != null;
  }

  text(name: string): string {
    return this.#take(name, "a string", (value) => typeof value === "string").toWellFormed();
  }

  flag(name: string): boolean {
    return this.#take(name, "true or false", (value) => typeof value === "boolean");
  }

  count(name: string, least = 0): number {
    const fits = (value: unknown): value is number =>
      Number.isSafeInteger(value) && (value as number) >= least;
    return this.#take(name, `a whole number from ${least} up`, fits);
  }

  list(name: string): unknown[] {
    return this.#take(name, "a list", Array.isArray);
  }

  /** An absent object has no fields. */
  object(name: string): Fields {
    return new Fields(this.#object[name] ?? {}, name);
  }

  #take<T>(name: string, rule: string, fits: (value: unknown) => value is T): T {
    const value = this.#object[name];
    if (fits(value)) return value;
    throw invalid(
      `${name} must be ${rule}, ${value == null ? "and is missing" : `not ${shown(value)}`}`,
    );
  }
}
