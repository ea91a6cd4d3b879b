//! Keeping the values of protected variables out of a sandbox, which gets placeholders instead.

use std::collections::BTreeMap;

use base64::prelude::*;
use bridge_wire::command::Start;
use bridge_wire::egress::{Secret, check_secrets, placeholder};
use bridge_wire::spec::Spec;
use serde_json::Value;

use crate::call::Call;
use crate::error::{Error, Kind, Result};
use crate::types::lease::Lease;

/// How the name ends of the variable in which the host packs an ACP agent's launch, as base64 of a
/// JSON object with an `env`. It sets that in a command's variables, or in the text of a script.
const LAUNCH: &str = "_PROCESS_SESSION_COMMAND_B64";

/// Swaps the protected values in a new sandbox's variables, and gives them.
pub fn take_from_spec(call: &Call, spec: &mut Spec) -> Result<Vec<Secret>> {
    let mut swap = Swap::new(call, &[]);
    swap.variables(&mut spec.env);
    swap.finish()
}

/// Swaps the protected values in a command, and gives them. If the config protects one that the
/// lease does not, the command is refused, since nothing would put the value back.
pub fn take_from_start(call: &Call, lease: &Lease, start: &mut Start) -> Result<Vec<Secret>> {
    let mut swap = Swap::new(call, lease.protected());
    if swap.names.is_empty() {
        return Ok(Vec::new());
    }
    swap.variables(&mut start.env);
    start.argv.iter_mut().for_each(|argument| swap.script(argument));
    let secrets = swap.finish()?;
    match secrets.iter().find(|secret| !lease.protected().contains(&secret.name)) {
        None => Ok(secrets),
        Some(Secret { name, .. }) => {
            let message = format!("lease {} was not acquired with {name} protected", lease.id);
            Err(Error::new(Kind::InvalidRequest, "spec_mismatch", message)
                .with_hint("a variable is protected from a sandbox's start: start a new one"))
        }
    }
}

/// Its salt is the bridge's token, which no sandbox knows.
pub fn placeholder_for(call: &Call, name: &str, value: &str) -> String {
    placeholder(call.config.bridge_auth_token.expose(), name, value)
}

struct Swap<'a> {
    call: &'a Call<'a>,
    names: Vec<&'a str>,
    taken: Vec<Secret>,
}

impl<'a> Swap<'a> {
    fn new(call: &'a Call, of_lease: &'a [String]) -> Self {
        let of_config = call.config.protected_variables.0.iter().map(|(name, _)| name);
        let names = of_config.chain(of_lease).map(String::as_str).collect();
        Self { call, names, taken: Vec::new() }
    }

    fn variables(&mut self, env: &mut BTreeMap<String, String>) {
        for (name, value) in env {
            self.variable(name, value);
            if let Some(swapped) = name.ends_with(LAUNCH).then(|| self.launch(value)).flatten() {
                *value = swapped;
            }
        }
    }

    /// An empty value is left alone, since programs take it for no key at all.
    fn variable(&mut self, name: &str, value: &mut String) {
        if self.names.contains(&name) && !value.is_empty() {
            let placeholder = placeholder_for(self.call, name, value);
            let value = std::mem::replace(value, placeholder.clone());
            self.taken.push(Secret { name: name.into(), placeholder, value });
        }
    }

    fn script(&mut self, script: &mut String) {
        let assignment = format!("{LAUNCH}='");
        let Some((before, rest)) = script.split_once(&assignment) else { return };
        let Some((packed, after)) = rest.split_once('\'') else { return };
        if let Some(swapped) = self.launch(packed) {
            *script = format!("{before}{assignment}{swapped}'{after}");
        }
    }

    /// None unless `packed` is a launch.
    fn launch(&mut self, packed: &str) -> Option<String> {
        let json = BASE64_STANDARD.decode(packed).ok()?;
        let mut launch: Value = serde_json::from_slice(&json).ok()?;
        for (name, value) in launch.get_mut("env")?.as_object_mut()? {
            if let Value::String(value) = value {
                self.variable(name, value);
            }
        }
        Some(BASE64_STANDARD.encode(launch.to_string()))
    }

    fn finish(self) -> Result<Vec<Secret>> {
        check_secrets(&self.taken).map_err(Error::invalid_request)?;
        Ok(self.taken)
    }
}
