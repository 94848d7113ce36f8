//! The collector and the report, fed events whose truth is known.

use kernelscope_core::profile::{Ending, Run};
use kernelscope_core::text::{Layout, kernel_detail, summary};
use kernelscope_core::{Collector, Merge, ProcessId, Profile, Report};
use kernelscope_wire::{
    ADDRESS_BIT, Access, BuildStep, Code, Event, Issue, Origin, Role, TickScale, Touch, Transfer,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const MS: u64 = 1_000_000;
const ALLOCATE: u32 = 0;
const WAIT: u32 = 1;

fn site(id: u32, name: &str, global: &'static [u64]) -> Event<'static> {
    Event::Site {
        id,
        device: 0,
        program: Some(0xabcd << 48),
        name: String::leak(name.into()),
        global,
        local: &[],
        local_memory_bytes: Some(0),
        private_memory_bytes: None,
    }
}

/// The profile of a run of one second. Each event comes with its thread.
fn replay_threads(events: &[(u32, Event)], dropped_from_journal: u64) -> Profile {
    let (mut collector, process) = started();
    events.iter().for_each(|(thread, event)| collector.sink(process)(*thread, *event));
    collector.set_dropped(process, dropped_from_journal, dropped_from_journal > 0);
    collector.snapshot(1000 * MS)
}

fn started() -> (Collector, ProcessId) {
    let ending = Some(Ending::Exit(0));
    let mut collector =
        Collector::new(Run { command: vec!["./app".into()], ending, ..Run::default() });
    let process = collector.start_process(1);
    let definitions = [
        Event::Process { name: "app" },
        Event::CallName {
            id: ALLOCATE,
            parent: None,
            role: Role::Allocate,
            name: "clCreateBuffer",
        },
        Event::CallName { id: WAIT, parent: None, role: Role::Wait, name: "clFinish" },
        Event::Device {
            id: 0,
            identity: "",
            name: "GPU",
            platform: "",
            driver: "",
            memory_bytes: None,
            largest_allocation_bytes: None,
            is_cpu: true,
        },
        site(0, "blur", &[512, 512]),
    ];
    definitions.into_iter().for_each(|event| collector.sink(process)(1, event));
    (collector, process)
}

fn allocate(key: u64, bytes: u64) -> Event<'static> {
    Event::Allocate {
        call: ALLOCATE,
        key,
        bytes,
        access: Access::ReadWrite,
        origin: Origin::Empty,
        at: 0,
    }
}

fn replay(events: &[Event]) -> Profile {
    replay_threads(&events.iter().map(|event| (1, *event)).collect::<Vec<_>>(), 0)
}

fn execution(site: u32, start_ms: u64, length_ms: u64, memory: &[u64]) -> [Event<'_>; 2] {
    let (start_ns, end_ns) = (start_ms * MS, (start_ms + length_ms) * MS);
    [
        Event::Launch { site, at: start_ns, memory: Some(memory) },
        Event::Completed {
            site,
            issue: Issue { call: WAIT, queue: 0, at: start_ns, queued_ns: start_ns - MS },
            start_ns,
            end_ns,
        },
    ]
}

fn typical() -> Profile {
    let (program, kind) = (0xabcd << 48, Transfer::HostToDevice);
    let mut events = vec![
        site(1, "blur", &[64]),
        site(2, "_ZN5image6reduceIfLi256EEEvPT_", &[64]),
        Event::Build {
            cache: "observed",
            api: "opencl",
            program: Some(program),
            step: BuildStep::Compile,
            succeeded: true,
            start: 0,
            end: 400 * MS,
        },
        Event::Call { name: ALLOCATE, start: 400 * MS, end: 401 * MS },
        allocate(8, 3 << 20),
        Event::TransferIssued { at: 0 },
        Event::Transferred {
            device: 0,
            issue: Issue { call: WAIT, ..Issue::default() },
            kind,
            bytes: Some(3 << 20),
            start_ns: 402 * MS,
            end_ns: 404 * MS,
        },
        Event::Call { name: WAIT, start: 500 * MS, end: 850 * MS },
        Event::Refused { site: 2, at: 0 },
        Event::Launch { site: 2, at: 900 * MS, memory: None },
    ];
    let runs = [(0, 500, 100), (0, 600, 50), (0, 650, 60), (1, 710, 10), (2, 720, 30)];
    events.extend(
        runs.into_iter().flat_map(|(site, start, length)| execution(site, start, length, &[8])),
    );
    replay(&events)
}

#[test]
fn the_summary_and_the_detail_read_as_agreed() {
    let mut report = Report::new(typical());
    let layout = Layout { width: 80, ..Layout::default() };
    let mut text = summary(&report, layout);
    report.kernels.truncate(1);
    text += &format!("\n{}", kernel_detail(&report, layout));
    assert_eq!(text, include_str!("typical.txt"), "\n{text}");
}

#[test]
fn text_fits_every_width() {
    let report = Report::new(typical());
    for width in 30..120 {
        let layout = Layout { width, ..Layout::default() };
        let text = summary(&report, layout) + &kernel_detail(&report, layout);
        assert!(text.lines().all(|line| line.chars().count() <= width), "at {width}:\n{text}");
    }
}

#[test]
fn statistics_display_as_one_line() {
    let report = Report::new(typical());
    let line =
        "kernel execution: 5 in 250 ms, median 50.0 ms, p95 100 ms, p99 100 ms, variation 68%";
    assert_eq!(report.operations[0].to_string(), line);
    assert_eq!(
        report.scopes[0].to_string(),
        "clFinish: 1 in 350 ms, mean 350 ms, p95 350 ms, p99 350 ms"
    );
    assert_eq!(
        report.kernels[0].average_execution_time(),
        Some(std::time::Duration::from_millis(55))
    );
}

#[test]
fn threads_that_wait_together_count_once_and_an_open_wait_counts_to_the_end() {
    let wait = |start, end| Event::Call { name: WAIT, start: start * MS, end: end * MS };
    let enter = |at| Event::Enter { name: WAIT, at: at * MS };
    let events =
        [(1, enter(0)), (2, enter(50)), (1, wait(0, 100)), (3, enter(900)), (2, wait(50, 200))];
    assert_eq!(Report::new(replay_threads(&events, 0)).run.host.waiting_ms, Some(300.0));
}

#[test]
fn a_reused_handle_is_a_new_buffer_and_an_unknown_address_gives_no_sample() {
    let events = [
        &[allocate(8, 100)][..],
        &execution(0, 10, 1, &[8, 0xdead0]),
        &[Event::Free { key: 8, at: 0 }, Event::Free { key: 16, at: 0 }, allocate(8, 300)],
        &execution(0, 20, 1, &[8, 0xdead0]),
        &execution(0, 30, 1, &[8, ADDRESS_BIT | 64]),
    ];
    let report = Report::new(replay(&events.concat()));
    let (row, memory) = (&report.memory[0], &report.device_memory);
    assert_eq!((row.sample_count, row.average_memory_usage), (2, Some(200.0)));
    assert_eq!((memory.peak_live_bytes, memory.unmatched_frees), (Some(300), 1));
}

#[test]
fn a_lost_free_does_not_look_like_a_leak() {
    let [launch, end] = execution(0, 10, 1, &[8]);
    let events = [allocate(8, 100), launch, end];
    let report = Report::new(replay_threads(&events.map(|event| (1, event)), 1));
    assert_eq!((report.device_memory.live_bytes, report.memory[0].peak_memory_usage), (None, None));
    assert_eq!(report.run.lost.dropped, 1);
}

#[test]
fn merging_adds_counts_and_keeps_the_largest_peak_and_the_earliest_first_execution() {
    let mut merged = typical();
    let early = [&[allocate(8, 1)][..], &execution(0, 5, 7, &[8])];
    merged.merge_from(&replay(&early.concat()));
    let mut file = Vec::new();
    merged.write(&mut file).unwrap();
    assert_eq!(Profile::read(&file[..]).unwrap(), merged);
    let report = Report::new(merged);
    let blur = &report.kernels[0];
    assert_eq!((blur.total_executions, blur.first_execution_ms), (5, Some(7.0)));
    assert_eq!(report.device_memory.peak_live_bytes, Some(3 << 20));
    assert_eq!(report.run.devices[0].idle_ms, Some(2000.0 - 252.0 - 7.0));
}

#[test]
fn names_beyond_the_limit_are_counted_together() {
    let mut events = Vec::new();
    for id in 1..200_010 {
        events.extend([site(id, &format!("k{id}"), &[]), Event::Refused { site: id, at: 0 }]);
    }
    let profile = replay(&events);
    assert_eq!(profile.lost.names_over_limit, 10);
    let kernels = &profile.devices.values().next().unwrap().kernels;
    assert_eq!(kernels[kernelscope_wire::OVER_LIMIT_NAME].failed, 10);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 500, ..Default::default() })]

    /// The program can write anything into the shared memory.
    #[test]
    fn nonsense_gives_a_report_that_can_be_shown(
        records in prop::collection::vec(
            (0..30u64, 0..3u64, prop::collection::vec(prop_oneof![0..4u64, any::<u64>(), Just(u64::MAX)], 0..6)),
            0..400,
        ),
    ) {
        let mut events = Vec::new();
        for (kind, id, body) in &records {
            Event::decode(kind | id << 32, body, |event| events.push(event));
        }
        let report = Report::new(replay(&events));
        prop_assert!(summary(&report, Layout::default()).starts_with("./app\n"));
        prop_assert!(serde_json::to_string(&report).is_ok());
    }
}

#[test]
fn a_download_counts_for_the_last_kernel_that_had_the_buffer() {
    let download =
        Event::Touched { key: 8, how: Touch::Download, offset: 0, bytes: Some(100), host: 1 };
    let round = [&execution(0, 5, 1, &[8])[..], &execution(1, 7, 1, &[8]), &[download]].concat();
    let report = Report::new(replay(
        &[vec![site(1, "last", &[1]), allocate(8, 100)], round.repeat(5)].concat(),
    ));
    let is_downloaded = |name| {
        report
            .kernel_memory(name)
            .unwrap()
            .access_patterns
            .iter()
            .flatten()
            .any(|p| p.name() == "downloaded_each_launch")
    };
    assert_eq!(["blur", "last"].map(is_downloaded), [false, true]);
}

#[test]
fn a_sample_goes_to_the_kernel_that_was_running_and_to_neither_of_two() {
    let packed = Code::Packed { bits: 256, lanes: 8, gathers: false };
    let sample =
        |at_ms, code: Code| Event::Sample { at: at_ms * MS, cpu_ms: 40, code: code.into() };
    let widths = |second_start_ms| {
        let samples = [site(1, "other", &[1]), sample(30, packed), sample(80, Code::Scalar)];
        let events =
            [&samples[..], &execution(0, 10, 50, &[]), &execution(1, second_start_ms, 70, &[])];
        let report = Report::new(replay(&events.concat()));
        ["blur", "other"].map(|name| report.kernel(name).unwrap().vector_width)
    };
    assert_eq!((widths(70), widths(20)), ([Some(256), Some(0)], [None, None]));
}

#[test]
fn a_buffer_of_the_peak_names_the_scope_that_used_it() {
    let name = |id, parent, name| Event::CallName { id, parent, role: Role::Other, name };
    let solve = [name(2, None, "solve"), name(3, Some(2), "launch"), allocate(8, 100)];
    let call = Event::Call { name: 3, start: 0, end: 1 };
    let report = Report::new(replay(&[&solve[..], &[call], &execution(0, 5, 1, &[8])].concat()));
    assert_eq!(report.device_memory.peak_buffers.unwrap()[0].scope.as_deref(), Some("solve"));
}

#[test]
fn a_window_has_the_commands_issued_in_it_and_the_busy_time_inside_it() {
    let (mut collector, process) = started();
    let launch = |at| Event::Launch { site: 0, at: at * MS, memory: None };
    // The device's clock is a second ahead.
    let end = |at: u64, start: u64, end: u64| {
        let issue = Issue { call: WAIT, queue: 0, at: at * MS, queued_ns: (1000 + at) * MS };
        Event::Completed {
            site: 0,
            issue,
            start_ns: (1000 + start) * MS,
            end_ns: (1000 + end) * MS,
        }
    };
    let send = |collector: &mut Collector, events: &[Event]| {
        events.iter().for_each(|event| collector.sink(process)(1, *event))
    };
    send(&mut collector, &[launch(10), Event::Enter { name: WAIT, at: 20 * MS }]);
    collector.open_window(100 * MS, 100 * MS);
    collector.set_scale(TickScale::NANOSECONDS.starting_at(100 * MS));
    let wait = Event::Call { name: WAIT, start: 20 * MS, end: 130 * MS };
    send(&mut collector, &[launch(110), end(110, 140, 145), wait, end(10, 90, 130), launch(150)]);
    collector.close_window(200 * MS);
    send(&mut collector, &[launch(210), end(210, 211, 212), end(150, 190, 260)]);

    let report = Report::new(collector.snapshot(100 * MS));
    let (kernel, run) = (&report.kernels[0], &report.run);
    assert_eq!(
        (kernel.total_executions, kernel.total_execution_time_ms, run.lost),
        (2, Some(75.0), Default::default())
    );
    assert_eq!(
        (run.devices[0].busy_ms, run.host.waiting_ms),
        (Some(30.0 + 5.0 + 10.0), Some(30.0))
    );
}
