//! Tells the CLI's build script where the probe's sources lie, in any layout that cargo uses.

fn main() {
    let wire =
        std::env::var("DEP_KERNELSCOPE_WIRE_DIR").expect("kernelscope-wire says where it is");
    println!("cargo::metadata=dir={}", env!("CARGO_MANIFEST_DIR"));
    println!("cargo::metadata=wire_dir={wire}");
    println!("cargo::rerun-if-changed=build.rs");
}
