//! Making users' names safe and short enough for a terminal.

use std::collections::BTreeMap;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// The columns that a template's own name keeps, however long its arguments are.
const SHORTEST_TEMPLATE: usize = 14;

/// `text` with escapes for the characters that would move the cursor or reorder the line.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe
}

/// The bytes in as many of `chars` as fit in `width` columns.
fn fitting(chars: impl Iterator<Item = char>, width: usize) -> usize {
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used <= width
    };
    chars.take_while(fits).map(char::len_utf8).sum()
}

pub fn head(text: &str, width: usize) -> &str {
    &text[..fitting(text.chars(), width)]
}

/// `text` in `width` columns, without its middle.
pub fn elide(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.into();
    }
    // A generic kernel's operation is in its template arguments, so its own name gives way first.
    if let Some((own, arguments)) = text.split_once('<').filter(|_| text.ends_with('>'))
        && own.width() > SHORTEST_TEMPLATE
        && width > 2 * SHORTEST_TEMPLATE
    {
        let own = elide(own, width.saturating_sub(1 + arguments.width()).max(SHORTEST_TEMPLATE));
        return match width - own.width() - 1 {
            room if arguments.width() <= room => format!("{own}<{arguments}"),
            room => format!("{own}<{}…", head(arguments, room - 1)),
        };
    }
    let room = width.saturating_sub(1);
    let tail = &text[text.len() - fitting(text.chars().rev(), room / 3)..];
    format!("{}…{tail}", head(text, room - room / 3))
}

/// Shortens `names` to `width` columns so that different names stay different.
pub fn shorten_apart(names: &[String], width: usize) -> Vec<String> {
    let mut short: Vec<_> = names.iter().map(|name| elide(name, width)).collect();
    for group in confusable(names, &short) {
        let shared = group.iter().map(|&row| common_prefix(&names[group[0]], &names[row])).min();
        for row in group {
            short[row] = showing(&names[row], shared.unwrap_or(0), width);
        }
    }
    for (number, row) in (1..).zip(confusable(names, &short).concat()) {
        let suffix = format!(" #{number}");
        short[row] = head(&short[row], width.saturating_sub(suffix.len())).to_owned() + &suffix;
    }
    short
}

/// The groups of rows that look alike in `short` although their names differ.
fn confusable(names: &[String], short: &[String]) -> Vec<Vec<usize>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    short.iter().enumerate().for_each(|(row, text)| groups.entry(text).or_default().push(row));
    let differs = |group: &Vec<usize>| group.iter().any(|&row| names[row] != names[group[0]]);
    groups.into_values().filter(differs).collect()
}

fn common_prefix(a: &str, b: &str) -> usize {
    a.chars().zip(b.chars()).take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum()
}

/// The start of `name`, and then the part around its byte `offset`.
fn showing(name: &str, offset: usize, width: usize) -> String {
    let from = offset - fitting(name[..offset].chars().rev(), width / 6);
    let start = head(&name[..from], width / 3);
    let room = width.saturating_sub(start.width() + 1);
    match &name[from..] {
        rest if rest.width() <= room => format!("{start}…{rest}"),
        rest => format!("{start}…{}…", head(rest, room.saturating_sub(1))),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn names_that_differ_in_the_middle_show_that_part() {
        let names = ["float", "double"]
            .map(|t| format!("library::detail::reduce_rows<{t}, 256, Policy<Default>>(Params)"));
        assert_eq!(
            shorten_apart(&names, 24),
            ["library:…ows<float, 256…", "library:…ows<double, 25…"]
        );
    }

    #[test]
    fn control_characters_become_escapes() {
        assert_eq!(printable("a\n\x1b[2J\u{202e}é"), "a\\n\\u{1b}[2J\\u{202e}é");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn shortened_names_fit_and_stay_apart(
            names in prop::collection::btree_set("x{20}[ab界]{0,2}y{30}[ab]{0,2}z{20}", 1..20),
            width in 12..40usize,
        ) {
            let names: Vec<_> = names.into_iter().collect();
            let short = shorten_apart(&names, width);
            prop_assert!(short.iter().all(|name| name.width() <= width));
            prop_assert_eq!(short.iter().collect::<BTreeSet<_>>().len(), names.len());
        }
    }
}
