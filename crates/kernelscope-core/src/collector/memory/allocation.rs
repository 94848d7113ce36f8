//! What has happened to one live allocation. Moments are the generations of [`super::Buffers`].

use kernelscope_wire::{Access, Origin, Touch};

use super::KernelIndex;
use crate::collector::intervals::IntervalUnion;

pub struct Allocation {
    pub bytes: u64,
    pub access: Access,
    /// The call that first gave it to a kernel, or else the one that made it.
    pub call: u32,
    pub modelled_start: u64,
    pub replaces_one: bool,
    pub born: u64,
    pub transferred: u64,
    /// Sorted.
    pub kernels: Vec<KernelIndex>,
    /// Since the last launch that was given it.
    pub uploaded_bytes: u64,
    pub returned_bytes: u64,
    /// The download since then: its host address, start and length, and the kernel that counted it.
    pub download: Option<([u64; 3], Option<KernelIndex>)>,
    may_have_been_read: bool,
    used: IntervalUnion,
}

impl Allocation {
    pub fn new(bytes: u64, access: Access, origin: Origin, call: u32, born: u64) -> Self {
        let mut used = IntervalUnion::default();
        used.add(0, if origin == Origin::Empty { 0 } else { bytes });
        Self {
            bytes,
            access,
            call,
            modelled_start: 0,
            replaces_one: false,
            born,
            transferred: born,
            kernels: Vec::new(),
            uploaded_bytes: 0,
            returned_bytes: 0,
            download: None,
            may_have_been_read: matches!(origin, Origin::Shared | Origin::Addressable),
            used,
        }
    }

    pub fn touch(&mut self, how: Touch, start: u64, end: u64) {
        let (reads, writes) = match how {
            Touch::Upload | Touch::Write => (false, true),
            Touch::Download | Touch::Read => (true, false),
            Touch::Expose => (true, true),
        };
        self.may_have_been_read |= reads;
        let counts = match self.access {
            Access::ReadOnly => writes,
            // Copies and fills count, and an upload does not.
            Access::WriteOnly => how != Touch::Upload,
            Access::ReadWrite => false,
        };
        if counts || (how == Touch::Read && self.access == Access::ReadOnly) {
            self.used.add(start.min(self.bytes), end.min(self.bytes));
        }
    }

    /// The bytes that it is known to have needed.
    pub fn used_bytes(&self) -> Option<u64> {
        if self.kernels.is_empty() {
            return (!self.may_have_been_read).then_some(0);
        }
        let (used, uncertainty) = self.used.clone().total();
        let is_provable = self.access != Access::ReadWrite && uncertainty == 0;
        is_provable.then_some(used)
    }
}
