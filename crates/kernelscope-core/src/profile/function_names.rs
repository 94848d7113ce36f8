//! Giving Rust functions their shortest names that tell them apart.
//!
//! The library records each with its module, since only the whole run shows which names clash.

use std::collections::{BTreeMap, BTreeSet};

use kernelscope_wire::totals::MODULE_MARK;

use super::{Profile, ScopeTotals, ScopeTree};
use crate::Merge;

/// The final name of each recorded name that has a module.
#[derive(Default)]
pub struct FunctionNames(BTreeMap<String, String>);

impl FunctionNames {
    pub fn of<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        let mut modules = BTreeMap::<_, BTreeSet<_>>::new();
        for (function, module) in names.into_iter().filter_map(|name| name.split_once(MODULE_MARK))
        {
            modules.entry(function).or_default().insert(module);
        }
        let mut named = BTreeMap::new();
        for (function, modules) in modules {
            let with = |module: &str, depth| {
                let mut parts: Vec<_> =
                    [function].into_iter().chain(module.rsplit("::").take(depth)).collect();
                parts.reverse();
                parts.join("::")
            };
            let tells_apart = |depth: &usize| {
                modules.iter().map(|module| with(module, *depth)).collect::<BTreeSet<_>>().len()
                    == modules.len()
            };
            let depth = (0..64).find(tells_apart).unwrap_or(usize::MAX);
            named.extend(
                modules.iter().map(|module| {
                    (format!("{function}{MODULE_MARK}{module}"), with(module, depth))
                }),
            );
        }
        Self(named)
    }

    pub fn get(&self, name: &str) -> String {
        self.0.get(name).map_or(name, String::as_str).into()
    }
}

impl Profile {
    /// For a profile that has all of its run's records.
    pub fn name_functions(&mut self) {
        let visits = self.scopes.walk();
        let kernels = self.devices.values().flat_map(|device| device.kernels.keys());
        let names = FunctionNames::of(
            visits.iter().map(|visit| visit.name).chain(kernels.map(String::as_str)),
        );
        if names.0.is_empty() {
            return;
        }
        let (mut scopes, mut ids) = (ScopeTree::default(), Vec::new());
        for visit in visits {
            let (id, totals) = scopes
                .node(visit.parent.map_or(ScopeTree::ROOT, |at| ids[at]), &names.get(visit.name));
            let callers = visit.totals.callers.iter().map(|caller| names.get(caller)).collect();
            totals.merge_from(&ScopeTotals { callers, ..visit.totals.clone() });
            ids.push(id);
        }
        self.scopes = scopes;
        for device in self.devices.values_mut() {
            for (name, totals) in std::mem::take(&mut device.kernels) {
                device
                    .kernels
                    .entry(names.get(&name))
                    .and_modify(|all| all.merge_from(&totals))
                    .or_insert(totals);
            }
        }
        let scopes =
            self.allocations.fullest.buffers.iter_mut().flat_map(|buffer| &mut buffer.scope);
        scopes.for_each(|scope| *scope = names.get(scope));
    }
}
