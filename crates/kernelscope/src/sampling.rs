//! Samples a thread while it is in a `#[kernel]`.

use kernelscope_core::profile::CPU_DEVICE;
use kernelscope_sampler::{Reader, Sample, Sampler, this_thread};
use kernelscope_scopes::heap::uncounted;
use kernelscope_scopes::{Name, record_sample};
use kernelscope_wire::Clock;

thread_local! {
    static SAMPLER: Option<Sampler> = uncounted(|| Sampler::new(this_thread(), Clock::Monotonic));
}

#[inline(always)]
pub fn begin() {
    let _ = SAMPLER.try_with(|sampler| sampler.iter().for_each(Sampler::resume));
}

#[inline(always)]
pub fn pause() {
    let _ = SAMPLER.try_with(|sampler| sampler.iter().for_each(Sampler::pause));
}

/// Gives `kernel` the samples that are waiting.
#[inline(always)]
pub fn hand_to(kernel: Name) {
    let _ = SAMPLER.try_with(|sampler| {
        sampler
            .as_ref()
            .and_then(|sampler| sampler.next().inspect(|first| record(kernel, *first, sampler)))
    });
}

#[cold]
fn record(kernel: Name, first: Sample, sampler: &Sampler) {
    uncounted(|| {
        let mut reader = Reader::default();
        for sample in std::iter::successors(Some(first), |_| sampler.next()) {
            record_sample(
                Name::Fixed(CPU_DEVICE),
                kernel,
                reader.code_at(sample.address),
                sample.cpu_ms,
            );
        }
    });
}
