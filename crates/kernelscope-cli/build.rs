//! Builds the probe as a shared library, for the binary to carry.
//!
//! Stable cargo cannot depend on another crate's shared library. So a second cargo builds a
//! one-line wrapper around the very sources that the first one chose, wherever they lie: in a
//! checkout, a git clone or unpacked crates. It starts from the same lock file.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|error| panic!("{name}: {error}"))
}

fn main() -> io::Result<()> {
    let sources = ["probe", "cache", "cupti", "sampler", "scopes", "wire"]
        .map(|name| (name, variable(&format!("DEP_KERNELSCOPE_PROBE_{}", name.to_uppercase()))));
    let target = variable("TARGET");
    let wrapper = PathBuf::from(variable("OUT_DIR")).join("probe");
    fs::create_dir_all(&wrapper)?;
    fs::write(wrapper.join("lib.rs"), "extern crate kernelscope_probe;\n")?;
    fs::write(wrapper.join("Cargo.toml"), manifest(&sources))?;
    let mut locks = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().map(|d| d.join("Cargo.lock"));
    if let Some(lock) = locks.find(|lock| lock.exists()) {
        fs::write(wrapper.join("Cargo.lock"), fs::read(&lock)?)?;
        println!("cargo::rerun-if-changed={}", lock.display());
    }

    let output = wrapper.join("target");
    let status = Command::new(variable("CARGO"))
        .args(["rustc", "--release", "--target", &target, "--manifest-path"])
        .arg(wrapper.join("Cargo.toml"))
        // Callbacks and exit handlers must stay valid after a loader has closed the library.
        .args(["--", "-Clink-arg=-Wl,-z,nodelete"])
        // Sharing either directory with the outer cargo would wait for its lock for ever.
        .env("CARGO_TARGET_DIR", &output)
        .env("CARGO_BUILD_BUILD_DIR", &output)
        // The probe catches its own panics, whatever the user's configuration says.
        .env("CARGO_PROFILE_RELEASE_PANIC", "unwind")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .stdout(io::stderr())
        .status()?;
    assert!(status.success(), "the probe did not build; cargo's messages are above");

    let library = output.join(target).join("release/libcarried_probe.so");
    println!("cargo::rustc-env=PROBE_LIBRARY={}", library.display());
    sources.iter().for_each(|(_, folder)| println!("cargo::rerun-if-changed={folder}/src"));
    Ok(())
}

/// The probe comes first in `sources`, and then those of our crates that it needs.
fn manifest(sources: &[(&str, String)]) -> String {
    let line =
        |(name, folder): &(&str, String)| format!("kernelscope-{name} = {{ path = {folder:?} }}\n");
    let (probe, others) = (line(&sources[0]), sources[1..].iter().map(line).collect::<String>());
    format!(
        r#"[package]
name = "carried-probe"
edition = "2024"

[lib]
path = "lib.rs"
crate-type = ["cdylib"]

[dependencies]
{probe}
[patch.crates-io]
{others}
[profile.release]
lto = true
codegen-units = 1
strip = "debuginfo"

[workspace]
"#
    )
}
