// What the engine runs for a container, whether bubblewrap or Docker makes it.

export interface Boot {
  env: Record<string, string>;
  internet: boolean;
  /** 0 for any. */
  port: number;
}

export interface Machine {
  /** The runner's port on loopback, or null if it ended before it listened. */
  listening: Promise<number | null>;
  /** The exit code, once every process and the disk are gone. */
  exited: Promise<number>;
  /** Signals its first process. */
  signal(number: number): Promise<void>;
  kill(): Promise<void>;
}
