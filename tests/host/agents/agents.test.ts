// Real agents in the real host. The tests share one host and two bridges, so that each agent is
// installed once on each.

import { bounds } from "./bounds.ts";
import { checkout } from "./checkout.ts";
import { history } from "./history.ts";
import { installs } from "./installs.ts";
import { jobs } from "./job.ts";
import { keeping } from "./keeping.ts";
import { mcpClients } from "./mcp-clients.ts";
import { ownProject } from "./own-project.ts";
import { startOffice } from "./rig/office.ts";
import { stops } from "./stops.ts";
import { thisMachine } from "./this-machine.ts";

const office = await startOffice();
jobs(office);
bounds(office);
checkout(office);
keeping(office);
stops(office);
installs(office);
thisMachine(office);
mcpClients(office);
ownProject(office);
// It has a bridge of its own, whose install would spoil the count of downloads.
history(office);
