//! What a program made from a binary cannot say, stored beside that binary.

use kernelscope_cache::Compiled;

use crate::opencl::driver::{Driver, Query};
use crate::opencl::ffi::*;

const ARGUMENT_INFO: [u32; 5] = [0x1196, 0x1197, 0x1198, 0x1199, 0x119a];

#[derive(Debug)]
pub enum Question<'a> {
    Build {
        device: usize,
        name: u32,
    },
    Kernel {
        kernel: &'a str,
        name: u32,
    },
    /// An index past the last stands for all such, and a name of 0 for all unknown ones.
    Argument {
        kernel: &'a str,
        index: u32,
        name: u32,
    },
}

impl Question<'_> {
    pub fn about_argument(kernel: &str, index: u32, count: u32, name: u32) -> Question<'_> {
        let name = if ARGUMENT_INFO.contains(&name) { name } else { 0 };
        Question::Argument { kernel, index: index.min(count), name }
    }

    fn section(&self) -> String {
        match self {
            Self::Build { device, name } => format!("build {device} {name:x}"),
            Self::Kernel { kernel, name } => format!("kernel {kernel} {name:x}"),
            Self::Argument { kernel, index, name } => format!("argument {kernel} {index} {name:x}"),
        }
    }

    /// The answer, or the error, that the driver gave for the program built from source.
    pub fn stored_in<'a>(&self, stored: &'a Compiled) -> Option<Result<&'a [u8], Status>> {
        let (status, answer) = stored.section(&self.section())?.split_first_chunk()?;
        Some(match Status::from_le_bytes(*status) {
            SUCCESS => Ok(answer),
            error => Err(error),
        })
    }

    fn store(&self, stored: Compiled, answer: Result<Vec<u8>, Status>) -> Compiled {
        let status = answer.as_ref().err().unwrap_or(&SUCCESS).to_le_bytes();
        stored.with_section(&self.section(), [&status[..], &answer.unwrap_or_default()].concat())
    }
}

pub fn binary(stored: &Compiled, device: usize) -> Option<&[u8]> {
    stored.section(&format!("binary {device}"))
}

/// The binaries of a built program, and the answers.
pub fn gather(program: Handle, driver: &Driver) -> Option<Compiled> {
    let mut stored = Compiled::default();
    let devices: Vec<Handle> = driver.list(Query::Program(program), PROGRAM_DEVICES)?;
    // First, since PoCL adds to the log while it makes the binaries.
    for (index, device) in devices.into_iter().enumerate() {
        for name in [PROGRAM_BUILD_OPTIONS, PROGRAM_BUILD_LOG] {
            let answer = driver.try_list(Query::Build { program, device }, name);
            stored = Question::Build { device: index, name }.store(stored, answer);
        }
    }
    for (index, binary) in driver.binaries_of(program)?.into_iter().enumerate() {
        stored = stored
            .with_section(&format!("binary {index}"), Some(binary).filter(|b| !b.is_empty())?);
    }
    let kernels = driver.make_kernels(program)?;
    let stored =
        kernels.iter().try_fold(stored, |stored, kernel| about_kernel(stored, *kernel, driver));
    kernels.into_iter().for_each(|kernel| driver.release_kernel(kernel));
    stored
}

fn about_kernel(mut stored: Compiled, handle: Handle, driver: &Driver) -> Option<Compiled> {
    let query = Query::Kernel(handle);
    let (kernel, count) =
        (&driver.text(query, KERNEL_FUNCTION_NAME)?, driver.value::<u32>(query, KERNEL_NUM_ARGS)?);
    let name = KERNEL_ATTRIBUTES;
    stored = Question::Kernel { kernel, name }.store(stored, driver.try_list(query, name));
    for index in 0..=count {
        for name in ARGUMENT_INFO.into_iter().chain([0]) {
            let answer = driver.try_list(Query::Argument { kernel: handle, index }, name);
            stored = Question::Argument { kernel, index, name }.store(stored, answer);
        }
    }
    Some(stored)
}
