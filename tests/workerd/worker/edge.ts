// The limits of Cloudflare's edge that workerd alone does not have.

const MAX_BODY_BYTES = 100_000_000;
/** A body this small arrives at once, and is cheaper to pass on whole. */
const SMALL_BODY_BYTES = 16 << 10;
const PIECE_BYTES = 256 << 10;

/**
 * Caps the body, and allows no full duplex: a reply waits for the end of the request, and what is
 * still unread when the Worker replies never reaches it.
 */
export async function throughEdge(
  request: Request,
  worker: (request: Request) => Promise<Response>,
): Promise<Response> {
  if (!request.body) return worker(request);
  // A copy of a request does not keep the signal that tells of a client's going.
  const pass = (body: BodyInit) => worker(new Request(request, { body, signal: request.signal }));
  const length = Number(request.headers.get("content-length") ?? NaN);
  if (length <= SMALL_BODY_BYTES) {
    return pass(await request.arrayBuffer());
  }

  const pipe = length >= 0 ? new FixedLengthStream(length) : new IdentityTransformStream();
  const writer = pipe.writable.getWriter();
  const reply = length > MAX_BODY_BYTES ? tooLarge() : pass(pipe.readable);
  let replied = false;
  let wake = () => {};
  const onReply = () => {
    replied = true;
    wake();
  };
  reply.then(onReply, onReply);

  const reader = request.body.getReader({ mode: "byob" });
  // In small reads, a large body would cost more in this loop than in the Worker.
  const least = length > PIECE_BYTES ? PIECE_BYTES : 1;
  let size = 0;
  try {
    for (;;) {
      const { value, done } = await reader.readAtLeast(least, new Uint8Array(PIECE_BYTES));
      if (done) break;
      size += value.length;
      if (replied || size > MAX_BODY_BYTES) continue;
      await new Promise<void>((resolve) => {
        wake = resolve;
        writer.write(value).then(resolve, () => resolve());
      });
    }
  } catch (error) {
    writer.abort(error).catch(() => {});
    throw error;
  }
  if (size <= MAX_BODY_BYTES) {
    writer.close().catch(() => {});
    return reply;
  }
  writer.abort("the body is over the edge's limit").catch(() => {});
  return tooLarge();
}

async function tooLarge(): Promise<Response> {
  const page =
    "<html><head><title>413 Payload Too Large</title></head><body>cloudflare</body></html>";
  return new Response(page, { status: 413, headers: { "content-type": "text/html" } });
}
