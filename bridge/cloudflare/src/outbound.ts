// Makes the requests of a sandbox with an allow-list, which Cloudflare hands to this entry point.

import { WorkerEntrypoint } from "cloudflare:workers";

import { ask, requestFor, responseOf } from "./ask.ts";
import type { Answer, Env, OutboundProps } from "./env.ts";
import { bodyOf, messageOf } from "./failure.ts";
import { respond, UNTOUCHED } from "./http.ts";
import { passWhileOpen } from "./pipes.ts";

/** Most requests are over sooner, and so cost their lease only one call. */
const UNWATCHED_MS = 1000;

export class Outbound extends WorkerEntrypoint<Env, OutboundProps> {
  override async fetch(request: Request): Promise<Response> {
    try {
      const { reply, era } = await this.#ask(request);
      if (reply.kind !== "outbound") return respond(responseOf(reply));
      if (reply.verdict === "blocked") return refusal(403, reply.message);
      return await this.#send(request, new Headers(reply.headers), era);
    } catch (error) {
      return refusal(503, bodyOf(error).message);
    }
  }

  /** It asks about the URL that `fetch` would go to, whatever name the sandbox connected to. */
  #ask({ url, headers }: Request): Promise<Answer> {
    const { id, generation } = this.ctx.props;
    const { hostname, port, protocol } = new URL(url);
    const secure = protocol === "https:";
    const outbound = {
      host: hostname.replace(/^\[|]$/g, ""),
      port: Number(port || (secure ? 443 : 80)),
      secure,
      headers: [...headers],
    };
    const request = requestFor({ kind: "outbound", with: outbound }, generation);
    return ask(this.env, { id, request }, { patient: true });
  }

  async #send(request: Request, headers: Headers, era: number): Promise<Response> {
    const connection = new AbortController();
    const { signal } = connection;
    void this.#closeOnceBlocked(request, era, connection);
    try {
      // Cloudflare's cache is one for all sandboxes, and a reply to a secret must stay out of it.
      const response = await fetch(request, { headers, signal, cache: "no-store", ...UNTOUCHED });
      return passWhileOpen(response, connection);
    } catch (error) {
      connection.abort();
      return refusal(502, `${new URL(request.url).host} can't be reached: ${messageOf(error)}`);
    }
  }

  async #closeOnceBlocked(request: Request, era: number, connection: AbortController) {
    const { signal } = connection;
    const isOpenSoon = () =>
      scheduler.wait(UNWATCHED_MS, { signal }).then(
        () => true,
        () => false,
      );
    while (await isOpenSoon()) {
      const lease = this.env.SANDBOX.getByName(this.ctx.props.id);
      if ((await lease.nextEra(era).catch(() => era)) === era || signal.aborted) continue;
      const answer = await this.#ask(request).catch(() => undefined);
      if (answer?.reply.kind !== "outbound") continue;
      if (answer.reply.verdict === "blocked") connection.abort();
      era = answer.era;
    }
  }
}

function refusal(status: number, message: string): Response {
  return new Response(`${message}\n`, { status });
}
