//! What the calls that allocate, pin and free do to memory.

use kernelscope_cupti::Api;
use kernelscope_cupti::layout::*;
use kernelscope_wire::Origin;

use super::allocations::Allocation;
use super::calls::Call;
use super::cupti::Lent;
use crate::lock;
use crate::process::Process;

pub fn allocated(call: &Call, process: &Process) -> Option<()> {
    let parameters = Lent(call.about.parameters);
    let (address, bytes) = match call.entry.api {
        Api::Map => parameters.read().map(|Mapping { address, bytes }| (address, bytes))?,
        Api::AllocatePitched => {
            let AllocatePitched { address_at, pitch_at, rows } = parameters.read()?;
            (Lent(address_at).word(0)? as u64, rows.saturating_mul(Lent(pitch_at).word(0)? as u64))
        }
        _ => {
            let Allocate { address_at, bytes } = parameters.read()?;
            (Lent(address_at).word(0)? as u64, bytes)
        }
    };
    // Pooled and mapped memory outlives its context, and taking it anew is no churn.
    let (origin, context) = match matches!(call.entry.api, Api::AllocateOnStream | Api::Map) {
        true => (Origin::Shared, 0),
        false => (Origin::Addressable, call.about.context),
    };
    let device =
        if call.entry.api == Api::Map { first_mapping(call, address)? } else { call.device };
    let allocation = Allocation { bytes, device, context };
    (address != 0)
        .then(|| call.session.allocations.add(address, allocation, origin, call.id.0, process))
}

pub fn created(call: &Call) -> Option<()> {
    let Create { handle_at, properties } = Lent(call.about.parameters).read()?;
    let place = Lent(properties)
        .read::<Location>()
        .filter(|place| place.kind == CU_MEM_LOCATION_TYPE_DEVICE)?;
    lock(&call.session.allocations.created)
        .insert(Lent(handle_at).word(0)? as u64, (place.device, None));
    Some(())
}

pub fn released(call: &Call) -> Option<()> {
    lock(&call.session.allocations.created)
        .remove(&Lent(call.about.parameters).read::<Release>()?.handle)
        .map(drop)
}

/// The device of mapped memory, unless it is a peer's, the host's, or mapped already.
fn first_mapping(call: &Call, address: u64) -> Option<u32> {
    let allocations = &call.session.allocations;
    let mut created = lock(&allocations.created);
    let (device, mapped_at) =
        created.get_mut(&Lent(call.about.parameters).read::<Mapped>()?.handle)?;
    mapped_at
        .and_then(|earlier| allocations.live().find(earlier))
        .is_none()
        .then(|| *mapped_at = Some(address))?;
    Some(*device)
}

pub fn free(call: &Call, process: &Process) -> Option<()> {
    let parameters = Lent(call.about.parameters);
    let (address, bytes) = match call.entry.api {
        Api::Unmap => parameters.read().map(|Mapping { address, bytes }| (address, bytes))?,
        _ => (parameters.read::<Free>()?.address, 1),
    };
    call.session.allocations.free(address..address.checked_add(bytes)?, |_| true, process);
    Some(())
}

pub fn pinned(call: &Call) -> Option<()> {
    let parameters = Lent(call.about.parameters);
    let (address, bytes) = match call.entry.api {
        Api::Pin => parameters.read().map(|Pin { address, bytes }| (address, bytes))?,
        _ => {
            let AllocatePinned { address_at, bytes } = parameters.read()?;
            (Lent(address_at).word(0)? as u64, bytes)
        }
    };
    let allocation = Allocation { bytes, device: call.device, context: call.about.context };
    call.session.allocations.pin(address, allocation);
    Some(())
}

pub fn unpinned(call: &Call) -> Option<()> {
    call.session.allocations.unpin(Lent(call.about.parameters).read::<Unpin>()?.address);
    Some(())
}
