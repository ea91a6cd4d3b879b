// The Worker: it authenticates each request and routes it.

import { authenticate } from "./auth.ts";
import type { Env } from "./env.ts";
import { errorReply, noSuchRoute } from "./http.ts";
import { bodyOf } from "./refusal.ts";
import { errorReplyV1, PREFIX_V1, routeV1 } from "./routes-v1.ts";
import { PREFIX, route } from "./routes.ts";

export { Register } from "./register.ts";
export { Sandbox } from "./sandbox.ts";

export default {
  async fetch(request: Request, env: Env, ctx: ExecutionContext): Promise<Response> {
    const url = new URL(request.url);
    const v1 = PREFIX_V1.test(url.pathname);
    try {
      authenticate(request, env);
      if (url.pathname.startsWith(`${PREFIX}/`)) return await route(request, url, env);
      if (!v1) throw noSuchRoute(request);
      const response = routeV1(request, url, env);
      // Lets it destroy a sandbox that was started for a client who has gone.
      ctx.waitUntil(response.catch(() => undefined));
      return await response;
    } catch (error) {
      return (v1 ? errorReplyV1 : errorReply)(bodyOf(error));
    }
  },
} satisfies ExportedHandler<Env>;
