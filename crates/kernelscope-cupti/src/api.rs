//! The calls that the probe asks to hear of. They are known by name, since CUPTI can list its own.

use kernelscope_wire::Role;

#[derive(Clone, Copy, PartialEq)]
pub enum Domain {
    Driver,
    Runtime,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    Launch,
    LaunchCooperative,
    LaunchEx,
    LaunchGraph,
    /// It matters only if it refuses a launch that never reaches the driver, as CUDA 12's does.
    RuntimeLaunch,
    Allocate,
    AllocatePitched,
    AllocateOnStream,
    AllocatePinned,
    Pin,
    Unpin,
    Create,
    Release,
    Map,
    Free {
        blocks: bool,
    },
    Unmap,
    Upload {
        blocks: bool,
    },
    Download {
        blocks: bool,
    },
    OtherTransfer {
        blocks: bool,
    },
    /// Asynchronous copies whose ends may be anywhere.
    CopyUnified,
    Copy2D,
    Copy3D,
    Synchronize,
    /// It makes a context, which takes tenths of a second.
    Start,
    Load,
    Unload,
    /// It may end a context, and with that its records.
    Teardown,
    Conditional,
}

impl Api {
    /// What a call is, and its name without the endings for versions and default streams.
    pub fn named(domain: Domain, whole: &str) -> Option<(Self, &str)> {
        let name = whole.trim_start_matches('_').split('_').next()?;
        // Their first versions have 32-bit parameters.
        let is_second = whole.contains("_v2");
        let blocks = !name.ends_with("Async");
        let api = match name {
            "cudaLaunchKernel" | "cudaLaunchKernelExC" | "cudaLaunchCooperativeKernel" => {
                Self::RuntimeLaunch
            }
            _ if domain == Domain::Runtime => return None,
            "cuLaunchKernel" => Self::Launch,
            "cuLaunchCooperativeKernel" => Self::LaunchCooperative,
            "cuLaunchKernelEx" => Self::LaunchEx,
            "cuGraphLaunch" => Self::LaunchGraph,
            "cuMemAlloc" if is_second => Self::Allocate,
            "cuMemAllocManaged" => Self::Allocate,
            "cuMemAllocPitch" if is_second => Self::AllocatePitched,
            "cuMemAllocAsync" | "cuMemAllocFromPoolAsync" => Self::AllocateOnStream,
            "cuMemHostAlloc" => Self::AllocatePinned,
            "cuMemAllocHost" if is_second => Self::AllocatePinned,
            "cuMemHostRegister" if is_second => Self::Pin,
            "cuMemFreeHost" | "cuMemHostUnregister" => Self::Unpin,
            "cuMemCreate" => Self::Create,
            "cuMemRelease" => Self::Release,
            "cuMemMap" => Self::Map,
            "cuMemFree" if is_second => Self::Free { blocks },
            "cuMemFreeAsync" => Self::Free { blocks },
            "cuMemUnmap" => Self::Unmap,
            "cuMemcpyHtoD" | "cuMemcpyHtoDAsync" if is_second => Self::Upload { blocks },
            "cuMemcpyDtoH" | "cuMemcpyDtoHAsync" if is_second => Self::Download { blocks },
            "cuMemcpyAsync" => Self::CopyUnified,
            "cuMemcpy2DAsync" if is_second => Self::Copy2D,
            "cuMemcpy3DAsync" if is_second => Self::Copy3D,
            // These return at once, whatever their names say.
            _ if name.starts_with("cuMemset") || name == "cuMemcpyDtoD" => {
                Self::OtherTransfer { blocks: false }
            }
            _ if name.starts_with("cuMemcpy") => Self::OtherTransfer { blocks },
            "cuCtxSynchronize" | "cuStreamSynchronize" | "cuEventSynchronize" => Self::Synchronize,
            _ if name.starts_with("cuModuleLoad") || name.starts_with("cuLibraryLoad") => {
                Self::Load
            }
            "cuCtxCreate" | "cuDevicePrimaryCtxRetain" => Self::Start,
            "cuModuleUnload" | "cuLibraryUnload" => Self::Unload,
            "cuCtxDestroy" | "cuDevicePrimaryCtxReset" | "cuDevicePrimaryCtxRelease" => {
                Self::Teardown
            }
            "cuGraphConditionalHandleCreate" => Self::Conditional,
            _ => return None,
        };
        Some((api, name))
    }

    pub fn is_launch(self) -> bool {
        matches!(self, Self::Launch | Self::LaunchCooperative | Self::LaunchEx)
    }

    pub fn is_transfer(self) -> bool {
        use Api::*;
        matches!(
            self,
            Upload { .. } | Download { .. } | OtherTransfer { .. } | CopyUnified | Copy2D | Copy3D
        )
    }

    /// An asynchronous copy may turn out to be a wait, by its arguments.
    pub fn role(self) -> Role {
        use Api::*;
        match self {
            Synchronize
            | Upload { blocks: true }
            | Download { blocks: true }
            | OtherTransfer { blocks: true } => Role::Wait,
            Allocate | AllocatePitched | AllocateOnStream | Map => Role::Allocate,
            Free { .. } | Unmap => Role::Free,
            _ => Role::Other,
        }
    }
}
