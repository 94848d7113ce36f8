//! Activity records, from their bytes.

use kernelscope_wire::{BuildStep, Transfer};

use crate::layout::*;

#[derive(Clone, Copy, Debug)]
pub enum Record {
    Kernel(Kernel),
    /// One launch of a graph, as a whole.
    Graph(Graph),
    /// A call was held up because the device had as many commands as it can queue.
    QueueFull {
        start_ns: u64,
        end_ns: u64,
    },
    Transfer {
        kind: Transfer,
        command: Command,
        correlation: u32,
    },
    Pool {
        device: u32,
        in_use_bytes: u64,
        held_bytes: u64,
    },
    /// A hit or a miss of the driver's own cache.
    Jit {
        step: BuildStep,
        start_ns: u64,
        end_ns: u64,
    },
    /// It adds nothing, or another user of CUPTI has asked for its kind.
    Other,
}

impl Record {
    /// The kinds to ask CUPTI for. Only the first is essential.
    pub const KINDS: [u32; 8] = [
        CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
        CUPTI_ACTIVITY_KIND_MEMCPY,
        CUPTI_ACTIVITY_KIND_MEMCPY2,
        CUPTI_ACTIVITY_KIND_MEMSET,
        CUPTI_ACTIVITY_KIND_MEMORY2,
        CUPTI_ACTIVITY_KIND_MEMORY_POOL,
        CUPTI_ACTIVITY_KIND_JIT,
        CUPTI_ACTIVITY_KIND_OVERHEAD,
    ];

    /// The record that `bytes` begin with, or `None` if it is cut short.
    #[inline(always)]
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let transfer = |kind, correlation| {
            Some(Self::Transfer { kind, command: Command::read(bytes)?, correlation })
        };
        // An imported pool's size is another process's business.
        let pool = |pool_type, device, in_use_bytes, held_bytes| match pool_type {
            CUPTI_ACTIVITY_MEMORY_POOL_TYPE_LOCAL => {
                Self::Pool { device, in_use_bytes, held_bytes }
            }
            _ => Self::Other,
        };
        Some(match Activity::read(bytes)?.kind {
            CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL => Self::Kernel(Kernel::read(bytes)?),
            CUPTI_ACTIVITY_KIND_GRAPH_TRACE => Self::Graph(Graph::read(bytes)?),
            CUPTI_ACTIVITY_KIND_OVERHEAD => match Overhead::read(bytes)? {
                Overhead {
                    cause: CUPTI_ACTIVITY_OVERHEAD_COMMAND_BUFFER_FULL,
                    start_ns,
                    end_ns,
                } => Self::QueueFull { start_ns, end_ns },
                _ => Self::Other,
            },
            CUPTI_ACTIVITY_KIND_MEMCPY => {
                transfer(direction(Direction::read(bytes)?), Correlation::read(bytes)?.id)?
            }
            CUPTI_ACTIVITY_KIND_MEMCPY2 => {
                transfer(Transfer::DeviceToDevice, PeerCorrelation::read(bytes)?.id)?
            }
            CUPTI_ACTIVITY_KIND_MEMSET => transfer(Transfer::Fill, Correlation::read(bytes)?.id)?,
            CUPTI_ACTIVITY_KIND_MEMORY2 => {
                let Memory { pool_type, device, in_use_bytes, held_bytes } = Memory::read(bytes)?;
                pool(pool_type, device, in_use_bytes, held_bytes)
            }
            CUPTI_ACTIVITY_KIND_MEMORY_POOL => {
                let Pool { pool_type, device, in_use_bytes, held_bytes } = Pool::read(bytes)?;
                pool(pool_type, device, in_use_bytes, held_bytes)
            }
            CUPTI_ACTIVITY_KIND_JIT => {
                let Jit { operation, start_ns, end_ns } = Jit::read(bytes)?;
                let step = match operation {
                    CUPTI_ACTIVITY_JIT_OPERATION_CACHE_LOAD => BuildStep::Load,
                    CUPTI_ACTIVITY_JIT_OPERATION_COMPILE => BuildStep::Compile,
                    _ => return Some(Self::Other),
                };
                Self::Jit { step, start_ns, end_ns }
            }
            _ => Self::Other,
        })
    }
}

fn direction(direction: Direction) -> Transfer {
    match direction.kind {
        CUPTI_ACTIVITY_MEMCPY_KIND_HTOD | CUPTI_ACTIVITY_MEMCPY_KIND_HTOA => Transfer::HostToDevice,
        CUPTI_ACTIVITY_MEMCPY_KIND_DTOH | CUPTI_ACTIVITY_MEMCPY_KIND_ATOH => Transfer::DeviceToHost,
        CUPTI_ACTIVITY_MEMCPY_KIND_HTOH => Transfer::HostToHost,
        _ => Transfer::DeviceToDevice,
    }
}
