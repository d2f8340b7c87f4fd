//! The features `model` and `skills`. The ignored tests need Python and Node, or outside data:
//! `e2e/model/run`, `.ci/live` and `e2e/model/evaluate.py` run them.
#![cfg(all(feature = "hub", feature = "model", feature = "server", feature = "skills"))]

mod agent;
mod calls;
mod conversion;
mod definitions;
mod evaluation;
mod generator;
mod live;
mod responses;
mod results;
mod round_trip;
mod sdks;
mod search;
mod skills;
mod sources;
mod steps;
mod streams;
mod support;
