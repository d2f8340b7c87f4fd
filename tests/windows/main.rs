//! What differs on Windows: finding and ending a child, and replacing a file that is open.
//! `.ci/windows` runs these under Wine.
#![cfg(windows)]

mod children;
#[cfg(feature = "oauth")]
mod files;
