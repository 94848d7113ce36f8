//! One side of a comparison: the few figures that are kept of each of its runs.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use kernelscope_core::profile::{ScopeKind, VariantTotals};
use kernelscope_core::{Distribution, Merge, Profile, Report};

use crate::commands::doubts_about;
use crate::profiles;

#[derive(Default)]
pub struct Side {
    pub runs: Vec<Figures>,
    /// Each one's name and driver.
    pub devices: BTreeSet<String>,
    pub warnings: BTreeSet<String>,
}

#[derive(Default)]
pub struct Figures {
    pub kernels: BTreeMap<String, Kernel>,
    pub scopes: BTreeMap<String, Sizes>,
    pub peak_bytes: Option<u64>,
    pub build_ns: Option<u64>,
}

pub struct Kernel {
    /// Without the first launch at each size, unless that is the only one.
    pub sizes: Sizes,
    pub peak_bytes: Option<u64>,
    pub failure_share: f64,
}

/// By global size. A changed source or work-group size is what a comparison is for, so they do not
/// set launches apart.
pub type Sizes = BTreeMap<Vec<u64>, Calls>;

#[derive(Clone, Copy)]
pub struct Calls {
    pub count: u64,
    pub median_ns: f64,
}

impl Calls {
    fn of(durations: &Distribution) -> Self {
        Self { count: durations.count(), median_ns: durations.median().unwrap_or(0.0) }
    }
}

impl Figures {
    fn of(profile: &Profile) -> Self {
        let mut by_name = BTreeMap::new();
        profile.devices.values().for_each(|device| by_name.merge_from(&device.kernels));
        let kernels = by_name.into_iter().map(|(name, totals)| {
            let mut sizes = BTreeMap::<_, VariantTotals>::new();
            totals.variants.0.iter().for_each(|(key, variant)| {
                sizes.entry(key.global.clone()).or_default().merge_from(variant)
            });
            let ended =
                totals.durations().count() as f64 + totals.untimed as f64 + totals.failed as f64;
            let kernel = Kernel {
                sizes: sizes
                    .into_iter()
                    .map(|(size, variant)| {
                        (
                            size,
                            Calls::of(if variant.steady.count() > 0 {
                                &variant.steady
                            } else {
                                &variant.warm_ups
                            }),
                        )
                    })
                    .collect(),
                peak_bytes: totals.memory_samples().1.max(),
                failure_share: totals.failed as f64 / ended.max(1.0),
            };
            (name, kernel)
        });
        let kernels: BTreeMap<_, _> = kernels.collect();
        // The time of API calls mirrors that of kernels and builds, and a Rust kernel is a scope too.
        let mut scopes = BTreeMap::<String, Distribution>::new();
        for visit in profile.scopes.walk().into_iter().filter(|visit| {
            visit.totals.kind > ScopeKind::ApiCall && !kernels.contains_key(visit.name)
        }) {
            scopes.entry(visit.name.into()).or_default().merge_from(&visit.totals.durations);
        }
        Self {
            kernels,
            scopes: scopes
                .into_iter()
                .map(|(name, durations)| (name, [(Vec::new(), Calls::of(&durations))].into()))
                .collect(),
            peak_bytes: profile.allocations.peak.0,
            build_ns: profile.host.building_ns.0,
        }
    }
}

impl Side {
    pub fn read(path: PathBuf) -> Result<Self> {
        let (mut side, mut jobs, mut starts) =
            (Self::default(), Vec::<Profile>::new(), HashMap::<_, usize>::new());
        for profile in profiles::each(&profiles::files_in(std::slice::from_ref(&path))?) {
            let mut profile = profile?;
            profile.traces.clear();
            // The ranks of a job are one run. Each rank's nth file is taken to be the nth job's.
            match profile.runs.first().and_then(|run| run.rank) {
                None => side.add(profile),
                Some(rank) => {
                    let job = *starts.entry(rank).and_modify(|count| *count += 1).or_default();
                    jobs.resize_with(jobs.len().max(job + 1), Profile::default);
                    jobs[job].fold_in(profile);
                }
            }
        }
        jobs.into_iter().for_each(|job| side.add(job));
        // A job whose probe has stopped loading must not pass.
        ensure!(
            side.runs.iter().any(|run| !run.kernels.is_empty()
                || !run.scopes.is_empty()
                || run.peak_bytes > Some(0)),
            "cannot compare {}: it has no kernel, scope or buffer; `kernelscope report` may say why",
            path.display()
        );
        Ok(side)
    }

    fn add(&mut self, profile: Profile) {
        self.runs.push(Figures::of(&profile));
        let run = Report::new(profile).run;
        self.devices.extend(
            run.devices
                .iter()
                .map(|device| format!("{} {}", device.name, device.driver).trim_end().to_owned()),
        );
        self.warnings.extend(doubts_about(&run));
    }
}
