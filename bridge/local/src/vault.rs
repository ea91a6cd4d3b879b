//! The encryption of a lease's secrets, so that no search, index or partial backup of the state
//! folder shows them. Whoever can read the key's file as well can read them.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use bridge_runner::{lock, random};
use bridge_wire::ids::LeaseId;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};

use crate::disk::{self, Outlasts};

/// A vault's first byte. A nonce and the encrypted text follow it.
const VERSION: u8 = 1;

/// What an id's vault holds on disk.
#[derive(PartialEq, Eq)]
pub enum VaultFile {
    None,
    Has(String, Outlasts),
    /// It can't be read, or a save of it is under way or has failed.
    Unknown,
}

impl VaultFile {
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Has(text, _) => Some(text),
            _ => None,
        }
    }
}

/// The one key of a state folder, which is made when the first vault is.
pub struct VaultKey {
    path: PathBuf,
    /// With what its file is known to outlast.
    key: Mutex<Option<([u8; 32], Outlasts)>>,
}

impl VaultKey {
    pub fn read(folder: &Path) -> io::Result<Self> {
        let path = folder.join("vault.key");
        let key = disk::if_found(fs::read(&path))?.and_then(|bytes| bytes.try_into().ok());
        Ok(Self { path, key: Mutex::new(key.map(|key| (key, Outlasts::Kill))) })
    }

    /// The content of a vault's file. The key's own file then outlasts as much as that must.
    pub fn seal(&self, id: &LeaseId, text: &str, outlasts: Outlasts) -> io::Result<Vec<u8>> {
        let mut known = lock(&self.key);
        let key = known.map_or_else(random, |(key, _)| key);
        if known.is_none_or(|(_, written)| written < outlasts) {
            disk::replace(&self.path, Some(&key), outlasts)?;
            *known = Some((key, outlasts));
        }
        let nonce = random::<NONCE_LEN>();
        let mut sealed = text.as_bytes().to_vec();
        let unique = Nonce::assume_unique_for_key(nonce);
        let owner = Aad::from(id.as_str());
        cipher(&key)
            .seal_in_place_append_tag(unique, owner, &mut sealed)
            .map_err(|_| io::Error::other("the secrets are too long to encrypt"))?;
        Ok([&[VERSION][..], &nonce, &sealed].concat())
    }

    /// None if it has been changed, is another id's, or was made under a key that is gone.
    pub fn open(&self, id: &LeaseId, file: &[u8]) -> Option<String> {
        let (key, _) = (*lock(&self.key))?;
        let (nonce, sealed) = file.strip_prefix(&[VERSION])?.split_first_chunk()?;
        let nonce = Nonce::assume_unique_for_key(*nonce);
        let mut sealed = sealed.to_vec();
        let text = cipher(&key).open_in_place(nonce, Aad::from(id.as_str()), &mut sealed).ok()?;
        String::from_utf8(text.to_vec()).ok()
    }
}

/// The format of a vault's file, if a later bridge wrote it.
pub fn newer_format(file: &[u8]) -> Option<u8> {
    file.first().copied().filter(|version| *version > VERSION)
}

fn cipher(key: &[u8; 32]) -> LessSafeKey {
    LessSafeKey::new(UnboundKey::new(&CHACHA20_POLY1305, key).expect("the key has 32 bytes"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_vault_opens_only_whole_for_its_own_id_and_under_its_own_key() {
        let [folder, elsewhere] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let [id, other] = ["a", "b"].map(|id| id.parse::<LeaseId>().unwrap());
        let first = VaultKey::read(folder.path()).unwrap();
        let file = first.seal(&id, "hunter2", Outlasts::Kill).unwrap();
        assert_ne!(first.seal(&id, "hunter2", Outlasts::PowerCut).unwrap(), file);

        let key = VaultKey::read(folder.path()).unwrap();
        assert_eq!(key.open(&id, &file).as_deref(), Some("hunter2"));
        assert_eq!(key.open(&other, &file), None);
        let keyless = VaultKey::read(elsewhere.path()).unwrap();
        assert_eq!(keyless.open(&id, &file), None);
        for at in 0..file.len() {
            let mut changed = file.clone();
            changed[at] ^= 1;
            assert_eq!(key.open(&id, &changed), None);
            assert_eq!(key.open(&id, &file[..at]), None);
        }
        assert_eq!([newer_format(&file), newer_format(&[2])], [None, Some(2)]);
    }
}
