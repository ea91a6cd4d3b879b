//! The plugin's manifest.

use serde_json::{Value, json};

use crate::config::config_schema;

/// The content of `manifest.json`.
pub fn manifest() -> Value {
    json!({
        "id": "evermore.cloudflare-sandbox-provider",
        "apiVersion": 1,
        "version": env!("CARGO_PKG_VERSION"),
        "displayName": "Cloudflare Sandbox Provider",
        "description": "Runs each agent in a Linux sandbox on your own Cloudflare account.",
        "author": "Evermore",
        "categories": ["automation"],
        "capabilities": ["environment.drivers.register"],
        "entrypoints": { "worker": "./dist/worker.js" },
        "environmentDrivers": [{
            "driverKey": "cloudflare",
            "kind": "sandbox_provider",
            "displayName": "Cloudflare Sandbox",
            "description": "Linux containers on Cloudflare, reached through a bridge Worker that you deploy.",
            "supportsReusableLeases": true,
            "supportsLoginPty": true,
            "supportsInteractiveSetup": true,
            "interactiveSetupConnectionTypes": ["ssh"],
            "supportsTemplateCapture": true,
            "templateRefKind": "snapshot",
            "templateConfigBinding": { "field": "snapshot" },
            // A snapshot is on one bridge, so no other can start from it.
            "templateIdentityPaths": ["bridgeBaseUrl"],
            "supportsTemplateDelete": true,
            // Not `incrementalSessionOutput`: with it an ACP agent's replies travel as `execute.log`,
            // which the host drops while two companies run commands, and the run then hangs.
            "sandboxCapabilities": { "concurrentSyncOperations": true, "duplexCommandStream": true },
            "configSchema": config_schema(),
        }],
    })
}
