//! The ways in which a file can fail verification.

use crate::error::{Error, ErrorKind, excerpt};

/// How a skill's file differs from its entry. It is the [`detail`](Error::detail) of the error.
///
/// The skill may have changed since it was listed: get it again, and ask for approval again if
/// its [`fingerprint`](super::Skill::fingerprint) differs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mismatch {
    /// It has another length.
    Size,
    /// It has another SHA-256 digest.
    Digest,
    /// The front matter of `SKILL.md` is missing, cannot be read, or says something else.
    Frontmatter,
    /// The entry does not list it.
    Unlisted,
}

impl Mismatch {
    pub(super) fn error(self, uri: &str, problem: &str) -> Error {
        let message = format!("{} fails verification: {}", excerpt(uri), excerpt(problem));
        Error::new(ErrorKind::InvalidResponse, message).with_detail(self)
    }
}
