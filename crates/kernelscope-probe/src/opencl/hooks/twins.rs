//! The questions that a program could tell a cached build by, answered as they would have been.

use super::events::let_go_if;
use super::programs::fetch_binaries;
use crate::opencl::cached::{Cached, Question, Twin};
use crate::opencl::call::Call;
use crate::opencl::door::hooks;
use crate::opencl::driver::Query;
use crate::opencl::ffi::*;

hooks! {
    32 clGetProgramInfo(program: Handle, name: u32, room: usize, value: Out<u8>, size: Opaque) -> Status
        = |call, real(program)| program_info(call, program, name, value, real);
    33 clGetProgramBuildInfo(program: Handle, device: Handle, name: u32, room: usize, value: Out<u8>, size: Out<usize>) -> Status
        = |call, real(program)| call.plain(|| {
            let stored = stored(call, program, Reply { room, value, size }, |_, answer| {
                let devices: Vec<Handle> = call.driver.list(Query::Program(program), PROGRAM_DEVICES)?;
                answer(Question::Build { device: devices.iter().position(|known| *known == device)?, name })
            });
            stored.unwrap_or_else(|| real(working(call, program)))
        });
    39 clGetKernelInfo(kernel: Handle, name: u32, room: usize, value: Out<u8>, size: Out<usize>) -> Status
        = |call, real()| let_go_if(name == KERNEL_REFERENCE_COUNT, call, || {
            let reply = Reply { room, value, size };
            let stored = stored(call, kernel, reply, |program, answer| match name {
                KERNEL_PROGRAM => Some(answer_query(&[program], room, value, size)),
                KERNEL_ATTRIBUTES => answer(Question::Kernel { kernel: &name_of(call, kernel)?, name }),
                _ => None,
            });
            stored.unwrap_or_else(real)
        });
    101 clGetKernelArgInfo(kernel: Handle, index: u32, name: u32, room: usize, value: Out<u8>, size: Out<usize>) -> Status
        = |call, real()| call.plain(|| {
            let stored = stored(call, kernel, Reply { room, value, size }, |_, answer| {
                let count = call.driver.value(Query::Kernel(kernel), KERNEL_NUM_ARGS)?;
                answer(Question::about_argument(&name_of(call, kernel)?, index, count, name))
            });
            stored.unwrap_or_else(real)
        });
    8 clGetContextInfo(context: Handle, name: u32, room: usize, value: Out<u8>, size: Opaque) -> Status
        = |call, real()| {
            let status = let_go_if(name == CONTEXT_REFERENCE_COUNT, call, real);
            if status == SUCCESS && name == CONTEXT_REFERENCE_COUNT {
                correct_count(call, value, |cached, count| count.saturating_sub(cached.references_to_context(context)));
            }
            status
        };
}

/// Where an answer goes.
#[derive(Clone, Copy)]
struct Reply {
    room: usize,
    value: Out<u8>,
    size: Out<usize>,
}

fn twin_of(call: &Call, object: Handle) -> Option<(Handle, Twin)> {
    call.process().opencl.cached.as_ref()?.twin_of(object)
}

/// The object that does a program's work: its twin, or itself.
pub fn working(call: &Call, program: Handle) -> Handle {
    twin_of(call, program)
        .filter(|(own, _)| *own == program)
        .map_or(program, |(_, twin)| twin.program)
}

fn name_of(call: &Call, kernel: Handle) -> Option<String> {
    call.driver.text(Query::Kernel(kernel), KERNEL_FUNCTION_NAME)
}

/// If `object` is a cached program or one of its kernels, `ask` gets the program's own handle and a
/// way to reply with a stored answer.
fn stored(
    call: &Call,
    object: Handle,
    Reply { room, value, size }: Reply,
    ask: impl FnOnce(Handle, &dyn Fn(Question) -> Option<Status>) -> Option<Status>,
) -> Option<Status> {
    let (program, twin) = twin_of(call, object)?;
    let answer = |question: Question| {
        let stored = question.stored_in(&twin.stored)?;
        Some(stored.map_or_else(|error| error, |answer| answer_query(answer, room, value, size)))
    };
    call.thread.consult(|_| ask(program, &answer))?
}

fn correct_count(call: &Call, value: Out<u8>, correct: impl FnOnce(&Cached, u32) -> u32) {
    if let Some((cached, count)) =
        call.process().opencl.cached.as_ref().zip(value.written().read_as(0))
    {
        call.thread.consult(|_| value.write_as(0, correct(cached, count)));
    }
}

fn program_info(
    call: &Call,
    program: Handle,
    name: u32,
    value: Out<u8>,
    real: impl FnOnce(Handle) -> Status,
) -> Status {
    match name {
        PROGRAM_BINARY_SIZES | PROGRAM_BINARIES => {
            fetch_binaries(call, program, || real(working(call, program)))
        }
        PROGRAM_SOURCE | PROGRAM_IL => call.plain(|| real(program)),
        PROGRAM_REFERENCE_COUNT => {
            let status = let_go_if(true, call, || real(program));
            let of_twin = |twin: Twin| call.driver.value::<u32>(Query::Program(twin.program), name);
            if status == SUCCESS {
                // Some drivers count a program's kernels, and those are the twin's.
                correct_count(call, value, |cached, count| {
                    let kernels = cached
                        .twin_of(program)
                        .and_then(|(_, twin)| of_twin(twin))
                        .map_or(0, |all| all - 1);
                    (count + kernels).saturating_sub(cached.holds_reference_to(program).into())
                });
            }
            status
        }
        _ => call.plain(|| real(working(call, program))),
    }
}
