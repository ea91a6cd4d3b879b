//! The JSON files beside a sandbox, which carry their format's version. A lease's record has its own.

use std::path::Path;
use std::{fs, io};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::disk::{self, Outlasts};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    content: T,
}

pub fn write(path: &Path, content: impl Serialize) -> io::Result<()> {
    let bytes = serde_json::to_vec(&Versioned { version: VERSION, content })?;
    disk::replace(path, Some(&bytes), Outlasts::Kill)
}

pub fn read<T: DeserializeOwned>(path: &Path) -> io::Result<T> {
    Ok(serde_json::from_slice::<Versioned<T>>(&fs::read(path)?)?.content)
}
