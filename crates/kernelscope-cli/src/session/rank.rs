//! The place that a cluster's launcher gave this process.

/// The variables of each: the rank, the number of ranks, and the rank within its host. One launcher
/// may stand on another, as `srun --mpi=pmi2` does, and then the outer one knows the hosts.
const LAUNCHERS: [[&str; 3]; 5] = [
    ["RANK", "WORLD_SIZE", "LOCAL_RANK"],
    ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"],
    ["PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"],
    ["PALS_RANKID", UNTOLD, "PALS_LOCAL_RANKID"],
    ["SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"],
];

/// For a launcher that does not say how many ranks there are.
const UNTOLD: &str = "";

fn number(name: &str) -> Option<u32> {
    std::env::var(name).ok()?.parse().ok()
}

fn launchers() -> impl Iterator<Item = [&'static str; 3]> {
    LAUNCHERS.into_iter().filter(|[rank, size, _]| {
        number(rank).is_some() && (*size == UNTOLD || number(size) > Some(1))
    })
}

/// `None` if only one process is known to have been started.
pub fn global() -> Option<u32> {
    number(launchers().next()?[0])
}

pub fn on_this_host() -> Option<u32> {
    launchers().find_map(|[.., local]| number(local))
}
