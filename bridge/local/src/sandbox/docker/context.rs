//! The engine that `docker context use` or `DOCKER_CONTEXT` has chosen.

use std::path::{Path, PathBuf};
use std::{env, fs};

use bridge_wire::error::ErrorBody;
use bridge_wire::ids::hex;
use ring::digest::{SHA256, digest};

use crate::sandbox::refusal::unsupported;

/// None for the default context.
pub fn address() -> Result<Option<String>, ErrorBody> {
    let set = |name| env::var(name).ok().filter(|value| !value.is_empty());
    let folder = set("DOCKER_CONFIG").map(PathBuf::from);
    let Some(folder) = folder.or_else(|| Some(env::home_dir()?.join(".docker"))) else {
        return Ok(None);
    };
    let name =
        set("DOCKER_CONTEXT").or_else(|| text_at(&folder.join("config.json"), "/currentContext"));
    let Some(name) = name.filter(|name| name != "default") else { return Ok(None) };
    let place = folder.join("contexts/meta").join(hex(digest(&SHA256, name.as_bytes()).as_ref()));
    text_at(&place.join("meta.json"), "/Endpoints/docker/Host").map(Some).ok_or_else(|| {
        let fix = "choose another with `docker context use`, or set DOCKER_HOST";
        unsupported(format!("the Docker context {name} is not in {}", folder.display()), fix)
    })
}

fn text_at(file: &Path, pointer: &str) -> Option<String> {
    let json: serde_json::Value = serde_json::from_slice(&fs::read(file).ok()?).ok()?;
    json.pointer(pointer)?.as_str().filter(|text| !text.is_empty()).map(Into::into)
}
