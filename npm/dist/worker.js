// The host forks this module as the plugin's worker.

import { launch } from "./launch.js";

// KILL can't be passed on, so the worker watches for the end of this process itself.
launch(["worker", "--exit-with-parent"]);
