// The Durable Object of one lease id: the only thing that can reach that lease's runner.

import { DurableObject } from "cloudflare:workers";

import { LeaseContainer } from "./container.ts";
import { refuse } from "./core.ts";
import { type Entry, type Env, newTicket, RELAY_HEADER, type SandboxObject } from "./env.ts";
import { bodyOf, messageOf } from "./failure.ts";
import { passOn, respond } from "./http.ts";
import { Lease } from "./lease.ts";
import type { CoreResponse, LeaseRequest, Relay } from "./messages.ts";
import { send } from "./runner.ts";
import { revisionOf, Store } from "./store.ts";

export class Sandbox extends DurableObject<Env> implements SandboxObject {
  readonly #store: Store;
  readonly #container: LeaseContainer;
  #lease: Lease | undefined;

  constructor(ctx: DurableObjectState, env: Env) {
    super(ctx, env);
    this.#store = new Store(ctx.storage);
    this.#container = new LeaseContainer(ctx);
    void ctx.blockConcurrencyWhile(() => this.#store.readAlarm());
  }

  #leaseOf(id: string): Lease {
    if (!this.#lease || this.#store.identity.id !== id) {
      this.#store.identity.id = id;
      this.#lease = new Lease(id, this.env, this.#store, this.#container);
    }
    return this.#lease;
  }

  /** The path of a command: one look at memory, then the runner. */
  override async fetch(incoming: Request): Promise<Response> {
    try {
      const relay = JSON.parse(decodeURI(incoming.headers.get(RELAY_HEADER) ?? "")) as Relay;
      return await this.#relay(relay, incoming);
    } catch (error) {
      return respond(refuse(new URL(incoming.url).pathname, bodyOf(error)));
    }
  }

  async #relay({ id, request, path }: Relay, { method, body, signal }: Request): Promise<Response> {
    const lease = this.#leaseOf(id);
    const allowed = await lease.askToRelay(newTicket(), request);
    if (allowed.kind !== "relay") return respond(allowed as CoreResponse);
    const address = { ...allowed, key: this.#store.identity.runnerKey };
    const answer = await send(this.#container, address, path, { method, body, signal }).catch(
      messageOf,
    );
    if (typeof answer !== "string" && answer.status < 400) return passOn(answer);
    const failure =
      typeof answer === "string" ? { cause: answer } : { status: answer.status, cause: "" };
    const verdict = await lease.ask(newTicket(), {
      ...request,
      target: { generation: allowed.generation },
      action: { kind: "relayFailed", with: failure },
    });
    return verdict.kind === "respond" ? respond(verdict) : passOn(answer as Response);
  }

  override async alarm(): Promise<void> {
    await this.#store.readAlarm();
    this.#container.keepAwake();
    const lease = this.#leaseOf(this.#store.identity.id);
    lease.step({ kind: "alarm" });
    await lease.settled();
  }

  async ask(id: string, ticket: number, request: LeaseRequest): Promise<CoreResponse> {
    return (await this.#leaseOf(id).ask(ticket, request)) as CoreResponse;
  }

  hangUp(id: string, ticket: number): void {
    this.#leaseOf(id).step({ kind: "hungUp", ticket });
  }

  /** For the register. An alarm that has gone missing is set again. */
  async report(id: string): Promise<Entry | null> {
    await this.#store.readAlarm();
    const request: LeaseRequest = { dialect: "current", target: {}, action: { kind: "report" } };
    const reply = await this.#leaseOf(id).ask(newTicket(), request);
    if (reply.kind !== "record") throw new Error("the lease has not answered yet");
    const { record, live } = reply;
    return record === null ? null : { id, revision: revisionOf(record), live, record };
  }
}
