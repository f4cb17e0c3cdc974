//! Keeps compiled kernels between runs. Any failure only makes it a miss.
//!
//! A file is a checksum of the rest, the whole key, and the image. It appears by a rename, so
//! processes that share the folder never see half of one.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hasher};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;

const MAX_BYTES: u64 = 256 << 20;
/// Only files with this extension are ever removed, since the folder may hold others.
const EXTENSION: &str = "anyaccel-kernel";

#[derive(Clone)]
pub(crate) struct DiskCache {
    folder: PathBuf,
    most_bytes: u64,
}

fn checksum(bytes: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    hasher.finish()
}

impl DiskCache {
    pub(crate) fn new(folder: &Path) -> Self {
        Self { folder: folder.into(), most_bytes: MAX_BYTES }
    }

    fn path(&self, key: &str, suffix: &str) -> PathBuf {
        self.folder.join(format!("{:016x}{suffix}.{EXTENSION}", checksum(key.as_bytes())))
    }

    pub(crate) fn read(&self, key: &str) -> Option<Vec<u8>> {
        let path = self.path(key, "");
        let file = fs::read(&path).ok()?;
        let (sum, rest) = file.split_first_chunk().filter(|(_, rest)| !rest.is_empty())?;
        let image = rest.strip_prefix(key.as_bytes())?.strip_prefix(b"\0")?;
        // The time says what was used least recently.
        let _ = File::options()
            .write(true)
            .open(path)
            .and_then(|file| file.set_modified(SystemTime::now()));
        (u64::from_le_bytes(*sum) == checksum(rest)).then(|| image.to_vec())
    }

    pub(crate) fn write(&self, key: &str, image: &[u8]) -> io::Result<()> {
        static DRAFTS: AtomicU64 = AtomicU64::new(0);
        let draft =
            self.path(key, &format!("-{}-{}", std::process::id(), DRAFTS.fetch_add(1, Relaxed)));
        let rest = [key.as_bytes(), b"\0", image].concat();
        fs::create_dir_all(&self.folder)?;
        fs::write(&draft, [&checksum(&rest).to_le_bytes(), &*rest].concat())
            .and_then(|()| fs::rename(&draft, self.path(key, "")))
            .inspect_err(|_| _ = fs::remove_file(&draft))?;
        self.shrink()
    }

    fn shrink(&self) -> io::Result<()> {
        let ours = fs::read_dir(&self.folder)?.flatten().filter_map(|entry| {
            let (path, metadata) = (entry.path(), entry.metadata().ok()?);
            (path.extension()? == EXTENSION).then_some((
                metadata.modified().ok()?,
                metadata.len(),
                path,
            ))
        });
        let (mut files, mut total): (Vec<_>, u64) = (ours.collect(), 0);
        files.sort_unstable();
        for (_, bytes, path) in files.iter().rev() {
            total += bytes;
            if total > self.most_bytes {
                // Another process may have been quicker.
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    #[test]
    fn any_damage_is_a_miss() {
        let folder = tempfile::tempdir().unwrap();
        let cache = DiskCache::new(&folder.path().join("new/folder"));
        cache.write("key", b"image").unwrap();
        assert_eq!(cache.read("key").unwrap(), b"image");
        let (path, whole) = (cache.path("key", ""), fs::read(cache.path("key", "")).unwrap());
        for position in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[position] ^= 1;
            for damaged in [&flipped, &whole[..position]] {
                fs::write(&path, damaged).unwrap();
                assert_eq!(cache.read("key"), None, "{damaged:?}");
            }
        }
        fs::write(cache.path("ke", ""), whole).unwrap();
        assert_eq!(cache.read("ke"), None);
    }

    #[test]
    fn the_least_recently_used_go_and_other_files_stay() {
        let folder = tempfile::tempdir().unwrap();
        let cache = DiskCache { most_bytes: 250, ..DiskCache::new(folder.path()) };
        fs::write(folder.path().join("notes.txt"), [0; 1000]).unwrap();
        for (key, age) in [("a", 200), ("b", 100)] {
            cache.write(key, &[0; 100]).unwrap();
            let file = File::options().write(true).open(cache.path(key, "")).unwrap();
            file.set_modified(SystemTime::now() - Duration::from_secs(age)).unwrap();
        }
        cache.read("a").unwrap();
        cache.write("c", &[0; 100]).unwrap();
        assert_eq!(["a", "b", "c"].map(|key| cache.read(key).is_some()), [true, false, true]);
        assert!(folder.path().join("notes.txt").exists());
    }
}
