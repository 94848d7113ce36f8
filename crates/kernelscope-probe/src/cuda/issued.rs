//! What the recent calls issued, by correlation id, for when their records arrive.

use kernelscope_wire::recent::{Found, Recent};

const SLOTS: usize = 1 << 19;
const IS_LAUNCH: u64 = 1 << 63;

pub struct Issued(Recent<4>);

#[derive(Clone, Copy)]
pub struct Origin {
    pub call: u32,
    /// When the call began, in ticks and by CUPTI's clock.
    pub at: u64,
    pub at_ns: u64,
    pub work: Work,
}

#[derive(Clone, Copy)]
pub enum Work {
    /// It has been counted.
    Launch { site: u32 },
    /// A graph or a transfer, and what the process held on the device.
    Other { process_bytes: u64 },
}

impl Default for Issued {
    fn default() -> Self {
        Self(Recent(bytemuck::zeroed_slice_box(5 * SLOTS)))
    }
}

impl Issued {
    #[inline]
    pub fn note(&self, correlation: u32, Origin { call, at, at_ns, work }: Origin) {
        let work = match work {
            Work::Launch { site } => IS_LAUNCH | u64::from(site),
            Work::Other { process_bytes } => process_bytes & !IS_LAUNCH,
        };
        self.0.keep(correlation, [call.into(), at, at_ns, work]);
    }

    #[inline]
    pub fn find(&self, correlation: u32) -> Found<Origin> {
        self.0.find(correlation).map(|[call, at, at_ns, work]| {
            let work = match work & IS_LAUNCH {
                0 => Work::Other { process_bytes: work },
                _ => Work::Launch { site: work as u32 },
            };
            Origin { call: call as u32, at, at_ns, work }
        })
    }
}
