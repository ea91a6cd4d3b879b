// Makes replies, and reads bodies within a limit.

import { call } from "./core.ts";
import { Refusal } from "./failure.ts";
import { constants, type CoreResponse } from "./messages.generated.ts";

/** `no-transform` stops the edge from compressing a stream, and so from holding it back. */
const MARKS = {
  "evermore-bridge": String(constants.protocol),
  "cache-control": "no-store, no-transform",
};

/** For a `fetch` whose reply is someone else's: it follows no redirect, and decodes no body. */
export const UNTOUCHED = { redirect: "manual", encodeResponseBody: "manual" } as const;

export function respond(
  { status, body, retryAfter }: CoreResponse,
  type = "application/json",
): Response {
  const headers: Record<string, string> = { ...MARKS, "content-type": type };
  if (retryAfter !== null) headers["retry-after"] = String(retryAfter);
  return new Response(body, { status, headers });
}

/** A refusal as a page for a browser. */
export function showVisitor(refusal: CoreResponse): Response {
  return respond(call("visitPage", { refusal }), "text/html; charset=utf-8");
}

/** Passes on a runner's reply, unbuffered. Code in the sandbox could have forged its headers. */
export function passOn(response: Response): Response {
  const headers: Record<string, string> = { ...MARKS };
  for (const name of ["content-type", "retry-after"]) {
    const value = response.headers.get(name);
    if (value !== null) headers[name] = value;
  }
  return new Response(response.body, { status: response.status, headers });
}

type Message = Request | Response;

function checkSize(size: number, limit: number): void {
  if (size > limit) throw new Refusal(call("checkSize", { size: limit + 1, limit }));
}

/** Refuses a body by its declared length, before any of it is read. */
export function checkLength(message: Message, limit: number): void {
  checkSize(Number(message.headers.get("content-length")), limit);
}

/** A body's chunks as they arrive, up to `limit` bytes in all. */
export async function* chunksOf(message: Message, limit: number): AsyncGenerator<Uint8Array, void> {
  checkLength(message, limit);
  let size = 0;
  for await (const chunk of (message.body ?? []) as AsyncIterable<Uint8Array>) {
    size += chunk.length;
    checkSize(size, limit);
    yield chunk;
  }
}

export async function readBody(message: Message, limit: number): Promise<Blob> {
  return new Blob(await Array.fromAsync(chunksOf(message, limit)));
}
