//! The state of a server.

use std::fmt;

use crate::error::{Error, ErrorKind};

/// How a server of a [`Hub`](super::Hub) is doing.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum State {
    /// It is starting, or coming back after its connection was lost.
    Connecting,
    /// Its tools are in the list.
    Ready,
    /// It wants credentials. Call [`reconnect`](super::Hub::reconnect) once there are some.
    NeedsLogin(Error),
    /// Its entry is wrong, or it could not be started or reached.
    Failed(Error),
    /// Its entry is switched off.
    Disabled,
    /// It is [lazy](super::HubBuilder::catalogue) and not running. Its tools are in the list, and
    /// a call starts it.
    Idle,
}

impl State {
    /// Whether this is [`State::Ready`].
    pub fn is_ready(&self) -> bool {
        matches!(self, Self::Ready)
    }

    pub(crate) fn after(error: Error) -> Self {
        match error.kind() {
            ErrorKind::Unauthorized => Self::NeedsLogin(error),
            _ => Self::Failed(error),
        }
    }

    /// Whether the server is running, or can be expected to.
    pub(crate) fn is_usable(&self) -> bool {
        matches!(self, Self::Connecting | Self::Ready | Self::Idle)
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Connecting => f.write_str("connecting"),
            Self::Ready => f.write_str("ready"),
            Self::NeedsLogin(error) => write!(f, "needs login: {error}"),
            Self::Failed(error) => write!(f, "failed: {error}"),
            Self::Disabled => f.write_str("disabled"),
            Self::Idle => f.write_str("idle"),
        }
    }
}
