//! The library that kernelscope loads into a profiled program.
//!
//! It lives in someone else's process, so it does the least it can: call the real function, note
//! a small event, return the real result. If noting ever fails, it says so once and stops, and the
//! program goes on.

mod checkers;
mod cuda;
mod libraries;
mod limits;
mod nvtx;
mod opencl;
mod process;
mod python;
mod recorder;
mod scopes;

use kernelscope_scopes::lock;
