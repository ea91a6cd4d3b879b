// What wrangler.jsonc and the Worker's secrets provide.

import type { Secrets } from "./auth.ts";
import type { Variables } from "./limits.ts";
import type { Register } from "./register.ts";
import type { Sandbox } from "./sandbox.ts";

export interface Env extends Secrets, Variables {
  SANDBOX: DurableObjectNamespace<Sandbox>;
  REGISTER: DurableObjectNamespace<Register>;
}

/** The bridge's one register. */
export function registerOf(env: Env): DurableObjectStub<Register> {
  return env.REGISTER.getByName("register");
}
