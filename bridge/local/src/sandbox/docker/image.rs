//! Images: their names, and pulling one that is missing.

use std::collections::HashMap;

use bollard::models::ProgressDetail;
use bollard::query_parameters::CreateImageOptions;
use bridge_wire::error::ErrorBody;
use futures_util::StreamExt;

use super::engine::{self, Engine, explain, has_status};
use crate::sandbox::refusal::unsupported;

/// The name with `:latest` if it has no tag, since the engine would then pull every tag.
pub fn with_tag(name: &str) -> Result<String, ErrorBody> {
    let is_part = |part: &str| {
        part.starts_with(|it: char| it.is_ascii_alphanumeric())
            && part.chars().all(|it| it.is_ascii_alphanumeric() || "._-:@".contains(it))
    };
    // The name becomes part of a URL.
    if name.len() > 512 || !name.split('/').all(is_part) {
        return Err(ErrorBody::invalid(format!("{name:?} is not the name of an image"))
            .with_hint("write it as for `docker run`, such as `python:3.13-alpine`"));
    }
    let has_tag = name.rsplit('/').next().is_some_and(|last| last.contains(':'));
    Ok(if has_tag { name.into() } else { format!("{name}:latest") })
}

/// Pulls an image unless the engine of this machine has it. `progress` is called during a pull with
/// the bytes that have come, and the bytes that are known of so far.
pub async fn pull(name: &str, mut progress: impl FnMut(u64, u64)) -> Result<(), ErrorBody> {
    let image = with_tag(name)?;
    let engine = Engine::connect(&engine::address()?).await?;
    let failed = |error| {
        unsupported(
            format!("the image {name} can't be pulled: {}", explain(&error)),
            format!("check the name; if it needs a login, run `docker pull {name}` first"),
        )
    };
    match engine.api.inspect_image(&image).await {
        Err(error) if has_status(&error, 404) => progress(0, 0),
        found => return found.map(drop).map_err(failed),
    }
    let options = CreateImageOptions { from_image: Some(image), ..Default::default() };
    let mut events = std::pin::pin!(engine.api.create_image(Some(options), None, None));
    let mut layers = HashMap::new();
    while let Some(event) = events.next().await.transpose().map_err(failed)? {
        match (event.status.as_deref(), event.progress_detail) {
            (Some("Downloading"), Some(ProgressDetail { current: Some(come), total })) => {
                layers.insert(event.id, (come, total.unwrap_or(come).max(come)));
            }
            (Some("Download complete"), _) => {
                layers.entry(event.id).and_modify(|(come, size)| *come = *size);
            }
            _ => continue,
        }
        let (come, size) = layers.values().fold((0, 0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
        progress(come.unsigned_abs(), size.unsigned_abs());
    }
    Ok(())
}
