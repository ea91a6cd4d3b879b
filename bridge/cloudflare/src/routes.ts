// Does what the core says about a request: reads its body, or takes it to a Durable Object.

import { ask, responseOf } from "./ask.ts";
import * as core from "./core.ts";
import { type Env, registerOf, writePassing } from "./env.ts";
import { reach } from "./failure.ts";
import { FieldFinder } from "./field-finder.ts";
import { checkLength, chunksOf, readBody, respond } from "./http.ts";

export async function serve(request: Request, env: Env, ctx: ExecutionContext): Promise<Response> {
  let { body } = request;
  for (let route = core.route(request); ;) {
    switch (route.kind) {
      case "respond":
        return respond(route);
      case "readBody":
        route = core.route(request, await (await readBody(request, route.limit)).bytes());
        break;
      case "readField": {
        const { found, whole } = await readField(request, route.field, route.limit);
        route = core.route(request, found);
        body = whole;
        break;
      }
      case "health": {
        const liveLeases = await reach(registerOf(env).countRunning());
        return respond(core.call("health", { variables: core.variablesOf(env), liveLeases }));
      }
      case "list":
        return respond(await reach(registerOf(env).list(route)));
      case "listSnapshots":
        return respond(await reach(registerOf(env).listSnapshots(route.prefix)));
      case "usage":
        return respond(await reach(registerOf(env).usage(route)));
      case "lease": {
        const patient = route.request.dialect === "v1";
        const answer = ask(env, route, { patient, gone: request.signal });
        // Lets the lease hear of a client that has gone.
        ctx.waitUntil(answer.catch(() => undefined));
        return respond(responseOf((await answer).reply));
      }
      case "relay": {
        checkLength(request, route.limit);
        const { method, signal, url } = request;
        const headers = writePassing(new Headers(), route);
        return reach(env.SANDBOX.getByName(route.id).fetch(url, { method, headers, body, signal }));
      }
    }
  }
}

/** Holds a body back only until the field has gone by, which the 0.1 plugin sends first. */
async function readField(request: Request, field: string, limit: number) {
  const chunks = chunksOf(request, limit);
  const finder = new FieldFinder(field);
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
