//! Ids that cannot be guessed, as whoever has a session's or a task's id may use it.

use crate::error::{Error, ErrorKind, Result};

pub fn random_id() -> Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)
        .map_err(|cause| Error::new(ErrorKind::Io, format!("no random numbers: {cause}")))?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}
