//! Making and building programs.

use std::sync::Arc;

use kernelscope_wire::{BuildStep, Event, Role};

use crate::opencl::builds::{Build, Program};
use crate::opencl::cached::Verdict;
use crate::opencl::call::{Call, Returned};
use crate::opencl::callbacks::{self, ObjectCallback};
use crate::opencl::door::hooks;
use crate::opencl::ffi::*;

hooks! {
    26 clCreateProgramWithSource(context: Handle, count: u32, pieces: In<In<u8>>, sizes: In<usize>, status: Opaque) -> Handle
        = |call, real()| create(call, real, || Program::from_source(text(count, &pieces, &sizes)));
    27 clCreateProgramWithBinary(
        context: Handle, count: u32, devices: Opaque, sizes: In<usize>, pieces: In<In<u8>>, statuses: Opaque, status: Opaque,
    ) -> Handle = |call, real()| create(call, real, || Program::new(BuildStep::Load, text(count, &pieces, &sizes)));
    138 clCreateProgramWithIL(context: Handle, code: In<u8>, size: usize, status: Opaque) -> Handle
        = |call, real()| create(call, real, || Program::new(BuildStep::Compile, [code.slice(size)]));
    164 clCreateProgramWithILKHR(context: Handle, code: In<u8>, size: usize, status: Opaque) -> Handle
        = |call, real()| create(call, real, || Program::new(BuildStep::Compile, [code.slice(size)]));
    97 clCreateProgramWithBuiltInKernels(context: Handle, count: u32, devices: Opaque, names: In<u8>, status: Opaque) -> Handle
        = |call, real()| create(call, real, || Program::new(BuildStep::Load, [names.c_string()]));
    145 clSetProgramSpecializationConstant(program: Handle, id: u32, size: usize, value: In<u8>) -> Status
        = |call, real()| call.then(real, |recorder, _| {
            recorder.process.opencl.programs.get(program).inspect(|program| program.set_constant(id, value.slice(size)));
        });
    28 clRetainProgram(program: Handle) -> Status
        = |call, real()| call.then_always(real, |recorder, _| {
            recorder.process.opencl.programs.retain(program);
            recorder.process.opencl.cached.as_ref().inspect(|cached| cached.retained(program));
        });
    29 clReleaseProgram(program: Handle) -> Status = |call, real()| release(call, program, real);

    30 clBuildProgram(
        program: Handle, count: u32, devices: In<Handle>, options: In<u8>, callback: Option<ObjectCallback>, data: Opaque,
    ) -> Status = |call, real(callback, data)| {
        let begin = || Build::of(program, &[], options.c_string(), call.driver, call.process());
        let devices = devices_of(count, &devices, callback.is_some(), data);
        build(call, begin, callback, data, |callback, data| {
            (program, through_cache(call, program, devices, Some(options.c_string()), callback, data, real))
        }).1
    };
    98 clCompileProgram(
        program: Handle, count: u32, devices: In<Handle>, options: In<u8>, header_count: u32, headers: In<Handle>,
        header_names: Opaque, callback: Option<ObjectCallback>, data: Opaque,
    ) -> Status = |call, real(callback, data)| {
        let headers = headers.slice(header_count as usize);
        let begin = || Build::of(program, headers, options.c_string(), call.driver, call.process());
        let devices = devices_of(count, &devices, callback.is_some(), data);
        build(call, begin, callback, data, |callback, data| (program, through_cache(call, program, devices, None, callback, data, real))).1
    };
    99 clLinkProgram(
        context: Handle, count: u32, devices: Opaque, options: Opaque, input_count: u32, inputs: In<Handle>,
        callback: Option<ObjectCallback>, data: Opaque, status: Out<Status>,
    ) -> Handle = |call, real(callback, data, status)| {
        let begin = || Some(Build::link(inputs.slice(input_count as usize), call.driver, call.process()));
        build(call, begin, callback, data, |callback, data| status.or_own(|status| real(callback, data, status), |_| true)).0
    };
}

/// The pieces of a program. One with no size, or a size of 0, ends at a null byte.
fn text<'a>(
    count: u32,
    pieces: &'a In<In<u8>>,
    sizes: &'a In<usize>,
) -> impl Iterator<Item = &'a [u8]> {
    let sizes = sizes.slice(count as usize);
    pieces.slice(count as usize).iter().enumerate().map(|(index, piece)| match sizes.get(index) {
        None | Some(0) => piece.c_string(),
        Some(size) => piece.slice(*size),
    })
}

/// `describe` is called only once the driver has found the arguments to be valid.
fn create(
    call: &Call,
    real: impl FnOnce() -> Handle,
    describe: impl FnOnce() -> Program,
) -> Handle {
    call.then(real, |recorder, handle| {
        _ = recorder.process.opencl.programs.insert(handle, describe())
    })
}

fn release(call: &Call, handle: Handle, real: impl FnOnce() -> Status) -> Status {
    call.note(|recorder| {
        let program = recorder.process.opencl.programs.release(handle)?.built_as()?;
        Some(recorder.process.sender.send_ordered(Event::ProgramReleased { program }))
    });
    release_cached(call, Some(handle), real)
}

/// Releases a program or a kernel. `object` is `None` if that cannot concern the cache.
pub fn release_cached(
    call: &Call,
    object: Option<Handle>,
    real: impl FnOnce() -> Status,
) -> Status {
    let cached = call.process().opencl.cached.as_ref();
    let unheld =
        cached.zip(object).and_then(|(cached, object)| Some((cached, cached.releasing(object)?)));
    call.plain(|| {
        let status = real();
        unheld.map(|(cached, program)| {
            call.thread.consult(|_| cached.let_go(program, call.process()))
        });
        status
    })
}

/// The devices of a call to build a program, unless its arguments are plainly invalid.
fn devices_of(
    count: u32,
    devices: &In<Handle>,
    has_callback: bool,
    data: Opaque,
) -> Option<&[Handle]> {
    ((count == 0) == devices.is_null() && (has_callback || data == 0))
        .then(|| devices.slice(count as usize))
}

fn through_cache(
    call: &Call,
    program: Handle,
    devices: Option<&[Handle]>,
    options: Option<&[u8]>,
    callback: Option<ObjectCallback>,
    data: Opaque,
    real: impl FnOnce(Option<ObjectCallback>, Opaque) -> Status,
) -> Status {
    let process = call.process();
    let Some(cached) = &process.opencl.cached else { return real(callback, data) };
    let verdict = call.thread.consult(|_| {
        // Whatever the driver makes of this call, the binary must be the one that its key names.
        cached.save_where(process, |unsaved, _, _| unsaved == program);
        cached.before_build(
            program,
            devices?,
            options.filter(|_| !process.is_stopped()),
            call.driver,
            process,
        )
    });
    match verdict.flatten().unwrap_or(Verdict::Build) {
        Verdict::Refuse(status) => status,
        Verdict::Done => {
            callbacks::call_back(callback, program, data);
            SUCCESS
        }
        Verdict::Build => {
            let status = real(callback, data);
            if status != SUCCESS {
                call.thread.consult(|_| cached.built(program, false));
            }
            status
        }
    }
}

/// PoCL does most of its compiling here, so this counts as building.
pub fn fetch_binaries(call: &Call, handle: Handle, real: impl FnOnce() -> Status) -> Status {
    call.timed(Role::Build, real, |recorder, Returned { result, start, end, .. }| {
        let program = recorder.process.opencl.programs.get(handle).and_then(|p| p.built_as());
        if let Some(program) = program.filter(|_| result == SUCCESS) {
            let step = BuildStep::Fetch;
            recorder.process.sender.send_ordered(Event::Build {
                cache: kernelscope_wire::OBSERVED,
                api: crate::opencl::API,
                program: Some(program),
                step,
                succeeded: true,
                start,
                end,
            });
        }
    })
}

/// `real` returns the program that it builds, and the call's status.
fn build(
    call: &Call,
    begin: impl FnOnce() -> Option<Build>,
    callback: Option<ObjectCallback>,
    data: Opaque,
    real: impl FnOnce(Option<ObjectCallback>, Opaque) -> (Handle, Status),
) -> (Handle, Status) {
    let build = call.note(|_| begin()).flatten().map(Arc::new);
    let (callback, data) = match (&build, callback) {
        (Some(build), Some(callback)) => callbacks::wrap_build(Arc::clone(build), callback, data),
        _ => (callback, data),
    };
    let mut outcome = (Handle::NULL, SUCCESS);
    call.timed(Role::Build, || outcome = real(callback, data), |_, _| {});
    if let Some(build) = build {
        call.note(|_| build.returned(outcome.0, outcome.1, callback.is_some(), call.process()));
    }
    outcome
}
