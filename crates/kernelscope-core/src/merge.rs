//! Adding one set of totals to another.

use std::collections::BTreeMap;

/// Totals that can take in others, as if both had been recorded together.
pub trait Merge {
    fn merge_from(&mut self, other: &Self);

    /// Takes out an earlier moment of the same totals. What is not a sum over time stays as it is.
    fn subtract(&mut self, _earlier: &Self) {}
}

impl Merge for u64 {
    fn merge_from(&mut self, other: &Self) {
        *self = self.saturating_add(*other);
    }

    fn subtract(&mut self, earlier: &Self) {
        *self = self.saturating_sub(*earlier);
    }
}

/// A sum with an unknown term is unknown.
impl Merge for Sum {
    fn merge_from(&mut self, other: &Self) {
        self.0 = self.0.zip(other.0).and_then(|(ours, theirs)| ours.checked_add(theirs));
    }

    fn subtract(&mut self, earlier: &Self) {
        self.0 = self.0.zip(earlier.0).and_then(|(all, before)| all.checked_sub(before));
    }
}

/// A sum that starts at 0, and is `None` for good once a term was unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Sum(pub Option<u64>);

impl Default for Sum {
    fn default() -> Self {
        Self(Some(0))
    }
}

impl<K: Ord + Clone, V: Merge + Clone> Merge for BTreeMap<K, V> {
    fn merge_from(&mut self, other: &Self) {
        for (key, theirs) in other {
            match self.get_mut(key) {
                Some(ours) => ours.merge_from(theirs),
                None => _ = self.insert(key.clone(), theirs.clone()),
            }
        }
    }

    fn subtract(&mut self, earlier: &Self) {
        for (key, later) in self {
            earlier.get(key).inspect(|earlier| later.subtract(earlier));
        }
    }
}

/// Implements [`Merge`] for a struct, field by field. Leaving one out does not compile. Those after
/// `levels` describe a moment, and are not subtracted.
macro_rules! merge_fields {
    ($type:ty: $($field:ident),+ $(; levels: $($level:ident),+)?) => {
        impl crate::Merge for $type {
            fn merge_from(&mut self, other: &Self) {
                let Self { $($field,)+ $($($level),+)? } = other;
                $(crate::Merge::merge_from(&mut self.$field, $field);)+
                $($(crate::Merge::merge_from(&mut self.$level, $level);)+)?
            }

            fn subtract(&mut self, earlier: &Self) {
                $(crate::Merge::subtract(&mut self.$field, &earlier.$field);)+
            }
        }
    };
}

pub(crate) use merge_fields;
