//! Which CUPTI is chosen among several.

use std::fs;
use std::path::PathBuf;

use kernelscope_cupti::candidates;

#[test]
fn the_programs_own_copy_comes_first() {
    let root = tempfile::tempdir().unwrap();
    let file = |name: &str| {
        let path = root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, "").unwrap();
        path
    };
    let [thirteen, twelve, tritons, torch, runtime] = [
        "nvidia/cu13/lib/libcupti.so.13",
        "nvidia/cuda_cupti/lib/libcupti.so.12",
        "triton/backends/nvidia/lib/cupti/libcupti.so.12",
        "torch/lib/libc10.so",
        "nvidia/cuda_runtime/lib/libcudart.so.12",
    ]
    .map(|name| file(&format!("venv/lib/python3.11/site-packages/{name}")));
    let toolkit = file("cuda/extras/CUPTI/lib64/libcupti.so.13");
    let first = |loaded: &[&PathBuf], name: &str, value: &str| {
        let loaded: Vec<_> = loaded.iter().copied().cloned().collect();
        candidates(&loaded, |asked| (asked == name).then(|| root.path().join(value).into()))
            .remove(0)
    };
    assert_eq!(first(&[], "CUDA_HOME", "cuda"), toolkit);
    assert_eq!(first(&[&file("cuda/targets/x86_64-linux/lib/libcudart.so.13")], "", ""), toolkit);
    assert_eq!(first(&[], "VIRTUAL_ENV", "venv"), thirteen);
    assert_eq!(first(&[&torch], "CUDA_HOME", "cuda"), thirteen);
    assert_eq!(first(&[&torch, &runtime], "", ""), twelve);
    assert_eq!(first(&[&torch, &tritons], "", ""), tritons);
    assert_eq!(first(&[&tritons], "KERNELSCOPE_CUPTI", "mine.so"), root.path().join("mine.so"));
}
