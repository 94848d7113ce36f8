//! The fields that are read from CUPTI's structures, and the constants that it is given.
//!
//! Each release only appends fields or reuses padding, so one layout serves all versions of a
//! structure. A test holds [`FIELDS`] and [`CONSTANTS`] against NVIDIA's headers.

use std::ffi::c_int;

pub trait Layout: Sized {
    /// Up to the end of the last field that is read.
    const BYTES: usize;

    fn read(bytes: &[u8]) -> Option<Self>;
}

pub struct Field {
    /// Without the number of their version.
    pub structures: &'static [&'static str],
    pub name: &'static str,
    pub offset: usize,
    pub bytes: usize,
}

macro_rules! layouts {
    ($($name:ident = $structures:tt { $($field:ident: $type:ty = $theirs:literal @ $offset:literal),* $(,)? })*) => {
        $(
            #[derive(Clone, Copy, Debug, Default)]
            pub struct $name {
                $(pub $field: $type),*
            }

            impl Layout for $name {
                const BYTES: usize = {
                    let ends = [$($offset + size_of::<$type>()),*];
                    ends[ends.len() - 1]
                };

                #[inline(always)]
                fn read(bytes: &[u8]) -> Option<Self> {
                    let bytes = bytes.get(..Self::BYTES)?;
                    Some(Self { $($field: bytemuck::pod_read_unaligned(&bytes[$offset..][..size_of::<$type>()])),* })
                }
            }
        )*

        pub const FIELDS: &[Field] = &[$($(
            Field { structures: &$structures, name: $theirs, offset: $offset, bytes: size_of::<$type>() },
        )*)*];
    };
}

layouts! {
    Activity = ["CUpti_Activity"] { kind: u32 = "kind" @ 0 }
    Kernel = ["CUpti_ActivityKernel"] {
        registers: u16 = "registersPerThread" @ 6,
        start_ns: u64 = "start" @ 16,
        end_ns: u64 = "end" @ 24,
        device: u32 = "deviceId" @ 40,
        stream: u32 = "streamId" @ 48,
        grid_x: u32 = "gridX" @ 52,
        grid_y: u32 = "gridY" @ 56,
        grid_z: u32 = "gridZ" @ 60,
        block_x: u32 = "blockX" @ 64,
        block_y: u32 = "blockY" @ 68,
        block_z: u32 = "blockZ" @ 72,
        static_shared_bytes: u32 = "staticSharedMemory" @ 76,
        dynamic_shared_bytes: u32 = "dynamicSharedMemory" @ 80,

        correlation: u32 = "correlationId" @ 92,
        name: usize = "name" @ 104,
        graph: u32 = "graphId" @ 156,
    }
    Command = ["CUpti_ActivityMemcpy", "CUpti_ActivityMemcpyPtoP", "CUpti_ActivityMemset"] {
        bytes: u64 = "bytes" @ 8,
        start_ns: u64 = "start" @ 16,
        end_ns: u64 = "end" @ 24,
        device: u32 = "deviceId" @ 32,
        stream: u32 = "streamId" @ 40,
    }
    Direction = ["CUpti_ActivityMemcpy"] { kind: u8 = "copyKind" @ 4 }
    Correlation = ["CUpti_ActivityMemcpy", "CUpti_ActivityMemset"] { id: u32 = "correlationId" @ 44 }
    PeerCorrelation = ["CUpti_ActivityMemcpyPtoP"] { id: u32 = "correlationId" @ 60 }
    Memory = ["CUpti_ActivityMemory"] {
        device: u32 = "deviceId" @ 52,
        pool_type: u32 = "memoryPoolConfig.memoryPoolType" @ 80,
        held_bytes: u64 = "memoryPoolConfig.pool.size" @ 104,
        in_use_bytes: u64 = "memoryPoolConfig.utilizedSize" @ 112,
    }
    Pool = ["CUpti_ActivityMemoryPool"] {
        pool_type: u32 = "memoryPoolType" @ 8,
        device: u32 = "deviceId" @ 20,
        held_bytes: u64 = "size" @ 40,
        in_use_bytes: u64 = "utilizedSize" @ 64,
    }
    Jit = ["CUpti_ActivityJit"] {
        operation: u32 = "jitOperationType" @ 8,
        start_ns: u64 = "start" @ 16,
        end_ns: u64 = "end" @ 24,
    }
    Overhead = ["CUpti_ActivityOverhead"] {
        cause: u32 = "overheadKind" @ 4,
        start_ns: u64 = "start" @ 24,
        end_ns: u64 = "end" @ 32,
    }
    Graph = ["CUpti_ActivityGraphTrace"] {
        correlation: u32 = "correlationId" @ 4,
        start_ns: u64 = "start" @ 8,
        end_ns: u64 = "end" @ 16,
        device: u32 = "deviceId" @ 24,
        id: u32 = "graphId" @ 28,
        stream: u32 = "streamId" @ 36,
    }

    Callback = ["CUpti_CallbackData"] {
        site: u32 = "callbackSite" @ 0,
        parameters: usize = "functionParams" @ 16,
        result: usize = "functionReturnValue" @ 24,
        symbol: usize = "symbolName" @ 32,
        context: usize = "context" @ 40,
        context_id: u32 = "contextUid" @ 48,
        correlation: u32 = "correlationId" @ 64,
    }
    Resource = ["CUpti_ResourceData"] { context: usize = "context" @ 0 }
    State = ["CUpti_StateData"] { result: c_int = "notification.result" @ 0 }

    Launch = ["cuLaunchKernel_params", "cuLaunchKernel_ptsz_params", "cuLaunchCooperativeKernel_params"] {
        function: usize = "f" @ 0,
        grid_x: u32 = "gridDimX" @ 8,
        grid_y: u32 = "gridDimY" @ 12,
        grid_z: u32 = "gridDimZ" @ 16,
        block_x: u32 = "blockDimX" @ 20,
        block_y: u32 = "blockDimY" @ 24,
        block_z: u32 = "blockDimZ" @ 28,
        shared_bytes: u32 = "sharedMemBytes" @ 32,
        arguments: usize = "kernelParams" @ 48,
    }
    LaunchExtra = ["cuLaunchKernel_params"] { extra: usize = "extra" @ 56 }
    LaunchEx = ["cuLaunchKernelEx_params"] {
        configuration: usize = "config" @ 0,
        function: usize = "f" @ 8,
        arguments: usize = "kernelParams" @ 16,
        extra: usize = "extra" @ 24,
    }
    Configuration = ["CUlaunchConfig"] {
        grid_x: u32 = "gridDimX" @ 0,
        grid_y: u32 = "gridDimY" @ 4,
        grid_z: u32 = "gridDimZ" @ 8,
        block_x: u32 = "blockDimX" @ 12,
        block_y: u32 = "blockDimY" @ 16,
        block_z: u32 = "blockDimZ" @ 20,
        shared_bytes: u32 = "sharedMemBytes" @ 24,
    }
    Allocate = ["cuMemAlloc_v2_params", "cuMemAllocManaged_params", "cuMemAllocAsync_params", "cuMemAllocFromPoolAsync_params"] {
        address_at: usize = "dptr" @ 0,
        bytes: u64 = "bytesize" @ 8,
    }
    AllocatePitched = ["cuMemAllocPitch_v2_params"] {
        address_at: usize = "dptr" @ 0,
        pitch_at: usize = "pPitch" @ 8,
        rows: u64 = "Height" @ 24,
    }
    Mapping = ["cuMemMap_params", "cuMemUnmap_params"] { address: u64 = "ptr" @ 0, bytes: u64 = "size" @ 8 }
    Create = ["cuMemCreate_params"] { handle_at: usize = "handle" @ 0, properties: usize = "prop" @ 16 }
    Location = ["CUmemAllocationProp"] { kind: u32 = "location.type" @ 8, device: u32 = "location.id" @ 12 }
    Mapped = ["cuMemMap_params"] { handle: u64 = "handle" @ 24 }
    Release = ["cuMemRelease_params"] { handle: u64 = "handle" @ 0 }
    Free = ["cuMemFree_v2_params", "cuMemFreeAsync_params"] { address: u64 = "dptr" @ 0 }
    Upload = ["cuMemcpyHtoD_v2_params", "cuMemcpyHtoDAsync_v2_params"] {
        device: u64 = "dstDevice" @ 0,
        host: u64 = "srcHost" @ 8,
        bytes: u64 = "ByteCount" @ 16,
    }
    Download = ["cuMemcpyDtoH_v2_params", "cuMemcpyDtoHAsync_v2_params"] {
        host: u64 = "dstHost" @ 0,
        device: u64 = "srcDevice" @ 8,
        bytes: u64 = "ByteCount" @ 16,
    }
    CopyUnified = ["cuMemcpyAsync_params"] { to: u64 = "dst" @ 0, from: u64 = "src" @ 8 }
    CopyDescribed = ["cuMemcpy2DAsync_v2_params", "cuMemcpy3DAsync_v2_params"] { description: usize = "pCopy" @ 0 }
    Copy2D = ["CUDA_MEMCPY2D"] {
        from_kind: u32 = "srcMemoryType" @ 16,
        from_host: u64 = "srcHost" @ 24,
        from_unified: u64 = "srcDevice" @ 32,
        to_kind: u32 = "dstMemoryType" @ 72,
        to_host: u64 = "dstHost" @ 80,
        to_unified: u64 = "dstDevice" @ 88,
    }
    Copy3D = ["CUDA_MEMCPY3D"] {
        from_kind: u32 = "srcMemoryType" @ 32,
        from_host: u64 = "srcHost" @ 40,
        from_unified: u64 = "srcDevice" @ 48,
        to_kind: u32 = "dstMemoryType" @ 120,
        to_host: u64 = "dstHost" @ 128,
        to_unified: u64 = "dstDevice" @ 136,
    }
    AllocatePinned = ["cuMemHostAlloc_params", "cuMemAllocHost_v2_params"] {
        address_at: usize = "pp" @ 0,
        bytes: u64 = "bytesize" @ 8,
    }
    Pin = ["cuMemHostRegister_v2_params"] { address: u64 = "p" @ 0, bytes: u64 = "bytesize" @ 8 }
    Unpin = ["cuMemFreeHost_params", "cuMemHostUnregister_params"] { address: u64 = "p" @ 0 }
}

macro_rules! constants {
    ($($name:ident: $type:ty = $value:literal),* $(,)?) => {
        $(pub const $name: $type = $value;)*
        pub const CONSTANTS: &[(&str, u64)] = &[$((stringify!($name), $value)),*];
    };
}

constants! {
    CUPTI_SUCCESS: c_int = 0,
    CUPTI_ERROR_MAX_LIMIT_REACHED: c_int = 12,
    CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED: c_int = 39,
    CUPTI_ACTIVITY_KIND_MEMCPY: u32 = 1,
    CUPTI_ACTIVITY_KIND_MEMSET: u32 = 2,
    CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL: u32 = 10,
    CUPTI_ACTIVITY_KIND_OVERHEAD: u32 = 17,
    CUPTI_ACTIVITY_KIND_MEMCPY2: u32 = 22,
    CUPTI_ACTIVITY_KIND_MEMORY2: u32 = 49,
    CUPTI_ACTIVITY_KIND_MEMORY_POOL: u32 = 50,
    CUPTI_ACTIVITY_KIND_GRAPH_TRACE: u32 = 51,
    CUPTI_ACTIVITY_KIND_JIT: u32 = 52,
    CUPTI_ACTIVITY_OVERHEAD_COMMAND_BUFFER_FULL: u32 = 0x60000,
    CUPTI_ACTIVITY_FLAG_FLUSH_FORCED: u32 = 1,
    CUPTI_ACTIVITY_MEMCPY_KIND_HTOD: u8 = 1,
    CUPTI_ACTIVITY_MEMCPY_KIND_DTOH: u8 = 2,
    CUPTI_ACTIVITY_MEMCPY_KIND_HTOA: u8 = 3,
    CUPTI_ACTIVITY_MEMCPY_KIND_ATOH: u8 = 4,
    CUPTI_ACTIVITY_MEMCPY_KIND_HTOH: u8 = 9,
    CUPTI_ACTIVITY_MEMORY_POOL_TYPE_LOCAL: u32 = 1,
    CUPTI_ACTIVITY_JIT_OPERATION_CACHE_LOAD: u32 = 1,
    CUPTI_ACTIVITY_JIT_OPERATION_COMPILE: u32 = 3,
    CUPTI_API_ENTER: u32 = 0,
    CUPTI_CB_DOMAIN_DRIVER_API: u32 = 1,
    CUPTI_CB_DOMAIN_RUNTIME_API: u32 = 2,
    CUPTI_CB_DOMAIN_RESOURCE: u32 = 3,
    CUPTI_CB_DOMAIN_STATE: u32 = 6,
    CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING: u32 = 2,
    CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED: u32 = 13,
    CUPTI_CBID_STATE_FATAL_ERROR: u32 = 1,
    CUDA_ERROR_OUT_OF_MEMORY: c_int = 2,
    CUDA_ERROR_ILLEGAL_ADDRESS: c_int = 700,
    CUDA_ERROR_LAUNCH_TIMEOUT: c_int = 702,
    CUDA_ERROR_ASSERT: c_int = 710,
    CUDA_ERROR_HARDWARE_STACK_ERROR: c_int = 714,
    CUDA_ERROR_LAUNCH_FAILED: c_int = 719,
    CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: c_int = 16,
    CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR: c_int = 39,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: c_int = 75,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: c_int = 76,
    CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR: c_int = 81,
    CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR: c_int = 82,
    CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR: c_int = 106,
    CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK: c_int = 111,
    CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: c_int = 3,
    CU_MEMORYTYPE_HOST: u32 = 1,
    CU_MEMORYTYPE_UNIFIED: u32 = 4,
    CU_MEM_LOCATION_TYPE_DEVICE: u32 = 1,
    CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT: usize = 1,
    CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT: usize = 2,
}
