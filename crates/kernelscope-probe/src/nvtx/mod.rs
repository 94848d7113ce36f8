//! NVTX ranges as scopes. It needs no GPU: NVTX is a header that looks for a tool by itself.
//!
//! A range in a named domain is called `domain:message`. Marks, categories and payloads are left
//! to NVTX's own functions that do nothing.

mod injection;
mod ranges;

pub use ranges::{Open, Shared};
