//! What kernelscope knows of NVIDIA's CUPTI, versions 12 and 13. It calls nothing: the probe does.
#![forbid(unsafe_code)]

mod api;
pub mod layout;
mod locate;
mod record;

pub use api::{Api, Domain};
pub use locate::{HOW_TO_GET_CUPTI, OVERRIDE_VARIABLE, candidates};
pub use record::Record;

/// How `run --cuda` reaches the probe: `graphs`, `off`, or anything else for each kernel.
pub const DETAIL_VARIABLE: &str = "KERNELSCOPE_CUDA";
