//! The volumes that an image asks for, which a commit leaves out. A seed has an archive of each.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use bollard::models::{
    ContainerCreateBody, ContainerInspectResponse, Mount, MountType, MountVolumeOptions,
};
use bollard::query_parameters::{DownloadFromContainerOptions, UploadToContainerOptions};
use bridge_wire::error::ErrorBody;
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};

use super::engine::{Engine, said};
use crate::sandbox::refusal::unsupported;
use crate::sandbox::versioned;

const LIST: &str = "volumes.json";
const PIECE_BYTES: u64 = 1 << 20;

#[derive(Serialize, Deserialize)]
pub struct Volumes {
    paths: Vec<String>,
}

fn archive(seed: &Path, number: usize) -> PathBuf {
    seed.join(format!("{number}.tar"))
}

impl Volumes {
    pub fn of(container: &ContainerInspectResponse) -> Result<Self, ErrorBody> {
        let of_type = |wanted: &'static str| {
            let mounts = container.mounts.iter().flatten();
            let mounts = mounts.filter(move |it| it.typ.as_deref() == Some(wanted));
            mounts.filter_map(|it| it.destination.as_deref())
        };
        let volumes = Self { paths: of_type("volume").map(String::from).collect() };
        of_type("bind").try_for_each(|mount| volumes.check_apart(mount))?;
        Ok(volumes)
    }

    /// An archive would take in the files of a mount, or be unpacked over them.
    fn check_apart(&self, mount: &str) -> Result<(), ErrorBody> {
        let overlaps =
            |it: &&String| Path::new(mount).starts_with(it) || Path::new(it).starts_with(mount);
        self.paths.iter().find(overlaps).map_or(Ok(()), |volume| {
            Err(unsupported(
                format!("the image's volume {volume} can't be copied with a mount at {mount}"),
                "give that mount another place",
            ))
        })
    }

    /// Makes a seed.
    pub async fn save(&self, engine: &Engine, container: &str, seed: &Path) -> io::Result<()> {
        fs::create_dir(seed)?;
        let api = engine.patient();
        for (number, path) in self.paths.iter().enumerate() {
            let mut file = File::create_new(archive(seed, number))?;
            let options = DownloadFromContainerOptions { path: path.clone() };
            let mut pieces = api.download_from_container(container, Some(options)).boxed();
            while let Some(piece) = pieces.next().await {
                file.write_all(&piece.map_err(said)?)?;
            }
        }
        versioned::write(&seed.join(LIST), self)
    }

    pub fn read(seed: &Path) -> io::Result<Self> {
        versioned::read(&seed.join(LIST))
    }

    /// Makes another seed of the same archives, which nothing ever writes in again.
    pub fn share(seed: &Path, other: &Path) -> io::Result<()> {
        fs::create_dir(other)?;
        let archives =
            (0..Self::read(seed)?.paths.len()).map(|number| archive(Path::new(""), number));
        archives
            .chain([LIST.into()])
            .try_for_each(|it| fs::hard_link(seed.join(&it), other.join(&it)))
    }

    /// Has each begin empty, or the image would bring back the files that were deleted from it.
    pub fn mount(&self, body: &mut ContainerCreateBody) -> Result<(), ErrorBody> {
        let mounts = body.host_config.get_or_insert_default().mounts.get_or_insert_default();
        let mut others = mounts.iter().filter_map(|it| it.target.as_deref());
        others.try_for_each(|mount| self.check_apart(mount))?;
        mounts.extend(self.paths.iter().map(|path| Mount {
            typ: Some(MountType::VOLUME),
            target: Some(path.clone()),
            volume_options: Some(MountVolumeOptions { no_copy: Some(true), ..Default::default() }),
            ..Default::default()
        }));
        Ok(())
    }

    pub async fn restore(&self, engine: &Engine, container: &str, seed: &Path) -> io::Result<()> {
        for (number, path) in self.paths.iter().enumerate() {
            let file = File::open(archive(seed, number))?;
            let pieces = std::iter::from_fn(move || {
                let mut piece = Vec::new();
                match (&file).take(PIECE_BYTES).read_to_end(&mut piece) {
                    Ok(0) => None,
                    read => Some(read.map(|_| piece.into())),
                }
            });
            let path = Path::new(path).parent().unwrap_or(Path::new("/")).to_string_lossy().into();
            let options = UploadToContainerOptions { path, ..Default::default() };
            let body = bollard::body_try_stream(stream::iter(pieces));
            let api = engine.patient();
            api.upload_to_container(container, Some(options), body).await.map_err(said)?;
        }
        Ok(())
    }
}
