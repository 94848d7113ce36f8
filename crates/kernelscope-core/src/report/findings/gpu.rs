//! Findings about how a kernel uses a GPU, from its launch's size and resources alone.
//!
//! No counter shows what a change would gain, so none of them estimates a saving.

use super::FindingKind::*;
use super::{Evidence, Finding, Kernel};
use crate::profile::{Capacity, Limit, Occupancy, VariantKey};
use crate::report::fractional_ms;
use crate::report::kernels::library_of;
use crate::text::units::{bytes, count, counted, duration, percent};

/// A shorter launch is mostly its own start and end.
const SHORTEST_LAUNCH_NS: f64 = 20_000.0;
const LOW_SHARE: f64 = 0.25;
/// Small groups also start more slowly than a multiprocessor can run them.
const LOW_SHARE_FOR_SMALL_GROUPS: f64 = 0.5;
/// A group gets more than this only if its author has asked for it, and so has weighed the cost.
const DEFAULT_LOCAL_BYTES: u64 = 48 << 10;
/// A kernel with this much works on tiles, and keeps them in registers on purpose.
const TILE_BYTES: u64 = 8 << 10;
/// Less than this is usually a library function's own frame, as for `sin` or `printf`.
const LEAST_SPILLED_BYTES: u64 = 64;

/// The launches of one kernel at one size.
struct Launches<'a> {
    kernel: &'a Kernel<'a>,
    key: &'a VariantKey,
    /// Their time, in words.
    took: String,
}

pub(super) fn findings(evidence: &Evidence) -> Vec<Finding> {
    let of_kernel = |kernel| {
        let (capacity, launches) = costliest_launches(evidence, kernel)?;
        let occupancy = capacity.occupancy(launches.key)?;
        let idle = small_grid(evidence, &launches, capacity, occupancy);
        Some([idle.or_else(|| low_occupancy(&launches, capacity, occupancy)), spills(&launches)])
    };
    evidence.kernels.iter().filter_map(of_kernel).flatten().flatten().collect()
}

/// `None` unless they matter to the run and the user can change them.
fn costliest_launches<'a>(
    evidence: &Evidence,
    kernel: &'a Kernel,
) -> Option<(Capacity, Launches<'a>)> {
    let capacity = kernel.view.totals.capacity?;
    library_of(kernel.name, kernel.totals).is_none().then_some(())?;
    let variants = kernel.totals.variants.0.iter().map(|(key, totals)| (key, totals.durations()));
    let (key, durations) = variants.max_by_key(|(_, durations)| durations.sum())?;
    let ms = fractional_ms(durations.sum() as f64);
    (evidence.is_much_time(ms) && durations.mean()? >= SHORTEST_LAUNCH_NS)
        .then(|| (capacity, Launches { kernel, key, took: duration(ms) }))
}

fn small_grid(
    evidence: &Evidence,
    launches: &Launches,
    capacity: Capacity,
    occupancy: Occupancy,
) -> Option<Finding> {
    let Launches { kernel, took, .. } = launches;
    let device = &evidence.report.run.devices[kernel.view.index];
    // Kernels that run side by side may fill the device together.
    let runs_alone = device.kernel_ms? <= 1.2 * device.busy_ms?;
    (runs_alone && occupancy.groups <= u64::from(capacity.multiprocessors / 2)).then(|| {
        let rest = format!(
            "ran for {took} with {} on a device of {} multiprocessors, so the others had nothing to \
             do: divide its work among more threads, for at least {} blocks of this size.",
            counted(occupancy.groups, "block"),
            capacity.multiprocessors,
            count(occupancy.resident_groups.saturating_mul(capacity.multiprocessors.into())),
        );
        kernel.finding(LowOccupancy, rest)
    })
}

fn low_occupancy(launches: &Launches, capacity: Capacity, occupancy: Occupancy) -> Option<Finding> {
    let Launches { kernel, key, took } = launches;
    let (Occupancy { share, group_threads, .. }, local_bytes) =
        (occupancy, key.local_memory_bytes?);
    // If all of its blocks fit at once, room for more would change nothing.
    (occupancy.groups > occupancy.resident_groups.saturating_mul(capacity.multiprocessors.into()))
        .then_some(())?;
    let (cause, remedy) = match occupancy.limit {
        Limit::Groups if share <= LOW_SHARE_FOR_SMALL_GROUPS => (
            format!("its blocks have only {}", counted(group_threads, "thread")),
            "use blocks of 128 or 256 threads",
        ),
        Limit::LocalMemory if share <= LOW_SHARE && local_bytes <= DEFAULT_LOCAL_BYTES => (
            format!(
                "each block of {group_threads} threads takes {} of shared memory",
                bytes(local_bytes)
            ),
            "give each block less shared memory, or more threads",
        ),
        Limit::Registers if share <= LOW_SHARE && local_bytes < TILE_BYTES => (
            format!("each thread takes {} registers", key.registers?),
            "if it waits for memory, keep fewer values alive at once, or set __launch_bounds__",
        ),
        _ => return None,
    };
    let share = percent(100.0 * share);
    let rest = format!(
        "ran for {took} with at most {share} of the device's threads, because {cause}: {remedy}."
    );
    Some(kernel.finding(LowOccupancy, rest))
}

fn spills(Launches { kernel, key, took }: &Launches) -> Option<Finding> {
    let spilled = key.private_memory_bytes.filter(|bytes| *bytes >= LEAST_SPILLED_BYTES)?;
    let rest = format!(
        "ran for {took} with {} for each thread in local memory, which is as slow as global memory: \
         index its arrays with constants, or let it have more than its {} registers.",
        bytes(spilled),
        key.registers?,
    );
    Some(kernel.finding(RegisterSpills, rest))
}
