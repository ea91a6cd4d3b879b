// Lets a test skip hours. Once the clock is ahead, workerd rings no alarm by itself, so the rig
// rings those that have come due.

/** What a Durable Object would be billed for. */
export interface Footprint {
  records: number;
  hasAlarm: boolean;
}

const realNow = Date.now.bind(Date);
let aheadMs = 0;
Date.now = () => realNow() + aheadMs;

export function skip(ms: number): void {
  aheadMs += ms;
}

export async function ringIfDue(
  storage: DurableObjectStorage,
  alarm: () => Promise<void>,
): Promise<void> {
  if (((await storage.getAlarm()) ?? Infinity) > Date.now()) return;
  await storage.deleteAlarm();
  await alarm();
}

export async function footprint(
  storage: DurableObjectStorage,
  records: number,
): Promise<Footprint> {
  return { records, hasAlarm: (await storage.getAlarm()) !== null };
}
