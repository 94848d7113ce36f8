//! The stand-in for CUDA's driver, built on the real headers and the real CUPTI of one release.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use super::{Driver, Profiled, Setting, source, succeed, tool};

#[derive(Clone, Copy, Debug)]
pub enum Cuda {
    V12,
    V13,
}

impl Cuda {
    pub const BOTH: [Self; 2] = [Self::V12, Self::V13];

    pub fn cupti(self) -> PathBuf {
        tool(match self {
            Self::V12 => "nvidia/nvidia/cuda_cupti/lib/libcupti.so.12",
            Self::V13 => "nvidia/nvidia/cu13/lib/libcupti.so.13",
        })
    }

    /// A C compiler that sees this release's headers.
    pub fn compiler(self) -> Command {
        let mut cc = Command::new("cc");
        cc.args(["-O2", "-Wall", "-Werror", "-pthread"]);
        let folders: &[_] = match self {
            // The last is for NVTX.
            Self::V12 => &["cuda_cupti", "cuda_runtime", "cuda_nvcc", "cu13"],
            Self::V13 => &["cu13"],
        };
        folders.iter().for_each(|folder| {
            _ = cc.arg("-isystem").arg(tool(&format!("nvidia/nvidia/{folder}/include")))
        });
        cc
    }

    /// The folder with `libcuda.so.1` and `cuda_app`.
    pub fn folder(self) -> &'static Path {
        static BUILT: [OnceLock<PathBuf>; 2] = [const { OnceLock::new() }; 2];
        BUILT[self as usize].get_or_init(|| {
            let folder = Path::new(env!("CARGO_TARGET_TMPDIR"))
                .join(format!("{}-{self:?}", env!("CARGO_CRATE_NAME")));
            fs::create_dir_all(&folder).unwrap();
            let driver = folder.join("libcuda.so.1");
            let shared = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o"];
            succeed(self.compiler().args(shared).arg(&driver).arg(source("cuda_stand_in.c")));
            succeed(
                self.compiler()
                    .arg("-o")
                    .arg(folder.join("cuda_app"))
                    .arg(source("cuda_app.c"))
                    .arg(driver),
            );
            folder
        })
    }

    pub fn setting(self) -> Setting {
        Setting::new(Driver::Null)
            .with("LD_LIBRARY_PATH", self.folder())
            .with("KERNELSCOPE_CUPTI", self.folder().join("libcuda.so.1"))
            .with("REAL_CUPTI", self.cupti())
    }

    pub fn app(self) -> PathBuf {
        self.folder().join("cuda_app")
    }

    /// Profiles the mode `listed`, on a device of this compute capability.
    pub fn profile_listed(self, capability: u32, lines: &str) -> Profiled {
        let setting = self.setting();
        fs::write(setting.path("lines"), lines).unwrap();
        let script = format!("exec \"$0\" listed {capability} <lines");
        setting.try_profile("sh", &["-c", &script, self.app().to_str().unwrap()])
    }

    /// Profiles a mode of `cuda_app`, which must succeed.
    pub fn profile(self, mode: &str) -> Profiled {
        let run = self.setting().try_profile(self.app(), &[mode]);
        assert_eq!(run.output.status.code(), Some(0));
        run
    }
}
