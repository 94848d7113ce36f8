//! HTML, CSV and Markdown, each read by something other than kernelscope.

mod support;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use pulldown_cmark::{Event, Options, Parser, Tag};
use support::{Driver, Setting, python, source, succeed};

const ODD: [&str; 7] = [
    "</script><img src=x onerror=alert(1)>",
    "<b>bold</b> \"quoted\" \\ back",
    "=HYPERLINK(\"x\"),1",
    "a|b \\| *c* _d_ `e` $f$ ~~g~~",
    "[link](http://example.com) www.example.com @someone #12",
    "@SUM(A1)",
    "<!--<script>",
];

fn with_odd_names() -> Setting {
    let setting = Setting::new(Driver::Null);
    let mut run = setting.many(&["-o", "odd.kscope"], &["named", "3"]);
    succeed(run.args(ODD).arg(OsStr::from_bytes(b"line\nbreak\x1b\xff")));
    setting
}

fn browse(setting: &Setting, profile: &str, scenario: &[&str]) {
    succeed(&mut setting.kernelscope(&["report", profile, "-o", "report.html"]));
    succeed(
        setting
            .command(python(), &[])
            .arg(source("read_page.py"))
            .arg("report.html")
            .args(scenario),
    );
}

#[test]
fn the_page_works_offline_by_keyboard_in_both_themes_and_when_narrow() {
    let setting = Setting::new(Driver::Pocl);
    succeed(&mut setting.kernelscope(&["demo"]));
    browse(&setting, "demo.kscope", &["demo"]);
}

#[test]
fn the_page_shows_names_as_text() {
    let setting = with_odd_names();
    succeed(
        setting
            .kernelscope(&["run", "-o", "scopes.kscope"])
            .arg(support::scoped())
            .arg("named")
            .args(ODD),
    );
    browse(&setting, ".", &[&["odd"][..], &ODD].concat());
}

#[test]
fn the_page_finds_one_of_ten_thousand_kernels() {
    let setting = Setting::new(Driver::Null);
    succeed(&mut setting.many(&["-o", "large.kscope"], &["kernels", "10000", "2"]));
    browse(&setting, "large.kscope", &["large"]);
}

#[test]
fn csv_has_the_jsons_figures_and_no_formula() {
    let setting = with_odd_names();
    let json = setting.report(&["odd.kscope"]);
    for (table, column) in [
        ("kernels", "timing.p99_duration_ms"),
        ("memory", "peak_memory_usage"),
        ("scopes", "count"),
        ("operations", "count"),
    ] {
        let text = succeed(&mut setting.kernelscope(&[
            "report",
            "odd.kscope",
            "--format",
            "csv",
            "--table",
            table,
        ]));
        let rows: Vec<std::collections::HashMap<String, String>> =
            csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect();
        assert_eq!((rows.len(), text.lines().count() - 1), (json.rows(table).len(), rows.len()));
        for (row, expected) in rows.iter().zip(json.rows(table)) {
            assert_eq!(
                row[column],
                column.split('.').fold(expected, |value, name| &value[name]).to_string()
            );
            assert!(row.values().all(|cell| !cell.starts_with(['=', '+', '@', '\t', '\r'])));
        }
        assert!(
            table != "kernels"
                || rows.iter().any(|row| row["kernel_name"] == format!("'{}", ODD[2]))
        );
    }
}

#[test]
fn markdown_shows_names_as_text_with_no_link_or_mention() {
    let text = succeed(&mut with_odd_names().kernelscope(&[
        "report",
        "odd.kscope",
        "--format",
        "markdown",
    ]));
    let (mut cells, mut piece) = (vec![String::new()], String::new());
    for event in Parser::new_ext(
        &text,
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_MATH,
    ) {
        match event {
            Event::Text(words) => {
                *cells.last_mut().unwrap() += &words;
                piece += &words;
                assert!(
                    ["@s", "#1", "://", "www.e"].iter().all(|link| !piece.contains(link)),
                    "{piece}"
                );
                continue;
            }
            Event::Start(Tag::TableCell | Tag::Paragraph | Tag::Heading { .. }) => {
                cells.push(String::new())
            }
            Event::InlineHtml(html) => assert_eq!(&*html, "<!-- -->"),
            Event::Start(
                Tag::Table(_)
                | Tag::TableHead
                | Tag::TableRow
                | Tag::List(_)
                | Tag::Item
                | Tag::BlockQuote(_),
            )
            | Event::End(_) => {}
            markup => panic!("{markup:?} in\n{text}"),
        }
        piece.clear();
    }
    ODD.iter().for_each(|name| assert!(cells.contains(&name.to_string()), "{name} in\n{text}"));
}
