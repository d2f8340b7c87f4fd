//! The body of a reply, in a type that does not tie the public API to a version of axum.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};

use crate::error::{Error, ErrorKind, Result};

/// The body of a [`StreamableHttpService`](crate::server::StreamableHttpService)'s response.
#[derive(Debug, Default)]
pub struct ResponseBody(pub(super) axum::body::Body);

impl Body for ResponseBody {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>>>> {
        let failed = |cause| Error::caused_by(ErrorKind::Io, "cannot write the reply", cause);
        Pin::new(&mut self.0).poll_frame(cx).map_err(failed)
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.size_hint()
    }
}
