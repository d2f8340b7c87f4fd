//! Serving over HTTP, in both of its transports.

mod access;
pub mod body;
mod endpoint;
pub mod listener;
mod reply;
pub mod service;
mod sessions;
mod socket;
mod sse;
mod streamable;
mod upload;
