//! The budget file.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use bytesize::ByteSize;
use serde::Deserialize;
use wildmatch::WildMatch;

use crate::commands::choices;

const MAX_BYTES: u64 = 16 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Budgets {
    #[serde(default)]
    pub kernel: Vec<Kernel>,
    #[serde(default)]
    pub scope: Vec<Scope>,
    #[serde(default)]
    pub cache: Vec<Cache>,
    pub run: Option<Run>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Kernel {
    pub name: Option<String>,
    pub pattern: Option<String>,
    pub p95_ms: Option<Amount>,
    pub p99_ms: Option<Amount>,
    pub variation_percent: Option<Amount>,
    pub peak_memory: Option<ByteSize>,
    pub success_rate: Option<Rate>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scope {
    pub name: Option<String>,
    pub pattern: Option<String>,
    pub p95_ms: Option<Amount>,
    pub p99_ms: Option<Amount>,
    pub variation_percent: Option<Amount>,
    pub peak_memory: Option<ByteSize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cache {
    pub name: Option<String>,
    pub pattern: Option<String>,
    pub hit_rate: Rate,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Run {
    pub peak_memory: ByteSize,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
pub struct Amount(pub f64);

impl TryFrom<f64> for Amount {
    type Error = &'static str;

    fn try_from(number: f64) -> Result<Self, Self::Error> {
        (0.0..f64::INFINITY)
            .contains(&number)
            .then_some(Self(number))
            .ok_or("expected a number that is not negative")
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
pub struct Rate(pub f64);

impl TryFrom<f64> for Rate {
    type Error = &'static str;

    fn try_from(number: f64) -> Result<Self, Self::Error> {
        (0.0..=1.0)
            .contains(&number)
            .then_some(Self(number))
            .ok_or("expected a rate from 0 to 1, such as 0.99")
    }
}

impl Budgets {
    pub fn read(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= MAX_BYTES, "it is over the limit of 16 MiB");
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        toml::from_str(&text).map_err(|error| match error.message() {
            "invalid type: map, expected a sequence" => {
                anyhow!("{error}write its heading with two brackets, such as [[kernel]]")
            }
            _ => error.into(),
        })
    }
}

/// The rows that a budget's `name` or `pattern` chooses, by any of their names. None is an error.
pub fn chosen<'a, T, const N: usize>(
    table: &str,
    name: &Option<String>,
    pattern: &Option<String>,
    rows: &'a [T],
    names_of: impl Fn(&T) -> [&str; N],
) -> Result<Vec<&'a T>> {
    let (asked, found): (_, Vec<_>) = match (name, pattern) {
        (Some(name), None) => {
            (name, rows.iter().filter(|row| names_of(row).contains(&name.as_str())).collect())
        }
        (None, Some(pattern)) => {
            let matcher = WildMatch::new(pattern);
            (
                pattern,
                rows.iter()
                    .filter(|row| names_of(row).iter().any(|name| matcher.matches(name)))
                    .collect(),
            )
        }
        _ => bail!("each [[{table}]] needs either a name or a pattern, such as pattern = \"*\""),
    };
    if found.is_empty() {
        let known = match rows {
            [] => "none".into(),
            _ => choices(rows.iter().map(|row| format!("{:?}", names_of(row)[0]))),
        };
        let hint = if table == "cache" && rows.is_empty() {
            "; record with `run --cache`"
        } else if name.is_some() && !rows.is_empty() {
            "; a name must be whole, and only a pattern may have * or ?"
        } else {
            ""
        };
        bail!("no {table} matches {asked:?}{hint}. The profile has: {known}");
    }
    Ok(found)
}
