//! OpenCL's types and constants, and the pointers that a program passes.
//!
//! An [`In`] or an [`Out`] is only ever made by the program's own call, and lives no longer than
//! that call. Its methods are sound because OpenCL requires the program to pass null or memory of
//! the length that the call states; hooks use them with that length and no other.
#![allow(unsafe_code)]

use std::ffi::CStr;

pub type Status = i32;
/// A pointer or a callback that is passed on and never followed.
pub type Opaque = usize;

/// An OpenCL object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Handle(pub usize);

impl Handle {
    pub const NULL: Self = Self(0);

    pub fn non_null(self) -> Option<Self> {
        (self != Self::NULL).then_some(self)
    }
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct In<T>(*const T);

impl<T: Copy> In<T> {
    pub const NULL: Self = Self(std::ptr::null());

    /// Stands in for one of the program's pointers while `call` runs.
    pub fn lend<R>(items: &[T], call: impl FnOnce(Self) -> R) -> R {
        call(Self(items.as_ptr()))
    }

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    #[inline]
    pub fn slice(&self, len: usize) -> &[T] {
        // SAFETY: see the module's comment.
        if self.0.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(self.0, len) } }
    }

    /// A value that the program need not have aligned.
    #[inline]
    pub fn read_as<U: Plain>(self, index: usize) -> Option<U> {
        // SAFETY: see the module's comment; any bytes are a valid `U`.
        (!self.0.is_null()).then(|| unsafe { self.0.cast::<U>().add(index).read_unaligned() })
    }
}

impl In<u8> {
    pub fn c_string(&self) -> &[u8] {
        // SAFETY: see the module's comment.
        if self.0.is_null() { &[] } else { unsafe { CStr::from_ptr(self.0.cast()) }.to_bytes() }
    }
}

impl In<u64> {
    /// A list of names and values with the 0 that ends it, or nothing for null.
    pub fn properties(&self) -> &[u64] {
        let end = (0..).step_by(2).find(|&index| self.read_as::<u64>(index).is_none_or(|n| n == 0));
        self.slice(end.unwrap_or(0) + 1)
    }
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Out<T>(*mut T);

impl<T: Plain> Out<T> {
    pub const NULL: Self = Self(std::ptr::null_mut());

    /// Runs `call` with this pointer, or with one of ours if it is null. Returns the pointer's
    /// value too, if `wrote` says that the result implies one.
    #[inline(always)]
    pub fn or_own<R>(self, call: impl FnOnce(Self) -> R, wrote: impl FnOnce(&R) -> bool) -> (R, T) {
        let mut own = T::default();
        let out = if self.is_null() { Self(&raw mut own) } else { self };
        let result = call(out);
        let value = wrote(&result).then(|| out.written().read_as(0)).flatten();
        (result, value.unwrap_or_default())
    }

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    /// What a successful call has stored here.
    pub fn written(self) -> In<T> {
        In(self.0)
    }

    pub fn write_as<U: Plain>(self, index: usize, value: U) {
        if !self.is_null() {
            // SAFETY: see the module's comment.
            unsafe { self.0.cast::<U>().add(index).write_unaligned(value) };
        }
    }
}

/// Answers one of OpenCL's `Get...Info` calls.
pub fn answer_query<T: Plain>(
    answer: &[T],
    room: usize,
    value: Out<u8>,
    size: Out<usize>,
) -> Status {
    if !value.is_null() && room < size_of_val(answer) {
        return INVALID_VALUE;
    }
    answer.iter().enumerate().for_each(|(index, item)| value.write_as(index, *item));
    size.write_as(0, size_of_val(answer));
    SUCCESS
}

/// Types for which every bit pattern is a value. Only this module may add one.
pub trait Plain: Copy + Default + sealed::Sealed {}

mod sealed {
    pub trait Sealed {}
}

macro_rules! plain {
    ($($type:ty),*) => { $(impl sealed::Sealed for $type {} impl Plain for $type {})* };
}

plain!(u8, i32, u32, u64, usize, Handle);

pub const SUCCESS: Status = 0;
/// Of the object, of resources, and of host memory.
pub const OUT_OF_MEMORY: [Status; 3] = [-4, -5, -6];
pub const PROFILING_INFO_NOT_AVAILABLE: Status = -7;
pub const INVALID_VALUE: Status = -30;
pub const INVALID_OPERATION: Status = -59;
pub const INVALID_BUFFER_SIZE: Status = -61;
pub const PLATFORM_NOT_FOUND: Status = -1001;

/// An execution status. Those above it are unfinished, and those below it are errors.
pub const COMPLETE: i32 = 0;

pub const PLATFORM_VERSION: u32 = 0x0901;
pub const PLATFORM_NAME: u32 = 0x0902;

pub const DEVICE_TYPE: u32 = 0x1000;
pub const DEVICE_TYPE_CPU: u64 = 2;
pub const DEVICE_MAX_MEM_ALLOC_SIZE: u32 = 0x1010;
pub const DEVICE_GLOBAL_MEM_SIZE: u32 = 0x101f;
pub const DEVICE_NAME: u32 = 0x102b;
pub const DRIVER_VERSION: u32 = 0x102d;
pub const DEVICE_EXTENSIONS: u32 = 0x1030;
pub const DEVICE_PLATFORM: u32 = 0x1031;
pub const DEVICE_PARENT_DEVICE: u32 = 0x1042;
pub const DEVICE_UUID: u32 = 0x106a;
pub const DEVICE_PCI_BUS_INFO: u32 = 0x410f;

pub const CONTEXT_REFERENCE_COUNT: u32 = 0x1080;

pub const QUEUE_DEVICE: u32 = 0x1091;
pub const QUEUE_REFERENCE_COUNT: u32 = 0x1092;
pub const QUEUE_PROPERTIES: u32 = 0x1093;
pub const QUEUE_PROPERTIES_ARRAY: u32 = 0x1098;
pub const QUEUE_OUT_OF_ORDER: u64 = 1;
pub const QUEUE_PROFILING: u64 = 2;
pub const QUEUE_ON_DEVICE: u64 = 4;

pub const MEM_WRITE_ONLY: u64 = 2;
pub const MEM_READ_ONLY: u64 = 4;
pub const MEM_USE_HOST_PTR: u64 = 8;
pub const MEM_COPY_HOST_PTR: u64 = 32;
pub const MEM_FLAGS: u32 = 0x1101;
pub const MEM_SIZE: u32 = 0x1102;
pub const MEM_HOST_PTR: u32 = 0x1103;
pub const MEM_REFERENCE_COUNT: u32 = 0x1105;
pub const MEM_ASSOCIATED_MEMOBJECT: u32 = 0x1107;
pub const MEM_OFFSET: u32 = 0x1108;
pub const IMAGE_ELEMENT_SIZE: u32 = 0x1111;

pub const PROGRAM_REFERENCE_COUNT: u32 = 0x1160;
pub const PROGRAM_CONTEXT: u32 = 0x1161;
pub const PROGRAM_DEVICES: u32 = 0x1163;
pub const PROGRAM_SOURCE: u32 = 0x1164;
pub const PROGRAM_BINARY_SIZES: u32 = 0x1165;
pub const PROGRAM_BINARIES: u32 = 0x1166;
pub const PROGRAM_NUM_KERNELS: u32 = 0x1167;
pub const PROGRAM_IL: u32 = 0x1169;
pub const PROGRAM_BUILD_STATUS: u32 = 0x1181;
pub const PROGRAM_BUILD_OPTIONS: u32 = 0x1182;
pub const PROGRAM_BUILD_LOG: u32 = 0x1183;
pub const BUILD_NONE: i32 = -1;
pub const BUILD_ERROR: i32 = -2;

pub const KERNEL_FUNCTION_NAME: u32 = 0x1190;
pub const KERNEL_NUM_ARGS: u32 = 0x1191;
pub const KERNEL_REFERENCE_COUNT: u32 = 0x1192;
pub const KERNEL_PROGRAM: u32 = 0x1194;
pub const KERNEL_ATTRIBUTES: u32 = 0x1195;
pub const KERNEL_LOCAL_MEM_SIZE: u32 = 0x11b2;
pub const KERNEL_PRIVATE_MEM_SIZE: u32 = 0x11b4;
pub const KERNEL_EXEC_INFO_SVM_PTRS: u32 = 0x11b6;
pub const KERNEL_EXEC_INFO_USM_PTRS: u32 = 0x4203;

pub const EVENT_COMMAND_QUEUE: u32 = 0x11d0;
pub const EVENT_REFERENCE_COUNT: u32 = 0x11d2;
pub const EVENT_EXECUTION_STATUS: u32 = 0x11d3;

pub const PROFILING_QUEUED: u32 = 0x1280;
pub const PROFILING_START: u32 = 0x1282;
pub const PROFILING_END: u32 = 0x1283;
