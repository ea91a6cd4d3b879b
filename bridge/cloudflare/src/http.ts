// Makes replies, and reads bodies within a limit.

import { type ErrorBody, invalid, messageOf, Refusal, shown, STATUS } from "./refusal.ts";

export const MAX_BODY_BYTES = 8 << 20;

/** `no-transform` stops the edge from compressing a stream, and so from holding it back. */
const MARKS = { "evermore-bridge": "2", "cache-control": "no-store, no-transform" };

export function reply(body: unknown, status = 200): Response {
  return Response.json(body, {
    status,
    headers: status === 503 ? { ...MARKS, "retry-after": "1" } : MARKS,
  });
}

export function errorReply(body: ErrorBody): Response {
  return reply(body, STATUS[body.error]);
}

/** Passes on a runner's reply, unbuffered. Code in the sandbox could have forged its headers. */
export function relay(response: Response): Response {
  const headers: Record<string, string> = { ...MARKS };
  for (const name of ["content-type", "retry-after"]) {
    const value = response.headers.get(name);
    if (value !== null) headers[name] = value;
  }
  return new Response(response.body, { status: response.status, headers });
}

export function noSuchRoute(request: Request): Refusal {
  const path = shown(new URL(request.url).pathname);
  return new Refusal("not_found", `this bridge has no route for ${request.method} ${path}`);
}

type Message = Request | Response;

/** Refuses a body by its declared length, before any of it is read. */
export function checkLength(message: Message, limit: number): void {
  if (Number(message.headers.get("content-length")) > limit) throw tooLarge(limit);
}

function tooLarge(limit: number): Refusal {
  return new Refusal("too_large", `the body is over the limit of ${limit} bytes`);
}

/** A body's chunks as they arrive, up to `limit` bytes in all. */
export async function* chunksOf(message: Message, limit: number): AsyncGenerator<Uint8Array, void> {
  checkLength(message, limit);
  let size = 0;
  for await (const chunk of (message.body ?? []) as AsyncIterable<Uint8Array>) {
    size += chunk.length;
    if (size > limit) throw tooLarge(limit);
    yield chunk;
  }
}

export async function readJson(message: Message, limit = MAX_BODY_BYTES): Promise<unknown> {
  const chunks = await Array.fromAsync(chunksOf(message, limit));
  const bytes = await new Blob(chunks).arrayBuffer();
  try {
    return JSON.parse(new TextDecoder("utf-8", { fatal: true, ignoreBOM: false }).decode(bytes));
  } catch (error) {
    throw invalid(`the body is not JSON in UTF-8: ${messageOf(error).toWellFormed()}`);
  }
}
