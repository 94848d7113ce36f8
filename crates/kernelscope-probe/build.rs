//! Tells the CLI's build script where the probe's sources lie, in any layout that cargo uses.

fn main() {
    println!("cargo::metadata=probe={}", env!("CARGO_MANIFEST_DIR"));
    for name in ["cache", "cupti", "sampler", "scopes", "wire"] {
        let variable = format!("DEP_KERNELSCOPE_{}_DIR", name.to_uppercase());
        println!(
            "cargo::metadata={name}={}",
            std::env::var(variable).expect("it says where it is")
        );
    }
    println!("cargo::rerun-if-changed=build.rs");
}
