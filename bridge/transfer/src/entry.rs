//! What both sides know of a file, folder or link, and the hashes by which they compare it.

use std::collections::HashMap;

use rustix::fs::{Stat, Timespec, Timestamps, UTIME_OMIT};
use sha2::{Digest, Sha256};
use twox_hash::XxHash3_128;

use crate::error::Result;
use crate::stream::{Input, Output};

/// The first value of each record.
pub(crate) mod tag {
    pub const FOLDER: u64 = 0;
    pub const FILE: u64 = 1;
    /// A file whose content the receiver has.
    pub const KEPT: u64 = 2;
    pub const SYMLINK: u64 = 3;
    pub const HARD_LINK: u64 = 4;
    /// It vanished after its name was sent.
    pub const GONE: u64 = 5;
}

pub(crate) const ALL_MODE_BITS: u32 = 0o7777;
pub(crate) const WITHOUT_SET_ID: u32 = 0o1777;

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Meta {
    pub mode: u32,
    seconds: i64,
    nanoseconds: u32,
}

// The types of `Stat`'s fields differ between systems.
#[allow(clippy::unnecessary_cast)]
impl Meta {
    pub fn of(stat: &Stat) -> Self {
        Self {
            mode: stat.st_mode as u32 & ALL_MODE_BITS,
            seconds: stat.st_mtime as i64,
            nanoseconds: stat.st_mtime_nsec as u32,
        }
    }

    /// The mode that the mapping asks for, or else the bits of this one that may travel.
    pub fn limited(self, mask: u32, asked: Option<u32>) -> Self {
        Self { mode: asked.unwrap_or(self.mode & mask), ..self }
    }

    /// The time of modification; zero for an earlier one.
    pub fn nanoseconds_since_1970(self) -> u64 {
        let seconds = u64::try_from(self.seconds).unwrap_or(0);
        seconds.saturating_mul(1_000_000_000).saturating_add(self.nanoseconds.into())
    }

    pub fn times(self) -> Timestamps {
        Timestamps {
            last_access: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
            last_modification: Timespec { tv_sec: self.seconds, tv_nsec: self.nanoseconds as _ },
        }
    }

    pub fn write(self, output: &mut Output) -> Result<()> {
        output.number(self.mode.into())?;
        output.number(self.seconds as u64)?;
        output.number(self.nanoseconds.into())
    }

    pub fn read(input: &mut Input) -> Result<Self> {
        Ok(Self {
            mode: input.at_most(ALL_MODE_BITS.into(), "a mode")? as u32,
            seconds: input.number()? as i64,
            nanoseconds: input.at_most(999_999_999, "nanoseconds")? as u32,
        })
    }
}

/// Device and inode number.
pub(crate) type Inode = (u64, u64);

#[allow(clippy::unnecessary_cast)]
pub(crate) fn inode(stat: &Stat) -> Inode {
    (stat.st_dev as u64, stat.st_ino as u64)
}

/// Stands for some content at some path. It is one-way, since the sandbox is told those of the
/// host's files, and can prove that it knows a file by giving the `content` behind one.
pub(crate) fn fingerprint(key: u128, content: u128) -> u128 {
    let digest = Sha256::digest([key.to_le_bytes(), content.to_le_bytes()].as_flattened());
    digest.iter().take(16).fold(0, |hash, &byte| hash << 8 | u128::from(byte))
}

/// Stands for the whole state of an entry. For a file, `identity` is its fingerprint.
pub(crate) fn state(tag: u64, identity: u128, meta: Meta) -> u128 {
    // The mode of a link means nothing, and Linux can't set it.
    let mode = if tag == tag::SYMLINK { 0 } else { meta.mode };
    let rest = u128::from(meta.seconds as u64) << 64
        | u128::from(meta.nanoseconds) << 32
        | u128::from(mode) << 8
        | u128::from(tag);
    XxHash3_128::oneshot([identity.to_le_bytes(), rest.to_le_bytes()].as_flattened())
}

pub(crate) fn symlink_state(key: u128, target: &[u8], meta: Meta) -> u128 {
    state(tag::SYMLINK, fingerprint(key, XxHash3_128::oneshot(target)), meta)
}

/// The first name of each file that has several, so that the state of the others includes it.
#[derive(Default)]
pub(crate) struct FirstNames(HashMap<Inode, u128>);

impl FirstNames {
    /// The state of the file at `key`, if it is another name of one that was met before.
    pub fn later_state(&self, key: u128, stat: &Stat) -> Option<u128> {
        self.0.get(&inode(stat)).map(|first| fingerprint(key, *first))
    }

    pub fn note(&mut self, stat: &Stat, state: u128) {
        if stat.st_nlink > 1 {
            self.0.insert(inode(stat), state);
        }
    }
}

/// Which of `count` groups the entry at `key` is compared in.
pub(crate) fn group(key: u128, count: usize) -> usize {
    (key as u64 % count as u64) as usize
}
