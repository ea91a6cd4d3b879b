// Passes on a reply so that it can be cut off later. One that is returned as it came is out of reach.

const GOING_AWAY = 1001;

/** Aborting `connection` cuts the reply off, and the reply's end aborts `connection`. */
export function passWhileOpen(response: Response, connection: AbortController): Response {
  const { body, headers, status, statusText, webSocket } = response;
  const end = () => {
    connection.abort();
  };
  if (webSocket) {
    const { 0: theirs, 1: ours } = new WebSocketPair();
    forward(webSocket, ours, connection);
    forward(ours, webSocket, connection);
    return new Response(null, { status, headers, webSocket: theirs });
  }
  if (!body) {
    end();
    return response;
  }
  const length = headers.get("content-length");
  const pipe = length ? new FixedLengthStream(Number(length)) : new IdentityTransformStream();
  body.pipeTo(pipe.writable, { signal: connection.signal }).then(end, end);
  return new Response(pipe.readable, { status, statusText, headers, encodeBody: "manual" });
}

function forward(from: WebSocket, to: WebSocket, connection: AbortController): void {
  from.binaryType = "arraybuffer";
  from.accept();
  from.addEventListener("message", ({ data }) => {
    if (!connection.signal.aborted) to.send(data as string | ArrayBuffer);
  });
  from.addEventListener("close", ({ code, reason }) => {
    close(to, code, reason);
    connection.abort();
  });
  from.addEventListener("error", () => {
    connection.abort();
  });
  connection.signal.addEventListener("abort", () => {
    close(to, GOING_AWAY, "");
  });
}

function close(socket: WebSocket, code: number, reason: string): void {
  if (socket.readyState !== WebSocket.OPEN) return;
  try {
    socket.close(code, reason);
  } catch {
    // The codes that say that none was given may not be sent.
    socket.close();
  }
}
