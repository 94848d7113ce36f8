//! The calls that the cache makes to the driver. The numbers are places in the dispatch table.
#![allow(unsafe_code)]

use std::mem::transmute;
use std::ptr::{null, null_mut};

use crate::opencl::driver::{Driver, Query};
use crate::opencl::ffi::*;

impl Driver {
    pub fn retain_program(&self, program: Handle) {
        self.on_object(28, program);
    }

    pub fn release_program(&self, program: Handle) {
        self.on_object(29, program);
    }

    pub fn release_kernel(&self, kernel: Handle) {
        self.on_object(37, kernel);
    }

    /// There is one of `binaries` for each of `devices`.
    pub fn load_program(
        &self,
        context: Handle,
        devices: &[Handle],
        binaries: &[&[u8]],
    ) -> Option<Handle> {
        type Real = unsafe extern "C-unwind" fn(
            Handle,
            u32,
            *const Handle,
            *const usize,
            *const *const u8,
            *mut Status,
            *mut Status,
        ) -> Handle;
        let (sizes, starts): (Vec<_>, Vec<_>) =
            binaries.iter().map(|binary| (binary.len(), binary.as_ptr())).unzip();
        let count = devices.len().min(binaries.len()) as u32;
        // SAFETY: the entry is null or has this signature, and each list has `count` items.
        unsafe {
            let real = transmute::<usize, Option<Real>>(self.entry(27))?;
            real(
                context,
                count,
                devices.as_ptr(),
                sizes.as_ptr(),
                starts.as_ptr(),
                null_mut(),
                null_mut(),
            )
            .non_null()
        }
    }

    pub fn build_program(&self, program: Handle, options: &[u8]) -> bool {
        type Real = unsafe extern "C-unwind" fn(
            Handle,
            u32,
            *const Handle,
            *const u8,
            Opaque,
            Opaque,
        ) -> Status;
        let options = [options, b"\0"].concat();
        // SAFETY: the entry is null or has this signature, and the options end in a 0.
        let status = unsafe {
            transmute::<usize, Option<Real>>(self.entry(30))
                .map(|real| real(program, 0, null(), options.as_ptr(), 0, 0))
        };
        status == Some(SUCCESS)
    }

    pub fn binaries_of(&self, program: Handle) -> Option<Vec<Vec<u8>>> {
        type Real =
            unsafe extern "C-unwind" fn(Handle, u32, usize, *mut *mut u8, *mut usize) -> Status;
        let sizes: Vec<usize> = self.list(Query::Program(program), PROGRAM_BINARY_SIZES)?;
        let mut binaries: Vec<_> = sizes.into_iter().map(|size| vec![0; size]).collect();
        let mut starts: Vec<_> = binaries.iter_mut().map(Vec::as_mut_ptr).collect();
        // SAFETY: the entry is null or has this signature, and each binary has the room that the
        // driver has just asked for.
        let status = unsafe {
            let real = transmute::<usize, Option<Real>>(self.entry(32))?;
            real(program, PROGRAM_BINARIES, size_of_val(&*starts), starts.as_mut_ptr(), null_mut())
        };
        (status == SUCCESS).then_some(binaries)
    }

    pub fn make_kernels(&self, program: Handle) -> Option<Vec<Handle>> {
        type Real = unsafe extern "C-unwind" fn(Handle, u32, *mut Handle, *mut u32) -> Status;
        let mut kernels =
            vec![Handle::NULL; self.value(Query::Program(program), PROGRAM_NUM_KERNELS)?];
        // SAFETY: the entry is null or has this signature, and the list has the stated room.
        let is_made = kernels.is_empty()
            || unsafe {
                let real = transmute::<usize, Option<Real>>(self.entry(35))?;
                real(program, kernels.len() as u32, kernels.as_mut_ptr(), null_mut()) == SUCCESS
            };
        is_made.then_some(kernels)
    }
}
