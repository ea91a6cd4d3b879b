// The Worker: it lets visitors in to previews and ingresses, and authenticates and routes every other request.

import { authenticate } from "./auth.ts";
import { call } from "./core.ts";
import type { Env } from "./env.ts";
import { bodyOf } from "./failure.ts";
import { respond } from "./http.ts";
import { serve } from "./routes.ts";
import { serveVisit, visitOf } from "./visits.ts";

export { Outbound } from "./outbound.ts";
export { Register } from "./register.ts";
export { Sandbox } from "./sandbox.ts";

export default {
  async fetch(request: Request, env: Env, ctx: ExecutionContext): Promise<Response> {
    try {
      const visit = visitOf(request, env);
      if (visit) return await serveVisit(request, env, visit);
      authenticate(request, env);
      return await serve(request, env, ctx);
    } catch (error) {
      return respond(call("refuse", { path: new URL(request.url).pathname, error: bodyOf(error) }));
    }
  },
} satisfies ExportedHandler<Env>;
