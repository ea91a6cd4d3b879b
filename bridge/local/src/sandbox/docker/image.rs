//! Images: their names, and pulling one that is missing.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use bollard::models::ProgressDetail;
use bollard::query_parameters::CreateImageOptions;
use bridge_runner::lock;
use bridge_wire::error::{ErrorBody, ErrorCode};
use futures_util::future::{BoxFuture, Shared};
use futures_util::{FutureExt, StreamExt};
use tokio::time::timeout;

use super::engine::{self, Engine, explain, is_missing, refused};
use crate::sandbox::refusal::unsupported;

/// How long a request waits for a pull before it is told to ask again.
const PULL_WAIT: Duration = Duration::from_secs(2);

type Pull = Shared<BoxFuture<'static, Result<(), ErrorBody>>>;

/// The pulls whose end nobody has heard yet. Each outlasts the request that began it.
#[derive(Default)]
pub struct Pulls(Mutex<HashMap<String, Pull>>);

impl Pulls {
    /// The id of the image that has this name now. One that is missing is pulled first.
    pub async fn id_of(&self, name: String) -> Result<String, ErrorBody> {
        let begin = |name: &String| {
            let name = name.clone();
            let pull = async move { pull(&name, |_, _| ()).await }.boxed().shared();
            tokio::spawn(pull.clone());
            pull
        };
        let pull = lock(&self.0).entry(name.clone()).or_insert_with_key(begin).clone();
        let pulled = timeout(PULL_WAIT, pull).await.map_err(|_| {
            ErrorBody::new(ErrorCode::Starting, format!("the image {name} is still being pulled"))
        })?;
        lock(&self.0).remove(&name);
        pulled?;
        let engine = Engine::connect(&engine::address()?).await?;
        Ok(engine.api.inspect_image(&name).await.map_err(refused)?.id.unwrap_or_default())
    }
}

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
        Err(error) if is_missing(&error) => progress(0, 0),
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
