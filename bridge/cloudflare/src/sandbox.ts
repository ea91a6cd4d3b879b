// The Durable Object of one lease id: the only thing that can reach that lease's runner. Snapshots
// and previews have ids of their own, and objects of this class that never start a container.

import { DurableObject } from "cloudflare:workers";

import { requestFor, responseOf } from "./ask.ts";
import { Connections } from "./connections.ts";
import { LeaseContainer } from "./container.ts";
import { call, Machine } from "./core.ts";
import type { Answer, Env, Passing, Report, SandboxObject } from "./env.ts";
import { newTicket, takePassing } from "./env.ts";
import { bodyOf, messageOf, unavailable } from "./failure.ts";
import { passOn, respond, showVisitor } from "./http.ts";
import { Lease } from "./lease.ts";
import type { LeaseRequest } from "./messages.generated.ts";
import { Store } from "./store.ts";
import { Tasks } from "./tasks.ts";

/** No alarm rings while one is being handled, so slow work goes on without it. */
const ALARM_MS = 10_000;

export class Sandbox extends DurableObject<Env> implements SandboxObject {
  readonly #store = new Store(this.ctx.storage);
  readonly #container = new LeaseContainer(this.ctx, this.#store);
  readonly #connections = new Connections();
  readonly #tasks = new Tasks(this.env, this.#store, this.#container, this.#connections);
  #lease: Lease | undefined;

  constructor(ctx: DurableObjectState, env: Env) {
    super(ctx, env);
    void ctx.blockConcurrencyWhile(() => this.#store.readAlarm());
  }

  #leaseOf(id: string): Lease {
    if (!this.#lease || this.#store.identity.id !== id) {
      const { record, vault } = this.#store;
      const machine = new Machine(this.env, this.#container.image, id, record, vault);
      this.#store.identity.id = id;
      this.#lease = new Lease(this.ctx, machine, this.#store, this.#tasks);
    }
    return this.#lease;
  }

  /** The path of a command or a visit: one look at memory, then the runner. */
  override async fetch({ url, method, body, signal, headers: given }: Request): Promise<Response> {
    const headers = new Headers(given);
    const passing = takePassing(headers);
    const { port } = passing;
    try {
      return await (port === undefined
        ? this.#relay(passing, { method, body, signal })
        : this.#visit(passing, port, { method, body, signal, headers }));
    } catch (error) {
      const refusal = call("refuse", { path: new URL(url).pathname, error: bodyOf(error) });
      return port === undefined ? respond(refusal) : showVisitor(refusal);
    }
  }

  async #relay({ id, request, path }: Passing, init: RequestInit): Promise<Response> {
    const allowed = await this.#leaseOf(id).askToRelay(newTicket(), request);
    if (allowed.kind === "log") return passOn(new Response(this.#store.logs.read(allowed)));
    if (allowed.kind !== "relay") return respond(responseOf(allowed));
    const answer = await this.#container.send(allowed, path, init).catch(messageOf);
    if (typeof answer !== "string" && answer.status < 400) return passOn(answer);
    const verdict = await this.#reportFailure(id, request, allowed.generation, answer);
    return verdict.kind === "respond" ? respond(verdict) : passOn(answer as Response);
  }

  async #visit(
    { id, request, path }: Passing,
    port: number,
    init: RequestInit & { headers: Headers; signal: AbortSignal },
  ): Promise<Response> {
    const allowed = await this.#leaseOf(id).askToRelay(newTicket(), request);
    if (allowed.kind !== "relay") return showVisitor(responseOf(allowed));
    init.headers.set("evermore-preview-port", String(port));
    const signal = AbortSignal.any([init.signal, this.#connections.signalFor(port)]);
    const answer = await this.#container.send(allowed, path, { ...init, signal }).catch(messageOf);
    if (typeof answer !== "string" && !answer.headers.has("evermore-refusal")) return answer;
    const verdict = await this.#reportFailure(id, request, allowed.generation, answer);
    if (verdict.kind === "respond") return showVisitor(verdict);
    throw unavailable("the runner refused a visitor");
  }

  /** `answer` is the runner's refusal, or why it gave none. */
  #reportFailure(id: string, request: LeaseRequest, generation: string, answer: Response | string) {
    const failure =
      typeof answer === "string" ? { cause: answer } : { status: answer.status, cause: "" };
    const action = { kind: "relayFailed", with: failure };
    const target = { generation, holder: null };
    return this.#leaseOf(id).ask(newTicket(), { ...request, target, action });
  }

  override async alarm(): Promise<void> {
    await this.#store.readAlarm();
    this.#container.keepAwake();
    const lease = this.#leaseOf(this.#store.identity.id);
    lease.step({ kind: "alarm" });
    await lease.settled(ALARM_MS);
  }

  async answer(id: string, ticket: number, request: LeaseRequest): Promise<Answer> {
    const { era } = this.#connections;
    return { reply: await this.#leaseOf(id).ask(ticket, request), era };
  }

  hangUp(id: string, ticket: number): void {
    this.#leaseOf(id).step({ kind: "hungUp", ticket });
  }

  nextEra(era: number): Promise<number> {
    return this.#connections.nextEra(era);
  }

  /** For the register. An alarm that has gone missing is set again. */
  async describe(id: string): Promise<Report> {
    await this.#store.readAlarm();
    const stamp = this.#tasks.settledStamp;
    const reply = await this.#leaseOf(id).ask(newTicket(), requestFor({ kind: "report" }));
    if (reply.kind !== "record") throw new Error("the lease has not answered yet");
    return { id, stamp, slot: reply.slot, record: reply.record, image: this.#container.image };
  }
}
