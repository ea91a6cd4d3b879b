//! The plugin's manifest.

use bridge_wire::protocol::THIS_MACHINE;
use serde_json::{Value, json};

use crate::config::{config_schema, this_machine_schema};

/// The content of `manifest.json`.
pub fn manifest() -> Value {
    let mut cloudflare = driver(
        "cloudflare",
        "Cloudflare Sandbox",
        "Linux containers on Cloudflare, reached through a bridge Worker that you deploy.",
        config_schema(),
    );
    // A snapshot is on one bridge, so no other can start from it.
    cloudflare["templateIdentityPaths"] = json!(["bridgeBaseUrl"]);
    let this_machine = driver(
        THIS_MACHINE,
        "This machine",
        "Sandboxes on the Linux machine that runs the host, with nothing to deploy.",
        this_machine_schema(),
    );
    json!({
        "id": "evermore.cloudflare-sandbox-provider",
        "apiVersion": 1,
        "version": env!("CARGO_PKG_VERSION"),
        "displayName": "Cloudflare Sandbox Provider",
        "description": "Runs each agent in a Linux sandbox, on your own Cloudflare account or on this machine.",
        "author": "Evermore",
        "categories": ["automation"],
        "capabilities": ["environment.drivers.register"],
        "entrypoints": { "worker": "./dist/worker.js" },
        "environmentDrivers": [cloudflare, this_machine],
    })
}

fn driver(key: &str, name: &str, description: &str, schema: Value) -> Value {
    json!({
        "driverKey": key,
        "kind": "sandbox_provider",
        "displayName": name,
        "description": description,
        "supportsReusableLeases": true,
        "supportsLoginPty": true,
        "supportsInteractiveSetup": true,
        "interactiveSetupConnectionTypes": ["ssh"],
        "supportsTemplateCapture": true,
        "templateRefKind": "snapshot",
        "templateConfigBinding": { "field": "snapshot" },
        "supportsTemplateDelete": true,
        // Not `incrementalSessionOutput`: with it an ACP agent's replies travel as `execute.log`,
        // which the host drops while two companies run commands, and the run then hangs.
        "sandboxCapabilities": { "concurrentSyncOperations": true, "duplexCommandStream": true, "runnerWebSocketIngress": true },
        "configSchema": schema,
    })
}
