// The host imports this module for the manifest. The file is read, not imported, because Node would
// keep an imported one across an upgrade of the package.

import { readFileSync } from "node:fs";

export default JSON.parse(readFileSync(new URL("../manifest.json", import.meta.url), "utf8"));
