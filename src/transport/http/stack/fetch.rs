//! JavaScript's `fetch` as an [`HttpStack`], in a browser or a worker.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{Stream, stream};
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING};
use http::{HeaderMap, HeaderName, StatusCode};
use js_sys::{Array, Uint8Array};
use send_wrapper::SendWrapper;
use wasm_bindgen::{JsCast, JsValue};
use wasm_bindgen_futures::JsFuture;
use web_sys::{
    AbortController, Headers, ReadableStreamDefaultReader, ReadableStreamReadResult, Request,
    RequestCache, RequestInit, RequestRedirect, Response, ResponseType, Window,
};

use super::{Advice, HttpBody, HttpStack, USER_AGENT};
use crate::error::{BoxError, Error, ErrorKind, Result};
use crate::transport::http::address::Address;
use crate::wire::headers::{METHOD, SESSION_ID};

const EXPOSED_HEADERS: &str = "mcp-session-id, retry-after, www-authenticate";

/// `fetch` has none.
#[derive(Clone, Default)]
pub struct StackOptions;

pub fn build(address: &Address, _: &StackOptions) -> Result<Arc<dyn HttpStack>> {
    Ok(Arc::new(Fetch { address: address.clone(), has_answered: AtomicBool::new(false) }))
}

pub(super) fn classify(cause: BoxError) -> (ErrorKind, BoxError) {
    (ErrorKind::ConnectionLost, cause)
}

struct Fetch {
    address: Address,
    has_answered: AtomicBool,
}

/// Ends a request when it is dropped.
struct Abort(AbortController);

impl Drop for Abort {
    fn drop(&mut self) {
        self.0.abort();
    }
}

#[async_trait]
impl HttpStack for Fetch {
    async fn send(
        &self,
        mut request: http::Request<Bytes>,
    ) -> Result<http::Response<HttpBody>, BoxError> {
        // A browser sends its own, and CORS would have to allow ours. Workers send none.
        if page_origin().is_none() {
            request.headers_mut().entry(http::header::USER_AGENT).or_insert(USER_AGENT);
        }
        SendWrapper::new(self.fetch(request)).await
    }
}

impl Fetch {
    async fn fetch(
        &self,
        request: http::Request<Bytes>,
    ) -> Result<http::Response<HttpBody>, BoxError> {
        // JavaScript's message may quote a header's value.
        let refused = |_| Error::new(ErrorKind::InvalidInput, "fetch refuses the URL or a header");
        let (prepared, abort) = prepare(&request).map_err(refused)?;
        // A worker's global object has the same `fetch` as a window.
        let sent = js_sys::global().unchecked_into::<Window>().fetch_with_request(&prepared);
        let response =
            JsFuture::from(sent).await.map_err(|cause| self.failure(&request, &cause))?;
        let response: Response = response.unchecked_into();
        self.has_answered.store(true, Relaxed);
        if response.type_() == ResponseType::Opaqueredirect {
            let message =
                "the server redirects, and a browser hides where to; connect to the final URL";
            return Err(Error::new(ErrorKind::InvalidResponse, message).into());
        }

        let reader = response.body().map(|body| body.get_reader().unchecked_into());
        let mut reply = http::Response::new(HttpBody::from_stream(chunks(reader, abort)));
        *reply.status_mut() = StatusCode::from_u16(response.status())?;
        *reply.headers_mut() = header_map(&response.headers());
        // `fetch` has decoded the body.
        reply.headers_mut().remove(CONTENT_ENCODING);
        let lacks_session =
            ![SESSION_ID, METHOD].iter().any(|name| request.headers().contains_key(name));
        if response.type_() == ResponseType::Cors && reply.status() == 400 && lacks_session {
            let advice =
                format!("if CORS hides the session's id, the server must expose {EXPOSED_HEADERS}");
            reply.extensions_mut().insert(Advice(advice));
        }
        Ok(reply)
    }

    /// `fetch` fails in the same way for a refused connection, a broken one and CORS. So the request
    /// may always have run.
    fn failure(&self, request: &http::Request<Bytes>, cause: &JsValue) -> Error {
        let origin = self.address.origin();
        let (kind, what) = if self.has_answered.load(Relaxed) {
            (ErrorKind::ConnectionLost, format!("the connection to {origin} broke or was refused"))
        } else {
            (ErrorKind::Connect, format!("cannot connect to {origin}"))
        };
        let cause = message_of(cause).replace(&request.uri().to_string(), &origin);
        let error = Error::caused_by(kind, what, self.address.secrets.redact(&cause))
            .with_may_have_run(true);
        let Some(page) = page_origin().filter(|page| *page != origin) else { return error };
        let mut names = vec![
            "content-type",
            "last-event-id",
            "mcp-method",
            "mcp-name",
            "mcp-protocol-version",
            "mcp-session-id",
        ];
        let needs_permission = |name: &&HeaderName| ![ACCEPT, ACCEPT_ENCODING].contains(name);
        names.extend(request.headers().keys().filter(needs_permission).map(HeaderName::as_str));
        names.sort_unstable();
        names.dedup();
        error.and(format_args!(
            "if CORS is the cause, the server must allow the origin {page}, the methods GET, POST and \
             DELETE and the headers {}, and expose {EXPOSED_HEADERS}",
            names.join(", ")
        ))
    }
}

fn prepare(request: &http::Request<Bytes>) -> Result<(Request, Abort), JsValue> {
    let (options, headers, abort) = (RequestInit::new(), Headers::new()?, AbortController::new()?);
    for (name, value) in request.headers() {
        // Each character of a header stands for one byte.
        let value = String::from_iter(value.as_bytes().iter().copied().map(char::from));
        headers.append(name.as_str(), &value)?;
    }
    options.set_method(request.method().as_str());
    options.set_headers(&headers);
    options.set_signal(Some(&abort.signal()));
    // Otherwise our headers would follow a redirect to another origin.
    options.set_redirect(RequestRedirect::Manual);
    // Otherwise a browser holds back a GET while another for the same URL is open.
    options.set_cache(RequestCache::NoStore);
    if !request.body().is_empty() {
        options.set_body(&Uint8Array::from(request.body().as_ref()));
    }
    Ok((Request::new_with_str_and_init(&request.uri().to_string(), &options)?, Abort(abort)))
}

fn header_map(headers: &Headers) -> HeaderMap {
    let header = |pair: JsValue| -> Option<(HeaderName, _)> {
        let pair: Array = pair.unchecked_into();
        Some((pair.get(0).as_string()?.parse().ok()?, pair.get(1).as_string()?.parse().ok()?))
    };
    headers.entries().into_iter().flatten().filter_map(header).collect()
}

fn chunks(
    reader: Option<ReadableStreamDefaultReader>,
    abort: Abort,
) -> impl Stream<Item = Result<Bytes, String>> + Send {
    SendWrapper::new(stream::try_unfold((reader, abort), async |(reader, abort)| {
        let Some(next) = reader.as_ref().map(ReadableStreamDefaultReader::read) else {
            return Ok(None);
        };
        let read = JsFuture::from(next).await.map_err(|cause| message_of(&cause))?;
        let chunk = read.unchecked_into::<ReadableStreamReadResult>().get_value();
        let chunk = chunk.dyn_into::<Uint8Array>().ok();
        Ok(chunk.map(|chunk| (chunk.to_vec().into(), (reader, abort))))
    }))
}

/// `None` on a server, where CORS does not apply.
fn page_origin() -> Option<String> {
    let member = |of: &JsValue, name: &str| js_sys::Reflect::get(of, &name.into()).ok();
    member(&member(&js_sys::global(), "location")?, "origin")?.as_string()
}

fn message_of(thrown: &JsValue) -> String {
    thrown
        .dyn_ref::<js_sys::Error>()
        .map_or_else(|| "fetch failed".into(), |error| error.message().into())
}
