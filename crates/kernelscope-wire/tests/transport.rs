//! Events arrive whole and in causal order, or are counted as lost.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use kernelscope_wire::transport::{Arrival, Listener, Losses, Receiver, Sender};
use kernelscope_wire::{Clock, Event};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn connected() -> (Sender, Receiver) {
    let directory = tempfile::tempdir().unwrap();
    // Longer than a socket's path may be.
    let deep = directory.path().join("d".repeat(200));
    std::fs::create_dir(&deep).unwrap();
    let mut listener = Listener::bind(&deep, Clock::best()).unwrap();
    let sender = Sender::connect(&deep).unwrap();
    let Some((pid, Arrival::Events(receiver))) = listener.accept().pop() else { panic!() };
    assert_eq!(pid, std::process::id());
    (sender, receiver)
}

#[test]
fn an_event_never_arrives_before_the_definition_that_another_thread_sent() {
    const DEFINITIONS: u64 = 30_000;
    let (sender, mut receiver) = connected();
    let defined = AtomicU64::new(0);
    let (mut known, mut uses) = (0, [0; 3]);
    let mut check = |_, event: Event| match event {
        Event::Free { key, .. } => {
            assert_eq!(key, known + 1);
            known = key;
        }
        Event::Call { name, start: needs, end: position } => {
            assert!(needs <= known, "{needs} used while only {known} are defined");
            assert_eq!(position, uses[name as usize], "a stream lost its order");
            uses[name as usize] += 1;
        }
        other => panic!("{other:?}"),
    };
    std::thread::scope(|scope| {
        let (sender, defined) = (&sender, &defined);
        let mut writers = vec![scope.spawn(move || {
            for key in 1..=DEFINITIONS {
                assert!(sender.send_ordered(Event::Free { key, at: 0 }));
                defined.store(key, SeqCst);
            }
        })];
        writers.extend((0..3).map(|name| {
            scope.spawn(move || {
                let mut stream = sender.stream();
                for end in 0..200_000 {
                    stream.send(Event::Call { name, start: defined.load(SeqCst), end });
                }
            })
        }));
        while !writers.iter().all(|writer| writer.is_finished()) {
            receiver.drain(&mut check);
        }
    });
    receiver.drain(&mut check);
    assert_eq!((known, uses), (DEFINITIONS, [200_000; 3]));
    assert_eq!(receiver.losses(), Losses::default());
}

#[test]
fn a_use_arrives_before_the_free_that_followed_it() {
    let (sender, mut receiver) = connected();
    let mut streams = [sender.stream(), sender.stream()];
    for key in 0..5_000 {
        streams[key as usize % 2].send(Event::Enter { name: 0, at: key });
        sender.send_ordered(Event::Free { key, at: 0 });
    }
    let mut order = Vec::new();
    receiver.drain(|_, event| match event {
        Event::Enter { at, .. } => order.push(2 * at),
        Event::Free { key, .. } => order.push(2 * key + 1),
        other => panic!("{other:?}"),
    });
    assert_eq!(order, (0..10_000).collect::<Vec<_>>());
}

#[test]
fn with_nobody_reading_the_overflow_is_counted_and_the_journal_still_has_room() {
    const SENT: u64 = 2_000_000;
    let (sender, mut receiver) = connected();
    let mut stream = sender.stream();
    (0..SENT).for_each(|end| stream.send(Event::Call { name: 0, start: 0, end }));
    assert!(sender.send_ordered(Event::Free { key: 1, at: 0 }));
    let mut received = 0;
    receiver.drain(|_, _| received += 1);
    let losses = receiver.losses();
    assert!(losses.events > 0 && !losses.from_journal);
    assert_eq!(received + losses.events, SENT + 1);

    stream.send(Event::Counted { name: 7 });
    assert!(receiver.drain(|_, event| assert_eq!(event, Event::Counted { name: 7 })));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn an_event_decodes_to_itself(
        id: u32, program: Option<u64>, name: String, global: Vec<u64>, bytes: Option<u64>,
    ) {
        let event = Event::Site {
            id, device: !id, program, name: &name, global: &global, local: &[],
            local_memory_bytes: bytes, private_memory_bytes: None,
        };
        let mut words = Vec::new();
        event.encode(|word| words.push(word));
        prop_assert_eq!(words.len(), event.words());
        prop_assert_eq!(words.len(), 1 + Event::body_words(words[0]));
        let mut decoded = None;
        Event::decode(words[0], &words[1..], |event| decoded = Some(event));
        prop_assert_eq!(decoded, Some(event));
    }

    #[test]
    fn noise_decodes_to_nothing_or_to_an_event_of_its_length(
        kind in 0..32u64, body in prop::collection::vec(prop_oneof![0..4u64, any::<u64>()], 0..8),
    ) {
        let mut words = None;
        let decoded = Event::decode(kind, &body, |event| words = Some(event.words()));
        prop_assert_eq!(words, decoded.map(|()| 1 + body.len()));
    }
}
