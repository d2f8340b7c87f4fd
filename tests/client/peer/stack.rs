//! A second HTTP stack, of plain hyper, on which the HTTP tests run once more.

use std::env;

use bytes::Bytes;
use http_body_util::Full;
use mcp_dial::transport::{HttpBody, HttpStack};
use mcp_dial::{BoxError, Error, ErrorKind, Http, Sse, StreamableHttp, async_trait};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

pub const ON_HYPER: &str = "MCP_DIAL_ON_HYPER";

type Sent = Result<http::Response<HttpBody>, BoxError>;

struct Hyper;

#[async_trait]
impl HttpStack for Hyper {
    async fn send(&self, request: http::Request<Bytes>) -> Sent {
        let socket = TcpStream::connect(request.uri().authority().unwrap().as_str()).await;
        let socket = socket.map_err(|cause| Error::new(ErrorKind::Connect, cause.to_string()))?;
        send_over(socket, request).await
    }
}

pub async fn send_over(
    socket: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    mut request: http::Request<Bytes>,
) -> Sent {
    let host = request.uri().authority().unwrap().as_str().parse()?;
    request.headers_mut().insert("host", host);
    *request.uri_mut() = request.uri().path_and_query().unwrap().clone().into();
    let socket = hyper_util::rt::TokioIo::new(socket);
    let (mut sender, connection) = hyper::client::conn::http1::handshake(socket).await?;
    tokio::spawn(connection);
    Ok(sender.send_request(request.map(Full::new)).await?.map(HttpBody::new))
}

macro_rules! on_the_stack_of_this_run {
    ($($name:ident: $transport:ty),*) => {$(
        pub fn $name(url: impl AsRef<str>) -> $transport {
            let transport = <$transport>::new(url).unwrap();
            if env::var_os(ON_HYPER).is_some() { transport.http_stack(Hyper) } else { transport }
        }
    )*};
}

on_the_stack_of_this_run!(http: Http, streamable: StreamableHttp, sse: Sse);
