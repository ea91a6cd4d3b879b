// Calls the lease core: the wasm module that holds every rule about leases and routes.

import module from "../core/leases.wasm";
import * as messages from "./messages.generated.ts";

interface Exports {
  memory: WebAssembly.Memory;
  reserve(length: number): number;
  call(jsonLength: number): number;
}

/** What each call answers. A `visit` is null unless the request is for a preview or an ingress. */
interface Answers {
  route: messages.Route;
  refuse: messages.CoreResponse;
  checkSize: messages.ErrorBody;
  health: messages.CoreResponse;
  page: messages.CoreResponse;
  stopCause: messages.Stop;
  visit: messages.Visit | null;
  visitPage: messages.CoreResponse;
  snapshots: messages.CoreResponse;
  usage: messages.CoreResponse;
}

const HEADER_BYTES = 12;
const NO_BYTES: Uint8Array = new Uint8Array();
const encoder = new TextEncoder();
const decoder = new TextDecoder();
let instance: Exports | undefined;

function exchange(message: object, bytes = NO_BYTES): [answer: unknown, bytes: Uint8Array] {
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
  const jsonLength = header.getUint32(4, true);
  const bytesLength = header.getUint32(8, true);
  const text = decoder.decode(output.subarray(0, jsonLength));
  if (header.getUint32(0, true)) throw new Error(text);
  return [JSON.parse(text), output.slice(jsonLength, jsonLength + bytesLength)];
}

export function call<Name extends keyof Answers>(
  name: Name,
  message: Extract<messages.Call, Record<Name, unknown>>[Name],
  bytes?: Uint8Array,
): Answers[Name] {
  return exchange({ [name]: message }, bytes)[0] as Answers[Name];
}

/** The operator's limits and the containers' image, and nothing else of the Worker's. */
export function variablesOf(env: object, image?: string) {
  const limits = messages.constants.variables.map(
    (name) => [name, Reflect.get(env, name)] as const,
  );
  return { ...Object.fromEntries(limits), IMAGE: image } as Record<string, messages.JsonValue>;
}

/** `body` is absent until a route has asked for it. */
export function route(request: Request, body?: Uint8Array): messages.Route {
  const { pathname: path, search } = new URL(request.url);
  const random = Array.from(crypto.getRandomValues(new Uint8Array(16)));
  const secrets = request.headers.get("evermore-secrets");
  const head = { method: request.method, path, query: search.slice(1), random, secrets };
  return call("route", { head, hasBody: body !== undefined }, body);
}

/** One lease id's state machine. */
export class Machine {
  #state: Uint8Array;

  constructor(env: object, image: string, id: string, record: string | null, vault: string | null) {
    const load = { variables: variablesOf(env, image), id, record, vault };
    [, this.#state] = exchange({ load } satisfies messages.Call);
  }

  step(event: messages.CoreEvent, now = Date.now()): messages.Output {
    const [output, state] = exchange({ step: { event, now } } satisfies messages.Call, this.#state);
    this.#state = state;
    return output as messages.Output;
  }
}
