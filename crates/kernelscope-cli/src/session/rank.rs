//! The place that a cluster's launcher gave this process.

/// The variables of each: the rank, the number of ranks, and the rank within its host.
const LAUNCHERS: [[&str; 3]; 4] = [
    ["RANK", "WORLD_SIZE", "LOCAL_RANK"],
    ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"],
    ["PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"],
    ["SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"],
];

fn number(name: &str) -> Option<u32> {
    std::env::var(name).ok()?.parse().ok()
}

fn launcher() -> Option<[&'static str; 3]> {
    LAUNCHERS.into_iter().find(|[rank, size, _]| number(rank).is_some() && number(size) > Some(1))
}

/// `None` unless more than one process was started.
pub fn global() -> Option<u32> {
    number(launcher()?[0])
}

pub fn on_this_host() -> Option<u32> {
    number(launcher()?[2])
}
