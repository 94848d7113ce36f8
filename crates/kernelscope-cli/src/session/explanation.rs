//! Why a profile has no device work in it.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::fs::MetadataExt;

use elf::ElfStream;
use elf::endian::AnyEndian;
use kernelscope_core::Profile;
use kernelscope_core::profile::ScopeKind;

pub fn if_empty(profile: &Profile, program: &OsStr) -> Option<String> {
    let scopes = profile.scopes.walk();
    if !profile.devices.is_empty()
        || !profile.pools.is_empty()
        || !profile.allocators.is_empty()
        || (scopes.is_empty() && !(profile.caches.is_empty() && profile.observed_caches.is_empty()))
        || scopes.iter().any(|scope| scope.totals.kind != ScopeKind::ApiCall)
    {
        return None;
    }
    if !profile.notices.is_empty() {
        return None;
    }
    let name = program.to_string_lossy();
    Some(if !scopes.is_empty() {
        format!(
            "No device work was recorded: {name} used OpenCL or CUDA, but launched no kernel and moved no \
             data. `kernelscope doctor` shows which devices it could have used."
        )
    } else if let Some(obstacle) = obstacle(program) {
        format!("Nothing was recorded, because {name} cannot be hooked: {obstacle}.")
    } else {
        format!(
            "Nothing was recorded: no OpenCL or CUDA call by {name} was seen, and no scope. If it makes any, it \
             found no driver, is linked to one without a loader, or does that work in a process \
             that has lost its environment or has another user, as after sudo, env -i or docker. \
             Put `kernelscope run` right before that process, and try `kernelscope doctor`."
        )
    })
}

fn obstacle(program: &OsStr) -> Option<&'static str> {
    const SET_USER_OR_GROUP: u32 = 0o6000;
    let file = File::open(which::which(program).ok()?).ok()?;
    if file.metadata().ok()?.mode() & SET_USER_OR_GROUP != 0 {
        return Some(
            "it is setuid or setgid, so its loader ignores the environment. Run a plain copy",
        );
    }
    let executable = ElfStream::<AnyEndian, _>::open_stream(file).ok()?;
    if executable.ehdr.class == elf::file::Class::ELF32 {
        return Some("it is a 32-bit program. Build it for 64 bits");
    }
    let is_dynamic =
        executable.segments().iter().any(|segment| segment.p_type == elf::abi::PT_INTERP);
    (!is_dynamic).then_some("it is linked statically. Link it to the shared libOpenCL")
}
