//! Everything that a probe can say.
//!
//! Ids belong to one process, count up from 0 and are defined before their first use. `at`,
//! `start` and `end` are ticks of the host's clock; fields that end in `_ns` are read from the
//! device's clock, and are 0 where the driver gave none.

use crate::codec::{events, word_enum};

/// Set in a memory key that is an address, so that it may also point inside an allocation.
/// Other keys are opaque handles.
pub const ADDRESS_BIT: u64 = 1 << 63;

/// The name under which kernels beyond a limit are counted together.
pub const OVER_LIMIT_NAME: &str = "(names over the limit)";

/// The name of the cache that a program's own builds amount to.
pub const OBSERVED: &str = "observed";

word_enum! {
    /// What the host is doing during an API call.
    Role { Other, Wait, Build, Allocate, Free }
}

word_enum! {
    /// A timed device command other than a kernel.
    Transfer { HostToDevice, DeviceToHost, DeviceToDevice, HostToHost, Fill, Map, Unmap, Migrate }
}

word_enum! {
    /// What kernels may do to a buffer.
    Access { ReadWrite, ReadOnly, WriteOnly }
}

word_enum! {
    /// Where a new buffer's contents come from.
    Origin {
        Empty,
        Copied,
        /// Kernels can reach it through pointers that are not their arguments.
        Addressable,
        /// The host, or another API, can use it unseen.
        Shared,
        /// It is in the host's memory, and takes none of a device's.
        Host,
    }
}

word_enum! {
    /// What a command does to a buffer. `Read` and `Write` stay on the device.
    Touch { Upload, Download, Read, Write, Expose }
}

word_enum! {
    BuildStep {
        /// From source or an intermediate language.
        Compile,
        /// From a binary that the program supplied.
        Load,
        Link,
        /// Reading the binaries back, which makes some drivers finish compiling.
        Fetch,
        /// Putting a program into the cache, whose own figures count it.
        Store,
        /// A framework's work around its compiles, such as tracing a model.
        Prepare,
    }
}

word_enum! {
    /// How running code is sampled, or why it is not. The library's totals store these numbers.
    Sampling { PerfEvents, Timers, SwitchedOff, Refused, Unsupported }
}

/// Where a command came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Issue {
    pub call: u32,
    pub queue: u32,
    /// The start of that call, or 0 if it is unknown.
    pub at: u64,
    pub queued_ns: u64,
}

impl crate::codec::Field<'_> for Issue {
    #[inline(always)]
    fn words(&self) -> usize {
        3
    }

    #[inline(always)]
    fn encode(&self, put: &mut impl FnMut(u64)) {
        [u64::from(self.call) | u64::from(self.queue) << 32, self.at, self.queued_ns]
            .into_iter()
            .for_each(put);
    }

    #[inline(always)]
    fn decode(words: &mut &[u64]) -> Option<Self> {
        let &[ids, at, queued_ns] = words.split_off(..3)? else { return None };
        Some(Self { call: ids as u32, queue: (ids >> 32) as u32, at, queued_ns })
    }
}

events! {
    /// The first event of a process.
    Process { name: &'a str },
    /// Something that the user must know to read the figures rightly.
    Notice { text: &'a str },
    /// Some of the process's work is not recorded. A notice says why.
    CutShort {},
    /// A place in the call tree: an API call, or a scope that has calls under it.
    CallName[id: u32] { parent: Option<u32>, role: Role, name: &'a str },
    /// `identity` tells the devices of one host apart.
    Device[id: u32] {
        identity: &'a str,
        name: &'a str,
        platform: &'a str,
        driver: &'a str,
        memory_bytes: Option<u64>,
        largest_allocation_bytes: Option<u64>,
        is_cpu: bool,
    },
    /// A GPU's multiprocessors, and what each can hold at once. The profile's `Capacity` has the
    /// meaning of each field.
    Capacity[device: u32] {
        multiprocessors: u32,
        threads: u32,
        groups: u32,
        registers: u32,
        partitions: u32,
        local_bytes: u32,
        reserved_local_bytes: u32,
        local_step_bytes: u32,
    },
    /// One kernel of one program, on one device, at one launch size. Empty sizes are unknown;
    /// an empty `local` beside a `global` was left to the driver.
    Site[id: u32] {
        device: u32,
        program: Option<u64>,
        name: &'a str,
        global: &'a [u64],
        local: &'a [u64],
        local_memory_bytes: Option<u64>,
        private_memory_bytes: Option<u64>,
    },

    /// What a site's kernel turned out to use, once it had run.
    Resources[site: u32] { registers: u32, local_memory_bytes: u64 },
    /// What each of a site's threads has outside its registers.
    PrivateMemory[site: u32] { bytes: u64 },
    /// A site's kernel belongs to this library, and not to the user.
    Library[site: u32] { name: &'a str },
    /// A site's launches were given different values, so their work may differ.
    ValuesDiffer[site: u32] {},
    /// A call that may last began. It accounts for the time if the process dies inside it.
    Enter[name: u32] { at: u64 },
    Call[name: u32] { start: u64, end: u64 },
    /// A part of a call in which it waited for a device, though its role does not say so.
    Waited { start: u64, end: u64 },
    /// A call too cheap to be worth two clock readings.
    Counted[name: u32] {},

    /// `memory` holds the arguments that may be memory keys, if they could be seen.
    Launch[site: u32] { at: u64, memory: Option<&'a [u64]> },
    /// Its arguments cannot be seen. `process_bytes` is what its process held on its device.
    BlindLaunch[site: u32] { at: u64, process_bytes: u64 },
    Refused[site: u32] { at: u64 },
    Completed[site: u32] { issue: Issue, start_ns: u64, end_ns: u64 },
    /// This and the other `at`s of a command are the start of the call that issued it.
    Failed[site: u32] { at: u64 },

    TransferIssued { at: u64 },
    Transferred[device: u32] { issue: Issue, kind: Transfer, bytes: Option<u64>, start_ns: u64, end_ns: u64 },
    TransferFailed { at: u64 },

    Allocate[call: u32] { key: u64, bytes: u64, access: Access, origin: Origin, at: u64 },
    /// For its size, or for lack of memory.
    AllocationFailed {},
    /// A sub-buffer, or an image over a buffer. It keeps its parent alive.
    View { key: u64, parent: u64, offset: u64, bytes: u64 },
    Free { key: u64, at: u64 },
    /// Without `bytes` it may be any part. `host` is the address of an upload's or download's other end.
    Touched { key: u64, how: Touch, offset: u64, bytes: Option<u64>, host: u64 },

    /// A thread was running a kernel's [`Code`](crate::Code). It comes before that kernel's end.
    Sample { at: u64, cpu_ms: u32, code: u32 },
    Sampling { method: Sampling },

    /// `program` is a hash of the program's text and options, if they were seen. `cache` is
    /// [`OBSERVED`], or the framework that keeps one of its own.
    Build { cache: &'a str, api: &'a str, program: Option<u64>, step: BuildStep, succeeded: bool, start: u64, end: u64 },
    ProgramReleased { program: u64 },
    /// What an allocator says of itself, now or at its peak.
    Allocator { name: &'a str, requested_bytes: Option<u64>, in_use_bytes: u64, held_bytes: u64, failures: Option<u64> },
    /// Records that were lost before they reached the probe.
    Dropped { count: u64 },
    /// It is sent only for a timeline. `name` is that of a [`Event::CallName`].
    Scope[name: u32] { start: u64, end: u64 },
}
