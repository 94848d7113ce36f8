//! A key changes with all that could change the binary, or says that it cannot know.

use std::fs;
use std::path::Path;
use std::process::Command;

use kernelscope_cache::{Cache, CacheKey, Compiled, Lookup, Settings};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn memory_only() -> Cache {
    Cache::new(Settings {
        directory: None,
        memory_limit: 1 << 20,
        disk_limit: 0,
        publishes: false,
        warn: |w| panic!("{w}"),
    })
}

fn key_in(folder: &Path, source: impl AsRef<[u8]>) -> CacheKey {
    CacheKey::builder("c", source).option(&format!("-I{}", folder.display())).build()
}

/// What the cache gives when compiling would give `fresh`.
fn get(cache: &Cache, key: &CacheKey, fresh: impl FnOnce() -> Vec<u8>) -> Vec<u8> {
    let load = |entry: &Compiled| Some(entry.binary().to_vec());
    cache
        .get_or_compile(key, load, || Ok::<_, ()>(fresh()), |binary| Some(Compiled::new(&**binary)))
        .unwrap()
}

#[test]
fn what_cannot_be_followed_is_uncacheable() {
    let sources = [
        "#include HEADER",
        "#include <absent.h>",
        "#include_next <a.h>",
        "#if __has_include(HEADER)",
        "char *built = __DATE__;",
        "??=include \"a.h\"",
        "#include \"/dev/zero\"",
        "#include \"a\\b.h\"",
    ];
    for source in sources {
        assert!(CacheKey::builder("c", source).build().why_uncacheable().is_some(), "{source}");
    }
    let options = [
        "-include a.h",
        "--pre-include=a.h",
        "@more",
        "-Xclang -load",
        "-s /src",
        "-DWHEN=__TIME__",
        "-I\"open",
    ];
    for line in options {
        assert!(
            CacheKey::builder("c", "").options(line).build().why_uncacheable().is_some(),
            "{line}"
        );
    }
    assert!(CacheKey::builder("../up", "").build().why_uncacheable().is_some());
}

#[test]
fn ordinary_sources_and_options_are_cacheable() {
    let source = "// #include <gone.h>\nint x = 7 % 2; /* use #include here */\n#define S(include) #include\n#if defined(__has_include)";
    let options =
        "-cl-std=CL3.0 -D PATH=a/b -DX=\"a b\" -I \"some folder\" -w --use_fast_math -Werror";
    assert_eq!(CacheKey::builder("c", source).options(options).build().why_uncacheable(), None);
}

#[test]
fn a_prepared_key_notices_an_edit_a_new_file_that_shadows_and_a_cycle() {
    let (cache, folder) = (memory_only(), tempfile::tempdir().unwrap());
    let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
    fs::create_dir(folder.path().join("sub")).unwrap();
    write("sub/a.h", "#include \"b.h\"");
    write("b.h", "#include \"sub/a.h\"\n1");
    let key = key_in(folder.path(), "#include \"sub/a.h\"");
    assert_eq!([get(&cache, &key, || vec![1]), get(&cache, &key, || vec![0])], [[1]; 2]);
    write("b.h", "#include \"sub/a.h\"\n2");
    assert_eq!(get(&cache, &key, || vec![2]), [2]);
    write("sub/b.h", "3");
    assert_eq!(get(&cache, &key, || vec![3]), [3]);
}

#[test]
fn a_header_that_is_edited_during_the_compile_leaves_no_entry() {
    let (cache, folder) = (memory_only(), tempfile::tempdir().unwrap());
    let write = |text: &str| fs::write(folder.path().join("a.h"), text).unwrap();
    write("old");
    let key = key_in(folder.path(), "#include <a.h>");
    get(&cache, &key, || {
        write("new");
        b"new".into()
    });
    write("old");
    assert!(matches!(cache.look_up(&key, |_| Some(())), Lookup::Miss(_)));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 150, ..Default::default() })]

    /// The C compiler's own preprocessor is the reference for what a source reads.
    #[test]
    fn however_an_include_is_spelt_no_result_is_stale(source in concat!(
        "(\u{feff})?(|// note\n|// note\r|/\\* a\r\n b \\*/|// /\\*\n|char \\*s = \"/\\*\";\n|int x; \\\\\n\n|\t|\x0c)",
        "(#|%:)(| |/\\*\n\\*/|\\\\\n)(include|inc\\\\\r\nlude|inc\\\\ \nlude|import)(| |/\\* c \\*/)",
        "(\"h\\.h\"|<h\\.h>|\"\\./h\\.h\"|<h\\\\\n\\.h>)(|\r\n| // c\n)",
    )) {
        let (cache, folder) = (memory_only(), tempfile::tempdir().unwrap());
        fs::write(folder.path().join("source.c"), &source).unwrap();
        let key = key_in(folder.path(), &source);
        for header in ["one", "two"] {
            fs::write(folder.path().join("h.h"), header).unwrap();
            let mut cc = Command::new("cc");
            let expected = cc.args(["-E", "-P", "-I.", "source.c"]).current_dir(&folder).output().unwrap().stdout;
            prop_assert!(String::from_utf8_lossy(&expected).contains(header));
            prop_assert_eq!(key.why_uncacheable(), None);
            prop_assert_eq!(get(&cache, &key, || expected.clone()), expected);
        }
    }
}
