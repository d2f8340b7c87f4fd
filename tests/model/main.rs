//! The features `model` and `skills`. The ignored tests need Python and Node, or outside data:
//! `tests/model/run` and `tests/model/evaluate.py` run them.
#![cfg(all(feature = "hub", feature = "model", feature = "server", feature = "skills"))]

mod agent;
mod calls;
mod definitions;
mod evaluation;
mod generator;
mod results;
mod round_trip;
mod sdks;
mod search;
mod skills;
mod support;
