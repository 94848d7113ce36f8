//! What a program asks of its own report.

use std::path::Path;
use std::time::Duration;
use std::{fmt, io};

use foldhash::HashMap;

use super::*;
use crate::profile::Operation;
use crate::text::{Layout, summary};

impl Report {
    /// By name and device index.
    #[doc(hidden)]
    pub fn memory_by_kernel(&self) -> HashMap<(&str, usize), &MemoryUsageAnalysis> {
        self.memory.iter().map(|row| ((row.kernel_name.as_str(), row.device_index), row)).collect()
    }

    pub(crate) fn findings_by_subject(&self) -> HashMap<&str, Vec<&Finding>> {
        findings::by_subject(&self.findings)
    }

    #[doc(hidden)]
    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    /// The display name of a kernel. Any other name is its own.
    #[doc(hidden)]
    pub fn display_name<'a>(&'a self, name: &'a str) -> &'a str {
        self.names.get(name)
    }

    /// The scope, NVTX range or API call of this name.
    pub fn scope(&self, name: &str) -> Option<&ProfilerStats> {
        self.scopes.iter().find(|row| row.name == name)
    }

    /// The kernel of this name or display name, on the device where it took the most time.
    pub fn kernel(&self, name: &str) -> Option<&ExecutionStatistics> {
        self.kernels.iter().find(|row| row.kernel_name == name || row.display_name == name)
    }

    /// The memory of the kernel of this name, on the device where it used the most.
    pub fn kernel_memory(&self, name: &str) -> Option<&MemoryUsageAnalysis> {
        let name = &self.kernel(name)?.kernel_name;
        self.memory.iter().find(|row| row.kernel_name == *name)
    }

    /// The figures of one kind of work, if any occurred.
    pub fn operation(&self, kind: Operation) -> Option<&OperationStatistics> {
        self.operations.iter().find(|row| row.operation == kind)
    }

    /// The `count` scopes with the most self time, the largest first.
    pub fn hot_spots(&self, count: usize) -> Vec<&ProfilerStats> {
        let mut rows: Vec<_> = self.scopes.iter().filter(|row| row.self_ms.is_some()).collect();
        sort_descending(&mut rows, |row| row.self_ms);
        rows.truncate(count);
        rows
    }

    /// The scopes whose p95 is above `limit`, the slowest first.
    pub fn over_p95(&self, limit: Duration) -> Vec<&ProfilerStats> {
        let limit_ms = Some(fractional_ms(limit.as_nanos() as f64));
        let mut rows: Vec<_> = self.scopes.iter().filter(|row| row.p95_ms > limit_ms).collect();
        sort_descending(&mut rows, |row| row.p95_ms);
        rows
    }

    /// The calls that ended after `earlier` was made. A minimum, maximum or peak is `None` unless
    /// it can be told from the two reports. After a reset in between, this is the whole report.
    pub fn since(&self, earlier: &Self) -> Self {
        Self::new(self.profile.since(&earlier.profile))
    }

    /// Writes the profile behind this report, for `kernelscope report` to read. A file that is
    /// already there is replaced whole, or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> io::Result<()> {
        let path = path.as_ref();
        self.profile.save(path).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
        })
    }
}

/// The summary that `kernelscope run` prints.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&summary(self, Layout::default()))
    }
}
