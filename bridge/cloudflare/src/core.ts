// Calls the lease core: the wasm module that holds every rule about leases and routes.

import module from "../core/leases.wasm";
import type * as messages from "./messages.ts";

interface Exports {
  memory: WebAssembly.Memory;
  reserve(length: number): number;
  call(jsonLength: number): number;
}

const HEADER_BYTES = 12;
const NO_BYTES: Uint8Array = new Uint8Array();
const [encoder, decoder] = [new TextEncoder(), new TextDecoder()];
let instance: Exports | undefined;

function call(message: object, bytes = NO_BYTES): [answer: unknown, bytes: Uint8Array] {
  const core = instance ?? (new WebAssembly.Instance(module).exports as unknown as Exports);
  // An instance that traps is not used again.
  instance = undefined;
  const json = encoder.encode(JSON.stringify(message));
  const inputAt = core.reserve(json.length + bytes.length);
  const input = new Uint8Array(core.memory.buffer, inputAt);
  input.set(json);
  input.set(bytes, json.length);
  const outputAt = core.call(json.length);
  instance = core;
  const header = new DataView(core.memory.buffer, outputAt);
  const output = new Uint8Array(core.memory.buffer, outputAt + HEADER_BYTES);
  const [jsonLength, bytesLength] = [header.getUint32(4, true), header.getUint32(8, true)];
  const text = decoder.decode(output.subarray(0, jsonLength));
  if (header.getUint32(0, true)) throw new Error(text);
  return [JSON.parse(text), output.slice(jsonLength, jsonLength + bytesLength)];
}

export const constants = call({ constants: {} })[0] as {
  variables: string[];
  protocol: number;
  rememberMs: number;
  mostListedEnded: number;
  maxBodyBytes: number;
  dayMs: number;
  keptEntryDays: number;
  keptDays: number;
  mostRowsADay: number;
  mostReported: number;
};

/** The operator's limits and the containers' image, and nothing else of the Worker's. */
function variablesOf(env: object, image?: string): object {
  const limits = constants.variables.map((name): unknown[] => [name, Reflect.get(env, name)]);
  return { ...Object.fromEntries(limits), IMAGE: image } as object;
}

/** `body` is absent until a route has asked for it. */
export function route(env: object, request: Request, body?: Uint8Array): messages.Route {
  const { pathname: path, search } = new URL(request.url);
  const random = Array.from(crypto.getRandomValues(new Uint8Array(16)));
  const secrets = request.headers.get("evermore-secrets");
  const head = { method: request.method, path, query: search.slice(1), random, secrets };
  const message = { variables: variablesOf(env), head, hasBody: body !== undefined };
  return call({ route: message }, body)[0] as messages.Route;
}

/** Null unless the host name is a preview's. */
export function visit(host: string, headers: messages.HeaderList): messages.Visit | null {
  return call({ visit: { host, headers } })[0] as messages.Visit | null;
}

export function visitPage(refusal: messages.CoreResponse): messages.CoreResponse {
  return call({ visitPage: { refusal } })[0] as messages.CoreResponse;
}

/** The error as the client of that path expects it. */
export function refuse(path: string, error: messages.ErrorBody): messages.CoreResponse {
  return call({ refuse: { path, error } })[0] as messages.CoreResponse;
}

export function tooLarge(limit: number): messages.ErrorBody {
  return call({ checkSize: { size: limit + 1, limit } })[0] as messages.ErrorBody;
}

export function health(env: object, liveLeases: number): messages.CoreResponse {
  return call({ health: { variables: variablesOf(env), liveLeases } })[0] as messages.CoreResponse;
}

export function page(
  env: object,
  listing: messages.Listing,
  found: [id: string, record: string][],
): messages.CoreResponse {
  const message = { variables: variablesOf(env), listing, found, now: Date.now() };
  return call({ page: message })[0] as messages.CoreResponse;
}

export function snapshots(env: object, found: string[], image?: string): messages.CoreResponse {
  const message = { variables: variablesOf(env, image), found, now: Date.now() };
  return call({ snapshots: message })[0] as messages.CoreResponse;
}

export function usage(
  env: object,
  query: messages.UsageQuery,
  sums: messages.UsageSums,
): messages.CoreResponse {
  return call({
    usage: { variables: variablesOf(env), query, ...sums },
  })[0] as messages.CoreResponse;
}

/** What the end of `monitor()` means. It is not `sure` if only the connection may have gone. */
export function stopCause(exitCode: number | null, message: string) {
  return call({ stopCause: { exitCode, message } })[0] as {
    cause: messages.StopCause;
    sure: boolean;
  };
}

/** One lease id's state machine. */
export class Machine {
  #state: Uint8Array;

  constructor(env: object, image: string, id: string, record: string | null, vault: string | null) {
    [, this.#state] = call({ load: { variables: variablesOf(env, image), id, record, vault } });
  }

  step(event: messages.CoreEvent, now = Date.now()) {
    const [output, state] = call({ step: { event, now } }, this.#state);
    this.#state = state;
    return output as { effects: messages.Effect[]; alarmAt: number | null };
  }
}
