// The template with a double for `ctx.container`, and nothing that knows its insides. The take-over
// tests copy this folder into an earlier release, to run that one's template on today's rig.

import template, * as objects from "../../../bridge/cloudflare/src/index.ts";
import { type DoubleEnv, installDouble } from "./container-double.ts";

type RigEnv = ConstructorParameters<typeof objects.Sandbox>[1] & DoubleEnv;

export class Sandbox extends objects.Sandbox {
  constructor(ctx: DurableObjectState, env: RigEnv) {
    installDouble(ctx, env);
    // The template of 0.2.0 keeps one port, which the double would fail for good on a cold start.
    const container = ctx.container as Container;
    const open = container.getTcpPort.bind(container);
    container.getTcpPort = (port) => ({
      ...open(port),
      fetch: (input, init) => open(port).fetch(input, init),
    });
    super(ctx, env);
  }
}

export const Register = objects.Register;
export default template;
