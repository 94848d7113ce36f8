//! Telling the code of a CPU driver's kernels from all other code in a process.

use std::ops::Range;
use std::path::Path;

use kernelscope_wire::Code;

use crate::{Reader, Sample};

/// A piece of executable memory.
pub struct Mapping {
    pub range: Range<u64>,
    pub path: String,
}

pub fn executable_mappings(pid: u32) -> Vec<Mapping> {
    let maps = std::fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    let parse = |line: &str| {
        let [range, permissions, _, _, _, path] = *line.splitn(6, ' ').collect::<Vec<_>>() else {
            return None;
        };
        let (start, end) = range.split_once('-').filter(|_| permissions.contains('x'))?;
        let [start, end] = [start, end].map(|address| u64::from_str_radix(address, 16).ok());
        Some(Mapping {
            range: start?..end?,
            path: path.trim().trim_end_matches(" (deleted)").into(),
        })
    };
    String::from_utf8_lossy(&maps).lines().filter_map(parse).collect()
}

pub struct KernelCode {
    pid: u32,
    /// Each with whether it holds kernels.
    ranges: Vec<(Range<u64>, bool)>,
}

impl KernelCode {
    pub fn of(pid: u32) -> Self {
        Self { pid, ranges: Vec::new() }
    }

    fn is_kernel(&self, address: u64) -> Option<bool> {
        self.ranges.iter().find(|(range, _)| range.contains(&address)).map(|found| found.1)
    }

    fn refresh(&mut self) {
        let mappings = executable_mappings(self.pid);
        // Anonymous code is otherwise some language's own.
        let has_intels = mappings.iter().any(|mapping| mapping.path.contains("libintelocl"));
        self.ranges = mappings
            .into_iter()
            .map(|Mapping { range, path }| (range, holds_kernels(&path, has_intels)))
            .collect();
    }

    pub fn judge(
        &mut self,
        samples: impl Iterator<Item = Sample>,
        mut take: impl FnMut(Sample, Code),
    ) {
        let (mut reader, mut is_fresh) = (Reader::of(self.pid), false);
        for sample in samples {
            if self.is_kernel(sample.address).is_none() && !std::mem::replace(&mut is_fresh, true) {
                self.refresh();
            }
            if self.is_kernel(sample.address) == Some(true) {
                reader.code_at(sample.address).inspect(|code| take(sample, *code));
            }
        }
    }
}

/// Intel's kernels are anonymous and call its maths library. PoCL's are `NAME/SIZES/NAME.so`.
fn holds_kernels(path: &str, has_intels: bool) -> bool {
    let file = Path::new(path);
    let is_pocls = file.extension().is_some_and(|ending| ending == "so")
        && file.ancestors().nth(2).and_then(Path::file_name) == file.file_stem();
    (has_intels && path.is_empty()) || path.contains("ocl_svml") || is_pocls
}
