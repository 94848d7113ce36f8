//! Launches, as they are made.

use std::sync::atomic::Ordering::Relaxed;

use kernelscope_cupti::Api;
use kernelscope_cupti::layout::*;
use kernelscope_wire::Event;

use super::Session;
use super::arguments::Arguments;
use super::calls::Call;
use super::cupti::Lent;
use super::issued::Work;
use super::sites::{Shape, Site, Source};
use crate::recorder::Recorder;

/// A launch whose call has not returned.
#[derive(Clone, Copy)]
pub struct Begun {
    site: &'static Site,
    arguments: Arguments,
}

fn parameters(call: &Call) -> Option<(Shape, Arguments)> {
    let (parameters, device) = (Lent(call.about.parameters), call.device);
    macro_rules! with_shape {
        ($of:expr, $arguments:expr) => {{
            let (grid, block) =
                ([$of.grid_x, $of.grid_y, $of.grid_z], [$of.block_x, $of.block_y, $of.block_z]);
            Some((Shape { device, grid, block, shared_bytes: $of.shared_bytes }, $arguments))
        }};
    }
    if call.entry.api == Api::LaunchEx {
        let LaunchEx { configuration, function, arguments, extra } = parameters.read()?;
        let configuration: Configuration = Lent(configuration).read()?;
        return with_shape!(
            configuration,
            Arguments { function, pointers: Lent(arguments), extra: Lent(extra) }
        );
    }
    let launch: Launch = parameters.read()?;
    let extra =
        if call.entry.api == Api::Launch { parameters.read::<LaunchExtra>()?.extra } else { 0 };
    with_shape!(
        launch,
        Arguments {
            function: launch.function,
            pointers: Lent(launch.arguments),
            extra: Lent(extra)
        }
    )
}

/// Before the driver has it, since its record may come before the call returns.
pub fn begin(call: &Call, recorder: &mut Recorder) -> Option<Begun> {
    let ((shape, arguments), name) = (parameters(call)?, Lent(call.about.symbol).text());
    let site =
        recorder.cuda.sites.site(name, shape, Source::Launch, call.session, recorder.process);
    call.issue(Work::Launch { site: site.id });
    Some(Begun { site, arguments })
}

/// For a launch that the driver has accepted or captured. CUPTI's records have a field for this
/// figure, but leave it 0.
#[inline]
pub fn ask_for_private_memory(
    call: &Call,
    Begun { site, arguments }: Begun,
    recorder: &mut Recorder,
) {
    let (function, context, device) = (arguments.function, call.about.context, call.device);
    if site.is_due_to_be_asked_about()
        && let Some(Some(bytes)) =
            call.session.queries.ask(move |driver| driver.private_bytes(function, context, device))
    {
        recorder.stream.send(Event::PrivateMemory { site: site.id, bytes });
    }
}

pub fn end(
    call: &Call,
    Begun { site, arguments }: Begun,
    succeeded: bool,
    recorder: &mut Recorder,
) {
    let (Call { session, start: at, .. }, Recorder { cuda, stream, .. }) = (*call, recorder);
    cuda.latest_kernel = Some(site.name);
    if !succeeded {
        cuda.driver_has_refused = true;
        return stream.send(Event::Refused { site: site.id, at });
    }
    session.flusher.awaited.fetch_add(1, Relaxed);
    let Some((keys, values)) = cuda.arguments.read(arguments, call) else {
        let process_bytes = session.allocations.bytes_on(call.device);
        return stream.send(Event::BlindLaunch { site: site.id, at, process_bytes });
    };
    stream.send(Event::Launch { site: site.id, at, memory: Some(keys) });
    if site.is_first_to_differ(values) {
        stream.send(Event::ValuesDiffer { site: site.id });
    }
}

/// One that was never begun: the runtime checks a launch's size without asking the driver.
pub fn refused_unseen(about: &Callback, session: &Session, recorder: &mut Recorder) {
    recorder.cuda.driver_has_refused = true;
    let shape = Shape { device: session.device_of(about, recorder), ..Shape::default() };
    let site = recorder
        .cuda
        .sites
        .site(Lent(about.symbol).text(), shape, Source::Launch, session, recorder.process)
        .id;
    recorder.stream.send(Event::Refused { site, at: recorder.process.clock.now() });
}
