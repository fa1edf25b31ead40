//! The key of a cache entry: a hash of all that affects it.

use std::fmt;
use std::path::Path;

use hmac_sha256::Hash;

/// The SHA-256 hash of a sequence of parts. Where one part ends and the next begins counts too.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key(pub(super) [u8; 32]);

impl Key {
    /// A key for things of one kind, as this version of the library makes them.
    pub fn new(purpose: &str) -> Self {
        Self([0; 32]).with(env!("CARGO_PKG_VERSION")).with(purpose)
    }

    /// Adds a part.
    #[must_use]
    pub fn with(self, part: impl AsRef<[u8]>) -> Self {
        let mut hash = Hash::new();
        hash.update(self.0);
        hash.update(part);
        Self(hash.finalize())
    }

    /// Adds a list as one part.
    #[must_use]
    pub fn with_all(self, parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        self.with(parts.into_iter().fold(Self([0; 32]), Self::with).0)
    }

    /// Adds the identity of a file too large to read, such as a compiler: its real path, its size
    /// and when it was changed.
    #[must_use]
    pub fn with_file(self, path: impl AsRef<Path>) -> Self {
        let path = path.as_ref().canonicalize().unwrap_or_else(|_| path.as_ref().to_owned());
        let stamp = path.metadata().ok().map(|file| (file.len(), file.modified().ok()));
        self.with(path.as_os_str().as_encoded_bytes()).with(format!("{stamp:?}"))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Key({self})")
    }
}
