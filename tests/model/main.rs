//! The feature `model`.
#![cfg(all(feature = "hub", feature = "model", feature = "server"))]

mod converter;
mod definitions;
mod generator;
mod messages;
mod responses;
mod round_trip;
mod search;
mod sources;
mod streams;
mod support;
mod toolbox;
mod turns;

/// These tests are ignored, since they need Python and Node, a model, or outside data.
/// `e2e/model/run`, `.ci/live` and `e2e/model/evaluate.py` run them.
mod outside {
    mod agent;
    mod evaluation;
    mod live;
    mod sdks;
}
