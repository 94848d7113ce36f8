//! The builds of one process, and the cache that they amount to.

use std::collections::BTreeMap;

use foldhash::HashSet;
use kernelscope_wire::BuildStep;

use super::entry_if_room;
use crate::Merge;
use crate::profile::{ObservedCache, Operation, OperationTotals, Profile, ProgramTotals};

#[derive(Default)]
pub struct Builds {
    programs: BTreeMap<u64, ProgramTotals>,
    compiled: HashSet<u64>,
    released: HashSet<u64>,
    /// By name and API.
    caches: BTreeMap<(String, String), ObservedCache>,
    compilations: OperationTotals,
}

impl Builds {
    /// `program` is `None` if it is unknown, or there are too many to tell apart.
    pub fn record(
        &mut self,
        cache: (String, String),
        program: Option<u64>,
        step: BuildStep,
        succeeded: bool,
        ns: u64,
    ) -> Option<()> {
        if matches!(step, BuildStep::Store | BuildStep::Prepare) {
            return Some(());
        }
        let cache = entry_if_room(&mut self.caches, cache)?;
        let mut totals = ProgramTotals { failures: (!succeeded).into(), ..Default::default() };
        match step {
            BuildStep::Compile => {
                totals.compiles = 1;
                if succeeded && program.is_some_and(|program| !self.compiled.insert(program)) {
                    (totals.repeats, totals.repeat_ns) = (1, ns);
                }
                cache.misses += 1;
                cache.evictions += u64::from(program.is_some_and(|p| self.released.remove(&p)));
            }
            BuildStep::Load => {
                totals.loads = succeeded.into();
                cache.hits += totals.loads;
            }
            BuildStep::Link | BuildStep::Fetch | BuildStep::Store | BuildStep::Prepare => {}
        }
        if matches!(step, BuildStep::Compile | BuildStep::Link) {
            cache.compile_ns.merge_from(&ns);
        }
        if step == BuildStep::Fetch {
            totals.fetch_ns = ns;
        } else {
            totals.build_ns = ns;
            self.compilations.record(ns, None);
        }
        if let Some(program) = program {
            self.programs.entry(program).or_default().merge_from(&totals);
        }
        Some(())
    }

    pub fn forget(&mut self) {
        (self.programs, self.caches, self.compilations) = Default::default();
    }

    pub fn release(&mut self, program: u64) {
        if self.programs.contains_key(&program) {
            self.released.insert(program);
        }
    }

    pub fn add_to(&self, profile: &mut Profile) {
        profile.programs.merge_from(&self.programs);
        if self.compilations.durations.count() > 0 {
            profile.observed_caches.merge_from(&self.caches);
            let operations = &mut profile.host.operations;
            operations
                .entry(Operation::KernelCompilation)
                .or_default()
                .merge_from(&self.compilations);
        }
    }
}
