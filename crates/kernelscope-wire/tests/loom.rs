//! The lock-free code under every interleaving and every reordering that loom can model, within a
//! bound on preemptions. `scripts/test-models` runs these.
#![cfg(loom)]

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use kernelscope_wire::recent::{Found, Recent};
use kernelscope_wire::sync::AtomicU64;
use kernelscope_wire::totals::{Counter, Reading, Totals};
use kernelscope_wire::transport::{Arrival, Listener, Receiver, Sender};
use kernelscope_wire::{Clock, Event, HandOver};
use loom::thread;

fn model(preemptions: usize, test: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    (builder.preemption_bound, builder.max_branches) = (Some(preemptions), 100_000);
    // The threads of a model have small stacks unless they ask.
    let test = Arc::new(test);
    builder.check(move || {
        let test = Arc::clone(&test);
        spawn(move || test()).join().unwrap();
    });
}

fn spawn(work: impl FnOnce() + Send + 'static) -> thread::JoinHandle<()> {
    thread::Builder::new().stack_size(1 << 15).spawn(work).unwrap()
}

fn zeroes<T: FromIterator<AtomicU64>>(words: usize) -> T {
    (0..words).map(|_| AtomicU64::new(0)).collect()
}

fn connected() -> (Arc<Sender>, Receiver) {
    let folder = tempfile::tempdir().unwrap();
    let mut listener = Listener::bind(folder.path(), Clock::Monotonic).unwrap();
    let sender = Sender::connect(folder.path()).unwrap();
    let Some((_, Arrival::Events(receiver))) = listener.accept().pop() else {
        panic!("it did not arrive")
    };
    (sender.into(), receiver)
}

/// Drains once while `writer` runs and once after it, and returns the numbers in the events.
fn drained(mut receiver: Receiver, writer: thread::JoinHandle<()>) -> Vec<u64> {
    let mut seen = Vec::new();
    let mut note = |_, event: Event| match event {
        Event::Dropped { count } => seen.push(count),
        other => panic!("{other:?} was never sent"),
    };
    receiver.drain(&mut note);
    writer.join().unwrap();
    receiver.drain(&mut note);
    assert_eq!(receiver.losses().events, 0);
    seen
}

#[test]
fn a_streams_events_arrive_whole_once_and_in_order_across_chunks() {
    model(2, || {
        let (sender, receiver) = connected();
        let writer = spawn(move || {
            let mut stream = sender.stream();
            (1..=3).for_each(|count| stream.send(Event::Dropped { count }));
        });
        assert_eq!(drained(receiver, writer), [1, 2, 3]);
    });
}

#[test]
fn an_ordered_event_arrives_between_those_before_and_after_it() {
    model(2, || {
        let (sender, receiver) = connected();
        let writer = spawn(move || {
            let mut stream = sender.stream();
            stream.send(Event::Dropped { count: 1 });
            sender.send_ordered(Event::Dropped { count: 2 });
            stream.send(Event::Dropped { count: 3 });
        });
        assert_eq!(drained(receiver, writer), [1, 2, 3]);
    });
}

#[test]
fn a_reader_of_totals_sees_each_update_whole_or_not_at_all() {
    model(1, || {
        let words: Arc<[_]> = zeroes(400);
        let series = Totals(&words).add_series(1).unwrap();
        let own = Arc::clone(&words);
        let read = move || {
            let readings: Vec<Reading> =
                Totals(&own).read(Instant::now() + Duration::from_hours(1)).collect();
            assert!(
                readings.iter().all(|reading| reading[Counter::SelfNs] == reading[Counter::Bytes])
            );
            readings.iter().map(|reading| reading[Counter::Bytes]).sum::<u64>()
        };
        // Loom tries stale values only for a thread that runs after the writes, as this one first does.
        let meanwhile = read.clone();
        let reader = spawn(move || _ = meanwhile());
        for _ in 0..2 {
            Totals(&words).series(series).unwrap().update(|series| {
                series.add(Counter::SelfNs, 1);
                series.add(Counter::Bytes, 1);
            });
        }
        reader.join().unwrap();
        assert_eq!(read(), 2);
    });
}

#[test]
fn a_recent_id_has_its_own_words_or_is_known_to_be_overwritten() {
    model(3, || {
        let recent = Arc::new(Recent::<2>(zeroes(3)));
        recent.keep(1, [1, 1]);
        let own = Arc::clone(&recent);
        let writer = spawn(move || own.keep(2, [2, 2]));
        assert!([Found::Kept([1, 1]), Found::Overwritten].contains(&recent.find(1)));
        assert!([Found::Kept([2, 2]), Found::Never].contains(&recent.find(2)));
        writer.join().unwrap();
    });
}

#[test]
fn no_request_is_left_with_a_lock_that_nobody_holds() {
    model(3, || {
        let (lock, served) = (Arc::new(HandOver::new(())), Arc::new(AtomicU64::new(0)));
        let threads = [1, 2, 4].map(|request| {
            let (lock, served) = (Arc::clone(&lock), Arc::clone(&served));
            spawn(move || {
                let serve = |_: &mut (), request| _ = served.fetch_add(request, Relaxed);
                if !lock.try_serve(request, serve) {
                    lock.leave(request, serve);
                }
            })
        });
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        assert_eq!(served.load(Relaxed), 7);
    });
}
