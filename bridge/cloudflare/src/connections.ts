// Ends the connections that are open when a lease comes to allow less.

import { newTicket } from "./env.ts";

/** Whoever waits for the next era asks again after this long, so one who has gone is forgotten. */
const WAIT_MS = 60_000;

export class Connections {
  readonly #visitors = new Map<number, AbortController>();
  readonly #waiting = new Set<() => void>();
  /** Each instance of the object has its own, since it can't know what the last one changed. */
  #era = newTicket();

  get era(): number {
    return this.#era;
  }

  /** Aborts when the visitors of that port are to be cut off. */
  signalFor(port: number): AbortSignal {
    const visitors = this.#visitors.get(port) ?? new AbortController();
    this.#visitors.set(port, visitors);
    return visitors.signal;
  }

  /** Outbound connections do not pass through this object, so their Workers wait here for news. */
  async nextEra(era: number): Promise<number> {
    if (era !== this.#era) return this.#era;
    const { promise, resolve } = Promise.withResolvers<undefined>();
    const wake = () => {
      resolve(undefined);
    };
    const timer = setTimeout(wake, WAIT_MS);
    this.#waiting.add(wake);
    await promise;
    this.#waiting.delete(wake);
    clearTimeout(timer);
    return this.#era;
  }

  /** With no port, it is the outbound connections that are meant. */
  disconnect(port: number | null): void {
    if (port === null) {
      this.#era = newTicket();
      for (const wake of this.#waiting) wake();
    } else {
      this.#visitors.get(port)?.abort();
      this.#visitors.delete(port);
    }
  }
}
