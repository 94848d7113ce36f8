//! Short names for kernels, which keep what tells them apart and drop the rest.

mod operations;
mod syntax;

use std::collections::BTreeMap;

use foldhash::HashMap;

use syntax::Path;

/// The display name of each of a set of kernels. Different kernels get different ones.
#[derive(Clone, Debug, Default)]
pub struct DisplayNames(HashMap<String, String>);

/// A name in the making.
struct Draft<'a> {
    whole: &'a str,
    head: String,
    shown: Vec<&'a str>,
    /// What can still be added to tell it from others, the most telling kinds first.
    details: [Vec<&'a str>; 3],
    namespaces: Vec<&'a str>,
}

impl DisplayNames {
    pub fn of<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        let mut names: Vec<_> = names.into_iter().collect();
        if !names.iter().any(|name| is_cpp(name)) {
            return Self::default();
        }
        names.sort_unstable();
        names.dedup();
        let mut drafts: Vec<_> = names.into_iter().map(Draft::new).collect();
        for mut group in grouped(drafts.iter_mut(), |draft| draft.text()) {
            qualify(&mut group);
        }
        for group in grouped(drafts.iter_mut(), |draft| draft.text()) {
            add_details(group);
        }
        for group in grouped(drafts.iter_mut(), |draft| draft.text()) {
            for (number, draft) in (1..).zip(group) {
                draft.head = format!("{} #{number}", draft.text());
                draft.shown.clear();
            }
        }
        Self(drafts.iter().map(|draft| (draft.whole.into(), draft.text())).collect())
    }

    pub fn get<'a>(&'a self, name: &'a str) -> &'a str {
        self.0.get(name).map_or(name, String::as_str)
    }
}

fn is_cpp(name: &str) -> bool {
    name.ends_with([')', '>', '}']) && !name.starts_with('(') || name.starts_with("(anonymous")
}

impl<'a> Draft<'a> {
    fn new(whole: &'a str) -> Self {
        let (shown, details, namespaces) = Default::default();
        let mut draft = Self { whole, head: whole.into(), shown, details, namespaces };
        if is_cpp(whole)
            && let Some(path) = syntax::parse(whole).filter(|_| !is_prose(whole))
            && let Some(summary) = operations::summarize(&path)
        {
            (draft.head, draft.shown) = (summary.head.into(), summary.operations);
            draft.namespaces = path.iter().rev().skip(1).map(|segment| segment.word).collect();
            draft.gather(&path, true);
        }
        draft
    }

    /// Gathers types, then values, and last the numbers of lambdas and the kernel's parameters.
    fn gather(&mut self, path: &Path<'a>, is_kernel: bool) {
        for (place, segment) in path.iter().enumerate() {
            let is_last = place + 1 == path.len();
            match segment {
                _ if segment.is_lambda() => self.details[2].push(segment.word),
                _ if segment.is_value() => self.details[1].push(segment.word),
                _ if is_last && !is_kernel || !segment.arguments.is_empty() && !is_last => {
                    self.details[0].push(segment.word)
                }
                _ if !is_last => self.details[2].push(segment.word),
                _ => {}
            }
            segment.arguments.iter().for_each(|argument| self.gather(argument, false));
            for parameter in &segment.parameters {
                if segment.is_lambda() {
                    self.gather(parameter, false);
                } else {
                    self.details[2].extend(parameter.last().map(|last| last.word));
                }
            }
        }
    }

    fn text(&self) -> String {
        match self.shown[..] {
            [] => self.head.clone(),
            _ => format!("{}<{}>", self.head, self.shown.join(", ")),
        }
    }
}

/// A name that a program made up, such as `blur (large)`.
fn is_prose(name: &str) -> bool {
    name.split_once(" (").is_some_and(|(before, after)| {
        !before.contains(['<', '(']) && !after.starts_with("anonymous")
    })
}

/// The groups of two or more drafts with the same key.
fn grouped<'d, 'a: 'd, K: Ord>(
    drafts: impl IntoIterator<Item = &'d mut Draft<'a>>,
    key: impl Fn(&Draft<'a>) -> K,
) -> impl Iterator<Item = Vec<&'d mut Draft<'a>>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    drafts.into_iter().for_each(|draft| groups.entry(key(draft)).or_default().push(draft));
    groups.into_values().filter(|group| group.len() > 1)
}

/// Puts the innermost namespace that differs in front of each.
fn qualify(group: &mut [&mut Draft]) {
    let deepest = group.iter().map(|draft| draft.namespaces.len()).max().unwrap_or(0);
    let differs = |at: &usize| {
        group.iter().any(|draft| draft.namespaces.get(*at) != group[0].namespaces.get(*at))
    };
    let Some(at) = (0..deepest).find(differs) else { return };
    for draft in group {
        if let Some(namespace) = draft.namespaces.get(at) {
            draft.head = format!("{namespace}::{}", draft.head);
        }
    }
}

/// Adds to each the first detail in which the group differs, until none look alike.
fn add_details(group: Vec<&mut Draft>) {
    let mut waiting = vec![(group, 0, 0)];
    while let Some((mut group, kind, from)) = waiting.pop() {
        let longest = group.iter().map(|draft| draft.details[kind].len()).max().unwrap_or(0);
        let first = &group[0].details[kind];
        let differs =
            |at: &usize| group.iter().any(|draft| draft.details[kind].get(*at) != first.get(*at));
        match (from..longest).find(differs) {
            Some(at) => {
                group.iter_mut().for_each(|draft| draft.shown.extend(draft.details[kind].get(at)));
                let parts = grouped(group, |draft| draft.details[kind].get(at).copied());
                waiting.extend(parts.map(|part| (part, kind, at + 1)));
            }
            None if kind + 1 < group[0].details.len() => waiting.push((group, kind + 1, 0)),
            None => {}
        }
    }
}
