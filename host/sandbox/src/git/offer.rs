//! All that a sandbox may fetch of one repository, as the refs of a scratch repository that borrows
//! its objects. So nothing is written to the user's, and its other refs are out of reach.
//!
//! | ref | holds |
//! |---|---|
//! | `refs/offer/HEAD`, `…/merging/N` | the commit checked out, and those being merged into it |
//! | `refs/offer/tags/…`, `…/remotes/…` | the tags in its history, and its branch's upstream |
//! | `refs/tags/NAME` | a tag of each file that `receive.sh` reads, and of what is staged |
//!
//! Files are tagged because git doesn't fetch a tag that it has again, as it would a bare blob.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use host_runtime::Result;
use sha2::{Digest, Sha256};

use super::filtered::STAND_IN;
use super::index::Index;
use super::program::{Git, Scratch, local_failure, records, split};
use super::repository::Repository;
use super::settings::{Config, user_rules};

const TAG_BODY: &str = "tagger host-harness <> 0 +0000\ndata 0\n";

pub struct Offer {
    scratch: Scratch,
    pub object_format: String,
    /// Changes when a shallow clone's history is cut elsewhere.
    pub shallow: String,
    /// For a partial clone, how many objects of HEAD's tree it lacks.
    pub missing: Option<usize>,
    /// How many files go through a filter.
    pub filtered: usize,
}

impl Offer {
    pub async fn of(repository: &Repository) -> Result<Self> {
        let object_format = repository.git(["rev-parse", "--show-object-format"]).text().await?;
        let head = repository.resolve(b"HEAD").await?;
        let branch = repository.git(["symbolic-ref", "--quiet", "HEAD"]).optional().await?;
        let branch = branch.unwrap_or_default();
        let config = Config::of(repository).await?;
        let index = Index::of(repository, head.as_deref(), &config).await?;

        let scratch = Scratch::new(&object_format).await?;
        let objects = repository.path_of("objects").await?;
        let shallow = repository.read("shallow").await?;
        let borrow = || {
            // Through a link, so that the path needs no quoting.
            std::os::unix::fs::symlink(&objects, scratch.path().join("borrowed"))?;
            std::fs::write(scratch.path().join("objects/info/alternates"), "../borrowed\n")?;
            match shallow.is_empty() {
                true => Ok(()),
                false => std::fs::write(scratch.path().join("shallow"), &shallow),
            }
        };
        borrow().map_err(local_failure)?;

        let mut missing = None;
        if let Some(head) = &head {
            let refs = refs(repository, head, &branch).await?;
            scratch.git(["update-ref", "--stdin"]).fed(&refs).await?;
            let is_promised =
                |pack: std::fs::DirEntry| pack.path().extension() == Some("promisor".as_ref());
            if objects.join("pack").read_dir().into_iter().flatten().flatten().any(is_promised) {
                let list = ["rev-list", "--objects", "--no-walk", "--missing=print", head];
                let listing = scratch.git(list).output().await?;
                missing = Some(records(&listing, b'\n').filter(|line| line[0] == b'?').count());
            }
        }

        let staged = index.staged.iter().map(|id| format!("100644 blob {id}\t{id}\n"));
        let staged: String = staged.collect();
        let staged = scratch.git(["mktree", "--missing"]).fed(staged.as_bytes()).await?;
        let mut tags = [b"tag staged\nfrom ", &staged[..], TAG_BODY.as_bytes()].concat();
        let files = [
            ("settings", config.portable(repository, &branch).await?),
            ("branch", branch),
            ("index", index.entries),
            ("skip-worktree", index.skip_worktree),
            ("assume-unchanged", index.assume_unchanged),
            ("intent-to-add", index.intent_to_add),
            ("filter", STAND_IN.into()),
            ("filters", index.filtered.names),
            ("filtered", index.filtered.files),
            ("exclude", repository.read("info/exclude").await?),
            ("attributes", repository.read("info/attributes").await?),
            ("sparse-checkout", repository.read("info/sparse-checkout").await?),
            ("user-exclude", user_rules(repository, "core.excludesFile", "ignore").await?),
            ("user-attributes", user_rules(repository, "core.attributesFile", "attributes").await?),
        ];
        for (name, content) in files {
            tags.extend(format!("blob\nmark :1\ndata {}\n", content.len()).bytes());
            tags.extend(content);
            tags.extend(format!("\ntag {name}\nfrom :1\n{TAG_BODY}").bytes());
        }
        scratch.git(["fast-import", "--quiet"]).fed(&tags).await?;

        let shallow = format!("{:x}", Sha256::digest(shallow));
        Ok(Self { scratch, object_format, shallow, missing, filtered: index.filtered.count })
    }

    /// Serves it on stdin and stdout. In the protocol's first version, which this speaks, a client
    /// can ask only for the refs that it was shown.
    pub fn upload_pack(&self) -> Git {
        // Git adds the command line of `pack-objects`, which `:` takes.
        let hook = concat!("uploadpack.packObjectsHook=", include_str!("pack-partial.sh"), ":");
        let options = self.missing.iter().flat_map(|_| ["-c", hook]);
        self.scratch.git(options).args(["upload-pack", "."])
    }
}

/// The refs under `refs/offer`, as `git update-ref --stdin` reads them.
async fn refs(repository: &Repository, head: &str, branch: &[u8]) -> Result<Vec<u8>> {
    let mut refs = format!("create refs/offer/HEAD {head}\n").into_bytes();
    for (number, id) in records(&repository.read("MERGE_HEAD").await?, b'\n').enumerate() {
        refs.extend(
            [format!("create refs/offer/merging/{number} ").as_bytes(), id, b"\n"].concat(),
        );
    }
    let list = ["for-each-ref", "--format=create refs/offer/%(refname:lstrip=1) %(objectname)"];
    refs.extend(repository.git(list).args(["--merged", head, "refs/tags"]).output().await?);
    if !branch.is_empty() {
        let upstream = repository.git(["for-each-ref", "--format=%(upstream)"]);
        let upstream = upstream.args([OsStr::from_bytes(branch)]).output().await?;
        let upstream = split(&upstream, b'\n').0;
        if upstream.starts_with(b"refs/remotes/") {
            refs.extend(repository.git(list).args([OsStr::from_bytes(upstream)]).output().await?);
        }
    }
    Ok(refs)
}
