//! Starting, from inside the program's first `cuInit`. Only CUPTI may be called there.

use std::path::{Path, PathBuf};
use std::sync::Once;

use kernelscope_cupti::layout::*;
use kernelscope_cupti::{DETAIL_VARIABLE, HOW_TO_GET_CUPTI, Record, candidates};

use super::cupti::{Cupti, Refusal};

use super::queries::Queries;
use super::records::Decoder;
use super::{Session, buffers, calls, flusher};
use crate::libraries::mappings;
use crate::process::Process;

/// It always says that it succeeded, so that CUDA starts either way.
#[allow(unsafe_code)]
#[unsafe(no_mangle)]
extern "C" fn InitializeInjection() -> i32 {
    static STARTED: Once = Once::new();
    if let Some(process) = Process::current()
        && let Some(Some(Err(reason))) = process.shield(|| {
            let mut outcome = None;
            STARTED.call_once(|| {
                crate::python::enter();
                outcome = Some(start(process));
            });
            outcome
        })
    {
        process
            .notice_of_loss(&format!("CUDA was started, and its work was not recorded. {reason}"));
    }
    1
}

fn start(process: &'static Process) -> Result<(), String> {
    let detail = std::env::var(DETAIL_VARIABLE).unwrap_or_default();
    if detail == "off" {
        process.notice("CUDA's work was not recorded, as `--cuda off` asks.");
        return Ok(());
    }
    let maps = mappings();
    let mut loaded: Vec<PathBuf> =
        maps.lines().filter_map(|line| Some(line[line.find('/')?..].into())).collect();
    loaded.dedup();

    let mut failure = format!("No CUPTI was found. {HOW_TO_GET_CUPTI}");
    for path in candidates(&loaded, |name| std::env::var_os(name)) {
        match Cupti::subscribe(&path, calls::on_call) {
            Ok(cupti) => return begin(cupti, &path, &maps, detail == "graphs", process),
            Err(Refusal::Status(CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)) => {
                return Err("CUPTI serves one profiler or debugger at a time, and another had it \
                            first. That one misses nothing. Turn it off to see CUDA here."
                    .into());
            }
            Err(refusal) => failure = explain(&path, refusal),
        }
    }
    Err(failure)
}

fn explain(path: &Path, refusal: Refusal) -> String {
    let path = path.display();
    match refusal {
        Refusal::Unloadable => {
            format!("{path} cannot be loaded as CUPTI 12 or 13. {HOW_TO_GET_CUPTI}")
        }
        Refusal::Status(status) => {
            format!(
                "{path} refused with error {status}; it may be newer than the driver. {HOW_TO_GET_CUPTI}"
            )
        }
    }
}

fn begin(
    cupti: Cupti,
    path: &Path,
    maps: &str,
    times_whole_graphs: bool,
    process: &'static Process,
) -> Result<(), String> {
    let no_thread = |error| format!("kernelscope cannot start a thread: {error}.");
    let queries =
        Queries::start(process).inspect_err(|_| cupti.unsubscribe()).map_err(no_thread)?;

    let session = process.cuda.get_or_init(|| Session {
        entries: calls::Entries::of(&cupti),
        cupti,
        queries,
        devices: Default::default(),
        allocations: Default::default(),
        sites: Default::default(),
        issued: Default::default(),
        decoder: Decoder::new().into(),
        buffers: Default::default(),
        flusher: Default::default(),
        has_own_allocator: Default::default(),
        unloads: Default::default(),
    });
    let cupti = &session.cupti;
    let [essential, others @ ..] = Record::KINDS;
    let records = cupti.set_buffers(buffers::on_request, buffers::on_complete);
    (records.and_then(|()| cupti.enable_records(essential)))
        .inspect_err(|_| cupti.unsubscribe())
        .map_err(|refusal| explain(path, refusal))?;
    let others =
        others.into_iter().chain(times_whole_graphs.then_some(CUPTI_ACTIVITY_KIND_GRAPH_TRACE));
    for kind in others.filter(|kind| cupti.enable_records(*kind).is_err()) {
        process.notice(&format!("CUPTI gives no records of kind {kind}, so copies, fills, pools or compiles are missing."));
    }
    // CUDA 13's runtime leaves it to the driver to refuse a launch, so its callbacks add only cost.
    let is_runtime_13 = maps.contains("libcudart.so.13") && !maps.contains("libcudart.so.12");
    for (domain, id) in session.entries.ids() {
        if domain != CUPTI_CB_DOMAIN_RUNTIME_API || !is_runtime_13 {
            cupti.enable_callback(domain, id);
        }
    }
    cupti.enable_callback(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING);
    cupti.enable_callback(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED);
    cupti.enable_callback(CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR);
    // Asking for names that do not exist has left an error, which is not the program's.
    cupti.last_error();
    flusher::start(session, process).inspect_err(|_| cupti.unsubscribe()).map_err(no_thread)
}
