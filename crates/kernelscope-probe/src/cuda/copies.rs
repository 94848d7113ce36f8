//! What a copy's arguments say: which buffer it touches, and whether it makes the host wait.

use kernelscope_cupti::Api;
use kernelscope_cupti::layout::*;
use kernelscope_wire::{Event, Touch};

use super::allocations::Allocations;
use super::calls::Call;
use super::cupti::Lent;

/// The driver stages a copy from or to pageable memory, so even an asynchronous one waits for the
/// stream. PyTorch's `.cpu()` and `.item()` can be such copies.
pub fn has_pageable_end(api: Api, parameters: Lent, allocations: &Allocations) -> Option<bool> {
    macro_rules! ends_of {
        ($layout:ty) => {{
            let copy: $layout = Lent(parameters.read::<CopyDescribed>()?.description).read()?;
            let end = |kind, host, unified| match kind {
                CU_MEMORYTYPE_HOST => Some(host),
                CU_MEMORYTYPE_UNIFIED => Some(unified),
                _ => None,
            };
            [
                end(copy.from_kind, copy.from_host, copy.from_unified),
                end(copy.to_kind, copy.to_host, copy.to_unified),
            ]
        }};
    }
    let ends = match api {
        Api::Upload { blocks: false } => [Some(parameters.read::<Upload>()?.host), None],
        Api::Download { blocks: false } => [Some(parameters.read::<Download>()?.host), None],
        Api::CopyUnified => {
            parameters.read().map(|CopyUnified { to, from }| [Some(to), Some(from)])?
        }
        Api::Copy2D => ends_of!(Copy2D),
        Api::Copy3D => ends_of!(Copy3D),
        _ => return None,
    };
    Some(ends.into_iter().flatten().any(|address| !allocations.is_known_to_driver(address)))
}

pub fn touched(call: &Call) -> Option<Event<'static>> {
    let parameters = Lent(call.about.parameters);
    let (how, (device, host, bytes)) = match call.entry.api {
        Api::Upload { .. } => (
            Touch::Upload,
            parameters.read().map(|Upload { device, host, bytes }| (device, host, bytes))?,
        ),
        _ => (
            Touch::Download,
            parameters.read().map(|Download { device, host, bytes }| (device, host, bytes))?,
        ),
    };
    let (key, offset) = call.session.allocations.live().find(device)?;
    Some(Event::Touched { key, how, offset, bytes: Some(bytes), host })
}
