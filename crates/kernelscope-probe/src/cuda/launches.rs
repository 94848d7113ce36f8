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
use super::sites::Shape;
use crate::recorder::Recorder;

/// Its size, its stream and its arguments.
fn parameters(call: &Call) -> Option<(Shape, usize, Arguments)> {
    let (parameters, device) = (Lent(call.about.parameters), call.device);
    macro_rules! shape_and_stream {
        ($of:expr, $arguments:expr) => {{
            let (grid, block) =
                ([$of.grid_x, $of.grid_y, $of.grid_z], [$of.block_x, $of.block_y, $of.block_z]);
            Some((
                Shape { device, grid, block, shared_bytes: $of.shared_bytes },
                $of.stream,
                $arguments,
            ))
        }};
    }
    if call.entry.api == Api::LaunchEx {
        let LaunchEx { configuration, function, arguments, extra } = parameters.read()?;
        let configuration: Configuration = Lent(configuration).read()?;
        return shape_and_stream!(
            configuration,
            Arguments { function, pointers: Lent(arguments), extra: Lent(extra) }
        );
    }
    let launch: Launch = parameters.read()?;
    let extra =
        if call.entry.api == Api::Launch { parameters.read::<LaunchExtra>()?.extra } else { 0 };
    shape_and_stream!(
        launch,
        Arguments {
            function: launch.function,
            pointers: Lent(launch.arguments),
            extra: Lent(extra)
        }
    )
}

/// Before the driver has it, since its record may come before the call returns.
pub fn begin(call: &Call, recorder: &mut Recorder) -> Option<(u32, Arguments)> {
    // A captured launch only becomes a node of a graph.
    let (shape, _, arguments) =
        parameters(call).filter(|(_, stream, _)| !call.is_captured(*stream))?;
    let site =
        recorder.cuda.sites.site(Lent(call.about.symbol), shape, call.session, recorder.process);
    recorder.cuda.latest_kernel = Some(site.name);
    call.issue(Work::Launch { site: site.id });
    Some((site.id, arguments))
}

pub fn end(
    call: &Call,
    (site, arguments): (u32, Arguments),
    succeeded: bool,
    recorder: &mut Recorder,
) {
    let (Call { session, start: at, .. }, Recorder { cuda, stream, .. }) = (*call, recorder);
    if !succeeded {
        cuda.driver_has_refused = true;
        return stream.send(Event::Refused { site, at });
    }
    session.flusher.awaited.fetch_add(1, Relaxed);
    stream.send(match cuda.arguments.keys(arguments, session) {
        Some(keys) => Event::Launch { site, at, memory: Some(keys) },
        None => Event::BlindLaunch {
            site,
            at,
            process_bytes: session.allocations.bytes_on(call.device),
        },
    });
}

/// One that was never begun: the runtime checks a launch's size without asking the driver.
pub fn refused_unseen(about: &Callback, session: &Session, recorder: &mut Recorder) {
    recorder.cuda.driver_has_refused = true;
    let shape = Shape { device: session.device_of(about, recorder), ..Shape::default() };
    let site = recorder.cuda.sites.site(Lent(about.symbol), shape, session, recorder.process).id;
    recorder.stream.send(Event::Refused { site, at: recorder.process.clock.now() });
}
