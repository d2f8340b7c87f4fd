//! Reads the body of a POST, within the limits on size, memory and time.

use axum::body::{Body, HttpBody};
use futures::StreamExt;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, StatusCode};
use tokio::time::{Instant, timeout};

use super::reply::Refusal;
use crate::error::Error;
use crate::server::budget::Lease;
use crate::server::core::Core;
use crate::server::incoming::Messages;
use crate::wire::json::raw::MAPPED_SIZE;

/// So much must arrive in each `stall_timeout`, or a byte now and then would hold memory for good.
const LEAST_PROGRESS: usize = 64 * 1024;

/// A larger body is [mapped](MAPPED_SIZE).
const LARGE_BODY: usize = 128 << 10;

pub async fn read_messages(
    headers: &HeaderMap,
    body: Body,
    core: &Core,
) -> Result<Messages, Refusal> {
    let content_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let media_type = content_type.and_then(|value| value.split(';').next()).unwrap_or_default();
    if !media_type.trim().eq_ignore_ascii_case("application/json") {
        let message = "the content type must be application/json";
        return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, message));
    }
    let (limit, stall) = (core.options.max_message_size, core.options.stall_timeout);
    let too_large = || Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, Error::too_large(limit));
    let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    if announced > limit {
        return Err(too_large());
    }
    let stalled = |_| {
        let message = format!("the body made no progress for {stall:?} (stall_timeout)");
        Refusal::new(StatusCode::REQUEST_TIMEOUT, message)
    };
    let lease = Lease::new(Some(core.shared.budget.clone()), core.options.buffer_limit());
    let (mut chunks, mut text) = (body.into_data_stream(), Vec::new());
    let (mut progress_at, mut progress_size) = (Instant::now(), 0);
    loop {
        let left = stall.saturating_sub(progress_at.elapsed());
        let Some(chunk) = timeout(left, chunks.next()).await.map_err(stalled)? else { break };
        let chunk =
            chunk.map_err(|_| Refusal::new(StatusCode::BAD_REQUEST, "the body broke off"))?;
        if text.len() + chunk.len() > limit {
            return Err(too_large());
        }
        // Counted as it arrives, since a client can announce any length for free.
        (lease.grow(chunk.len()))
            .map_err(|full| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, full.message))?;
        if announced.max(text.len()) > LARGE_BODY {
            // If there is no address space for it, the body grows as any other does.
            let _ = text.try_reserve(MAPPED_SIZE.saturating_sub(text.len()));
        }
        text.extend_from_slice(&chunk);
        if text.len() >= progress_size + LEAST_PROGRESS {
            (progress_at, progress_size) = (Instant::now(), text.len());
        }
    }
    Ok(Messages::new(&text.into(), lease, &core.options))
}
