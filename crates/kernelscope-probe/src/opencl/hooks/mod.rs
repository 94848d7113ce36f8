//! What each entry point means. The numbers are places in the dispatch table, as in `cl_icd.h`;
//! from 149 on they are the probe's own, for extension functions.

mod allocations;
mod command_buffers;
mod events;
mod extensions;
mod kernels;
mod plain;
mod programs;
mod queues;
mod transfers;
mod twins;

use super::door::Hook;

pub fn all() -> impl Iterator<Item = &'static Hook> {
    [
        allocations::HOOKS,
        command_buffers::HOOKS,
        events::HOOKS,
        extensions::HOOKS,
        kernels::HOOKS,
        plain::HOOKS,
        programs::HOOKS,
        queues::HOOKS,
        transfers::HOOKS,
        twins::HOOKS,
    ]
    .into_iter()
    .flatten()
}

pub fn name_of(index: usize) -> &'static str {
    all().find(|hook| hook.entry.index == index).map_or("a function", |hook| hook.entry.name)
}

/// Why nothing can be measured without the entry point at `index`.
pub fn lacking(index: usize) -> String {
    format!(
        "the OpenCL library lacks {}, which kernelscope needs. Update the driver.",
        name_of(index)
    )
}
