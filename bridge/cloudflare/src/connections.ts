// Ends the connections that are open when a lease comes to allow less.

import { newTicket } from "./env.ts";

/** Whoever waits for the next era asks again after this long, so one who has gone is forgotten. */
const WAIT_MS = 60_000;

export class Connections {
  /** The visitors of each port, and under null the outbound connections. */
  readonly #open = new Map<number | null, AbortController>();
  /** Each instance of the object has its own, since it can't know what the last one changed. */
  #era = newTicket();

  get era(): number {
    return this.#era;
  }

  /** Aborts when those connections are to be cut off. */
  signalFor(port: number | null): AbortSignal {
    const open = this.#open.get(port) ?? new AbortController();
    this.#open.set(port, open);
    return open.signal;
  }

  /** Outbound connections do not pass through this object, so their Workers wait here for news. */
  async nextEra(era: number): Promise<number> {
    if (era !== this.#era) return this.#era;
    await scheduler.wait(WAIT_MS, { signal: this.signalFor(null) }).catch(() => undefined);
    return this.#era;
  }

  disconnect(port: number | null): void {
    if (port === null) this.#era = newTicket();
    this.#open.get(port)?.abort();
    this.#open.delete(port);
  }
}
