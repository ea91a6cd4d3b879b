// Lets the rig call the entry point that an object gave to an intercept. Like a real intercept it
// must outlast the object, so the rig keeps its name and props, and not the fetcher.

type Entrypoints = Record<string, (options: object) => Fetcher>;

const targets = new WeakMap<Fetcher, string>();

/** For a Durable Object's constructor: remembers how each of its fetchers was made. */
export function watchExports(ctx: DurableObjectState): void {
  const get = (exports: Entrypoints, name: string) => (options: object) => {
    const fetcher = exports[name]?.(options) as Fetcher;
    targets.set(fetcher, JSON.stringify([name, options]));
    return fetcher;
  };
  Object.defineProperty(ctx, "exports", { value: new Proxy(ctx.exports as Entrypoints, { get }) });
}

export function targetOf(fetcher: Fetcher): string {
  const target = targets.get(fetcher);
  if (!target) throw new TypeError("an intercept needs a fetcher from ctx.exports");
  return target;
}

/** Answers a request that ../rig/intercepts.ts took from a container, and no other. */
export function intercepted(request: Request, ctx: ExecutionContext): Promise<Response> | null {
  const target = request.headers.get("rig-intercept");
  if (!target) return null;
  const [name, options] = JSON.parse(target) as [string, object];
  const url = request.url.replace("http", request.headers.get("rig-scheme") ?? "");
  const passed = new Request(url, request);
  for (const name of ["rig-intercept", "rig-scheme"]) passed.headers.delete(name);
  const entrypoint = (ctx.exports as Entrypoints)[name]?.(options) as Fetcher;
  return entrypoint.fetch(passed, { redirect: "manual", encodeResponseBody: "manual" });
}
