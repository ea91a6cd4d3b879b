// What passes between this Worker and the lease core. The core's own types have the details.

export interface ErrorBody {
  error: "unauthorized" | "too_large" | "internal_error" | "unavailable";
  message: string;
  hint?: string;
}

/** A whole response with a JSON body. */
export interface CoreResponse {
  status: number;
  body: string;
  retryAfter: number | null;
}

/** What is asked of one lease id. */
export interface LeaseRequest {
  dialect: "current" | "v1";
  target: { generation?: string };
  action: { kind: string; with?: unknown };
}

export interface Listing {
  after: string | null;
  limit: number;
  ended: boolean;
}

export type Route =
  | ({ kind: "respond" } & CoreResponse)
  | { kind: "readBody"; limit: number }
  | { kind: "readField"; field: string; limit: number }
  | { kind: "health" }
  | ({ kind: "list" } & Listing)
  | { kind: "lease"; id: string; request: LeaseRequest }
  | Relay;

export interface Relay {
  kind: "relay";
  id: string;
  request: LeaseRequest;
  path: string;
  limit: number;
}

export type CoreEvent =
  | { kind: "request"; ticket: number; request: LeaseRequest }
  | { kind: "hungUp"; ticket: number }
  | { kind: "alarm" }
  | { kind: "done"; task: number; outcome: Outcome };

export type Effect =
  | { kind: "run"; id: number; task: Task }
  | { kind: "reply"; ticket: number; reply: Reply }
  | { kind: "log"; level: "info" | "warn"; event: string; message: string };

export type Reply =
  | ({ kind: "respond" } & CoreResponse)
  | { kind: "relay"; generation: string; bootId: string | null; holder: number | null }
  | { kind: "record"; record: string | null; live: boolean };

export type Task =
  | { kind: "save"; record: string | null }
  | { kind: "takeSlot"; maxLeases: number }
  | ({ kind: "start" } & Launch)
  | ({ kind: "call" } & RunnerCall)
  | { kind: "pause"; ms: number }
  | { kind: "freeSlot" | "find" | "watch" | "destroy" };

export interface Launch {
  instanceType: ContainerStartupOptions["instance"];
  internet: boolean;
  spec: { env: Record<string, string> };
}

export interface RunnerCall {
  path: string;
  body: string | null;
  bootId: string | null;
  timeoutMs: number;
}

export type Outcome =
  | { kind: "done" | "full" | "running" }
  | { kind: "failed"; error: ErrorBody }
  | { kind: "stopped"; cause: StopCause }
  | { kind: "answered"; status: number; body: string };

export interface StopCause {
  kind: string;
}
