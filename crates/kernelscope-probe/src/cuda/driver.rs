//! The few questions that the probe asks CUDA's driver. None of them changes anything.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int};

use kernelscope_cupti::layout::*;
use kernelscope_wire::Event;

use super::cupti::functions;
use crate::libraries::Library;

/// A kernel has at most 32 KiB of parameters.
const MAX_PARAMETERS: usize = 1 << 15;

functions!(Functions {
    version = c"cuDriverGetVersion" (&mut c_int);
    device_count = c"cuDeviceGetCount" (&mut c_int);
    device = c"cuDeviceGet" (&mut c_int, c_int);
    name = c"cuDeviceGetName" (&mut [u8; 256], c_int, c_int);
    uuid = c"cuDeviceGetUuid_v2" (&mut [u8; 16], c_int);
    memory = c"cuDeviceTotalMem_v2" (&mut u64, c_int);
    device_attribute = c"cuDeviceGetAttribute" (&mut c_int, c_int, c_int);
    set_context = c"cuCtxSetCurrent" (usize);
    attribute = c"cuFuncGetAttribute" (&mut c_int, c_int, usize);
    kernel_attribute = c"cuKernelGetAttribute" (&mut c_int, c_int, usize, c_int);
    function_parameter = c"cuFuncGetParamInfo" (usize, usize, &mut usize, &mut usize);
    kernel_parameter = c"cuKernelGetParamInfo" (usize, usize, &mut usize, &mut usize);
});

pub struct Driver(Functions);

pub struct Description {
    pub name: String,
    pub uuid: Option<u128>,
    pub memory_bytes: Option<u64>,
}

/// What `call` writes, if it succeeds.
fn answer<T>(mut value: T, call: impl FnOnce(&mut T) -> Option<c_int>) -> Option<T> {
    (call(&mut value)? == 0).then_some(value)
}

impl Driver {
    pub fn loaded() -> Self {
        Self(Functions::of(Library::if_loaded(b"libcuda.so.1").as_ref()))
    }

    pub fn version(&self) -> Option<String> {
        let version = answer(0, |version| Some(self.0.version?(version)))?;
        Some(format!("CUDA {}.{}", version / 1000, version % 1000 / 10))
    }

    pub fn device_count(&self) -> u32 {
        answer(0, |count| Some(self.0.device_count?(count))).unwrap_or(0) as u32
    }

    pub fn describe(&self, ordinal: u32) -> Option<Description> {
        let device = answer(0, |device| Some(self.0.device?(device, ordinal as c_int)))?;
        let name = answer([0; 256], |name| Some(self.0.name?(name, 256, device)))?;
        Some(Description {
            name: CStr::from_bytes_until_nul(&name).ok()?.to_string_lossy().into(),
            uuid: answer([0; 16], |uuid| Some(self.0.uuid?(uuid, device))).map(u128::from_be_bytes),
            memory_bytes: answer(0, |bytes| Some(self.0.memory?(bytes, device))),
        })
    }

    /// What the device of this ordinal can hold, as an event about the device `id`.
    pub fn capacity(&self, ordinal: u32, id: u32) -> Option<Event<'static>> {
        let device = answer(0, |device| Some(self.0.device?(device, ordinal as c_int)))?;
        let get = |name| {
            u32::try_from(answer(0, |value| Some(self.0.device_attribute?(value, name, device)))?)
                .ok()
        };
        let generation = (
            get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
            get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
        );
        Some(Event::Capacity {
            device: id,
            multiprocessors: get(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            threads: get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?,
            groups: get(CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR)?,
            registers: get(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR)?,
            local_bytes: get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR)?,
            reserved_local_bytes: get(CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK)?,
            // The driver does not tell these two. A test holds them against `cuda_occupancy.h`.
            partitions: if generation == (6, 0) { 2 } else { 4 },
            local_step_bytes: if generation < (8, 0) { 256 } else { 128 },
        })
    }

    /// Empty before CUDA 12.4.
    pub fn parameter_sizes(&self, handle: usize, context: usize) -> Vec<usize> {
        self.in_context(context, || {
            let is_function = self.private_bytes_of_function(handle).is_some();
            let ask = if is_function { self.0.function_parameter } else { self.0.kernel_parameter };
            (0..MAX_PARAMETERS)
                .map_while(|index| answer(0, |size| Some(ask?(handle, index, &mut 0, size))))
                .collect()
        })
    }

    /// What CUDA calls a thread's local memory.
    pub fn private_bytes(&self, handle: usize, context: usize, ordinal: u32) -> Option<u64> {
        let of_kernel = || {
            let device = answer(0, |device| Some(self.0.device?(device, ordinal as c_int)))?;
            let name = CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES;
            answer(0, |bytes| Some(self.0.kernel_attribute?(bytes, name, handle, device)))
        };
        let bytes =
            self.in_context(context, || self.private_bytes_of_function(handle).or_else(of_kernel));
        bytes?.try_into().ok()
    }

    /// A launch takes a `CUfunction` or a `CUkernel`, and this fails for the second.
    fn private_bytes_of_function(&self, handle: usize) -> Option<c_int> {
        answer(0, |bytes| {
            Some(self.0.attribute?(bytes, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, handle))
        })
    }

    fn in_context<T>(&self, context: usize, ask: impl FnOnce() -> T) -> T {
        let set_context = |context| self.0.set_context.map(|set| set(context));
        set_context(context);
        let answer = ask();
        set_context(0);
        answer
    }
}
