//! Reading and replacing the small files in what the host sends: one of its tar archives, or one file.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use tar::{Archive, Header};

/// The largest file that is looked into.
pub const MOST_BYTES: u64 = 16 << 20;
const BLOCK: u64 = 512;

pub struct Member {
    /// Within the archive; empty for a file that is none.
    pub path: PathBuf,
    pub content: Vec<u8>,
    /// Its header, where that is, and the size that it gives.
    place: Option<(Header, u64, u64)>,
}

/// Gives `keep` each small file, and returns those for which it says so.
pub fn members(
    source: &Path,
    mut keep: impl FnMut(&mut Member) -> bool,
) -> io::Result<Vec<Member>> {
    let file = File::open(source)?;
    let mut kept = Vec::new();
    let mut offer = |path, reader: &mut dyn Read, place| {
        let mut member = Member { path, content: Vec::new(), place };
        reader.read_to_end(&mut member.content)?;
        kept.extend(keep(&mut member).then_some(member));
        io::Result::Ok(())
    };
    if source.extension().is_some_and(|ending| ending == "tar") {
        for entry in Archive::new(BufReader::new(file)).entries_with_seek()? {
            let mut entry = entry?;
            if entry.header().entry_type().is_file() && entry.size() <= MOST_BYTES {
                let place = (entry.header().clone(), entry.raw_header_position(), entry.size());
                offer(entry.path()?.into_owned(), &mut entry, Some(place))?;
            }
        }
    } else if file.metadata()?.len() <= MOST_BYTES {
        offer(PathBuf::new(), &mut &file, None)?;
    }
    Ok(kept)
}

/// The content of the file at `path` in an archive; empty if it has none.
pub fn content_of(source: &Path, path: &Path) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    for entry in Archive::new(BufReader::new(File::open(source)?)).entries_with_seek()? {
        let entry = entry?;
        if Path::new(".").join(entry.path()?) == Path::new(".").join(path) {
            entry.take(MOST_BYTES).read_to_end(&mut content)?;
            break;
        }
    }
    Ok(content)
}

/// Writes `source` with these members' contents in place of their own, and all else byte for byte.
pub fn rewrite(source: &Path, changed: &[Member], mut to: impl Write) -> io::Result<()> {
    let mut from = File::open(source)?;
    for Member { content, place, .. } in changed {
        let Some((header, at, old_size)) = place else { return to.write_all(content) };
        let before = at - from.stream_position()?;
        io::copy(&mut (&from).take(before), &mut to)?;
        let mut header = header.clone();
        let size = content.len() as u64;
        header.set_size(size);
        header.set_cksum();
        to.write_all(header.as_bytes())?;
        to.write_all(content)?;
        to.write_all(&vec![0; (size.next_multiple_of(BLOCK) - size) as usize])?;
        from.seek(SeekFrom::Start(at + BLOCK + old_size.next_multiple_of(BLOCK)))?;
    }
    io::copy(&mut from, &mut to).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_archive_keeps_every_name_and_all_other_content() {
        let source = tempfile::Builder::new().suffix(".tar").tempfile().unwrap();
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut builder = tar::Builder::new(File::create(source.path()).unwrap());
            let mut expected = Vec::new();
            for number in 0..rng.usize(..6) {
                let path = PathBuf::from(format!("{number}/{}", "n".repeat(rng.usize(1..200))));
                let content = vec![b'a'; rng.choice([0, 1, 511, 512, 513, 2000]).unwrap()];
                let mut header = Header::new_gnu();
                header.set_size(content.len() as u64);
                builder.append_data(&mut header, &path, &content[..]).unwrap();
                expected
                    .push((path, if rng.bool() { vec![b'b'; rng.usize(..1100)] } else { content }));
            }
            builder.into_inner().unwrap();
            let mut wanted = expected.iter();
            let change = |member: &mut Member| {
                let (_, content) = wanted.next().unwrap();
                std::mem::replace(&mut member.content, content.clone()) != *content
            };
            let mut written = Vec::new();
            rewrite(source.path(), &members(source.path(), change).unwrap(), &mut written).unwrap();
            std::fs::write(source.path(), written).unwrap();
            let found = members(source.path(), |_| true).unwrap();
            let found = Vec::from_iter(found.into_iter().map(|it| (it.path, it.content)));
            assert_eq!(found, expected, "seed {seed}");
        }
    }
}
