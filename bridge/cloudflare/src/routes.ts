// Does what the core says about a request: reads its body, or takes it to a Durable Object.

import * as core from "./core.ts";
import { type Env, newTicket, registerOf, RELAY_HEADER } from "./env.ts";
import { reach } from "./failure.ts";
import { FieldFinder } from "./field-finder.ts";
import { checkLength, chunksOf, readBody, respond } from "./http.ts";
import type { CoreResponse, LeaseRequest } from "./messages.ts";

/** A 0.1 client repeats nothing, so a call that a deploy cuts off is made again for it. */
const V1_TRIES = 20;
const V1_PAUSE_MS = 500;

export async function serve(request: Request, env: Env, ctx: ExecutionContext): Promise<Response> {
  let { body } = request;
  for (let route = core.route(env, request); ;) {
    switch (route.kind) {
      case "respond":
        return respond(route);
      case "readBody":
        route = core.route(env, request, await (await readBody(request, route.limit)).bytes());
        break;
      case "readField": {
        const { found, whole } = await readField(request, route.field, route.limit);
        [route, body] = [core.route(env, request, found), whole];
        break;
      }
      case "health":
        return respond(core.health(env, await reach(registerOf(env).countLive())));
      case "list":
        return respond(await reach(registerOf(env).list(route)));
      case "lease": {
        const answer = ask(env, route.id, route.request, request.signal);
        // Lets the lease hear of a client that has gone.
        ctx.waitUntil(answer.catch(() => undefined));
        return respond(await answer);
      }
      case "relay": {
        checkLength(request, route.limit);
        const { method, signal, url } = request;
        const headers = { [RELAY_HEADER]: encodeURI(JSON.stringify(route)) };
        return reach(env.SANDBOX.getByName(route.id).fetch(url, { method, headers, body, signal }));
      }
    }
  }
}

async function ask(
  env: Env,
  id: string,
  request: LeaseRequest,
  gone: AbortSignal,
): Promise<CoreResponse> {
  const ticket = newTicket();
  // A stub that has failed once stays broken.
  const sandbox = () => env.SANDBOX.getByName(id);
  gone.addEventListener("abort", () => void sandbox().hangUp(id, ticket));
  for (let tries = request.dialect === "v1" ? V1_TRIES : 1; ; tries--) {
    try {
      return await reach(sandbox().ask(id, ticket, request));
    } catch (error) {
      if (tries === 1 || gone.aborted) throw error;
      await scheduler.wait(V1_PAUSE_MS);
    }
  }
}

/** Holds a body back only until the field has gone by, which the 0.1 plugin sends first. */
async function readField(request: Request, field: string, limit: number) {
  const [chunks, finder] = [chunksOf(request, limit), new FieldFinder(field)];
  const head: Uint8Array[] = [];
  let value: string | undefined;
  while (value === undefined) {
    const next = await chunks.next();
    if (next.done) break;
    head.push(next.value);
    value = finder.push(next.value);
  }
  const whole = new ReadableStream<Uint8Array>({
    async pull(controller) {
      const chunk = head.shift() ?? (await chunks.next()).value;
      if (chunk) controller.enqueue(chunk);
      else controller.close();
    },
  });
  return { found: new TextEncoder().encode(JSON.stringify({ [field]: value })), whole };
}
