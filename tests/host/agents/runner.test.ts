// Real Codex on the host's own Runner. Its daemon needs a later glibc than this machine may have, so
// the sandboxes are containers. These tests have a host of their own, since they start it again.

import { startOffice } from "./rig/office.ts";
import { followUps } from "./runner/follow-ups.ts";
import { jobs } from "./runner/jobs.ts";
import { settingUp } from "./runner/setting-up.ts";
import { stops } from "./runner/stops.ts";

const office = await startOffice({ inContainers: true });
// These leave a host that trusts the bridges.
settingUp(office);
jobs(office);
followUps(office);
stops(office);
