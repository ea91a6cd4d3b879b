//! Telling a later host that a failure may pass. It tries again only on such evidence, and never
//! reads that from a message.

use host_sandbox::Error;
use serde_json::{Value, json};

use crate::rpc::Failure;

/// The calls that such a host tries again.
#[derive(Clone, Copy)]
pub enum Retried {
    Acquire,
    Resume,
}

impl Retried {
    pub fn failure(self, error: Error) -> Failure {
        let (schema, key) = match self {
            Self::Acquire => ("paperclip/environment-acquire-error/v1", "providerDiagnostic"),
            Self::Resume => ("paperclip/environment-resume-error/v1", "diagnostic"),
        };
        match evidence(&error.code) {
            Some(evidence) => {
                Failure::from(error).with("schema", schema.into()).with(key, evidence)
            }
            None => error.into(),
        }
    }
}

/// None for a failure that waiting will not mend, such as a spent budget or a wrong address.
fn evidence(code: &str) -> Option<Value> {
    Some(match code {
        "lease_limit" | "too_many_calls" | "too_many_commands" => json!({ "httpStatus": 429 }),
        "edge" => json!({ "httpStatus": 502 }),
        "no_capacity" | "starting" | "unavailable" | "installing" | "setting_up" => {
            json!({ "httpStatus": 503 })
        }
        "connection_lost" => json!({ "errorCode": "ECONNRESET" }),
        "refused" => json!({ "errorCode": "ECONNREFUSED" }),
        "no_route" => json!({ "errorCode": "EHOSTUNREACH" }),
        "timeout" => json!({ "errorCode": "ETIMEDOUT" }),
        _ => return None,
    })
}
