//! Compiles the polynomial once more for this very processor, as the mark to measure against.

use std::env::var;
use std::process::Command;

fn main() {
    let object = format!("{}/native.o", var("OUT_DIR").unwrap());
    let status = Command::new(var("RUSTC").unwrap())
        .args([
            "--edition=2024",
            "--crate-type=lib",
            "--emit=obj",
            "-Copt-level=3",
            "-Cpanic=abort",
        ])
        .args([
            "-Ctarget-cpu=native",
            "-Ccodegen-units=1",
            "--cfg=native",
            "src/polynomial.rs",
            "-o",
            &object,
        ])
        .status();
    assert!(status.unwrap().success());
    println!("cargo::rustc-link-arg-bin=kernels={object}");
    println!("cargo::rustc-check-cfg=cfg(native)");
    println!("cargo::rerun-if-changed=src/polynomial.rs");
}
