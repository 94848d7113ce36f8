//! Async scopes on tokio.

use std::cell::Cell;
use std::collections::HashSet;
use std::pin::pin;
use std::sync::mpsc;
use std::task::{Context, Waker};
use std::thread;
use std::time::Duration;

use kernelscope::{InScope, Parent, Report, TrackingAllocator, isolated, profile, scope};
use tokio::task::yield_now;

#[global_allocator]
static ALLOC: TrackingAllocator = TrackingAllocator::system();

fn on_tokio<F: Future>(work: impl FnOnce() -> F) -> Report {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(4).enable_time().build();
    isolated(|| _ = runtime.unwrap().block_on(work())).1
}

#[profile]
async fn step() {
    yield_now().await;
    drop(std::hint::black_box(vec![0u8; 100]));
}

#[profile]
async fn request(kind: &'static str) -> Result<Box<dyn Send>, std::num::ParseIntError> {
    for _ in 0..10 {
        scope!("{kind} phase");
        step().await;
    }
    if "7".parse::<u8>()? == 7 {
        return Ok(Box::new(()));
    }
    Ok(Box::new(0))
}

#[test]
fn interleaved_tasks_keep_their_own_parents() {
    let report = on_tokio(|| {
        async {
            let spawn = |kind| tokio::spawn(Parent::current().wrap(request(kind)));
            for task in ["read", "write"].repeat(100).into_iter().map(spawn).collect::<Vec<_>>() {
                assert!(task.await.unwrap().is_ok());
            }
        }
        .in_scope("server")
    });
    let tree: HashSet<_> =
        report.call_tree.iter().map(|n| (n.depth, &*n.stats.name, n.stats.count)).collect();
    let expected = [
        (0, "server", 1),
        (1, "request", 200),
        (2, "read phase", 1000),
        (2, "write phase", 1000),
        (3, "step", 1000),
    ];
    assert_eq!(tree, expected.into());
    assert!(report.scopes.iter().all(|scope| scope.open_count == 0));
}

#[test]
fn a_task_that_every_poll_moves_to_a_new_thread_is_exact() {
    let ((), report) = isolated(|| {
        let mut task = Box::pin(Parent::current().wrap(request("moved")));
        let mut poll = || task.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending();
        while thread::scope(|threads| threads.spawn(&mut poll).join().unwrap()) {}
    });
    let request = report.scope("request").unwrap();
    assert_eq!((request.count, request.total_allocations), (1, Some(1000)));
    assert_eq!(report.scope("step").unwrap().parents, ["moved phase"]);
    let self_ms: f64 = report.scopes.iter().map(|scope| scope.self_ms.unwrap()).sum();
    assert!((self_ms - request.polled_ms.unwrap()).abs() < 1e-4, "{report}");
}

#[test]
fn waiting_is_elapsed_time_and_not_polled_time() {
    let report =
        on_tokio(|| async { tokio::time::sleep(Duration::from_millis(200)).await }.in_scope("nap"));
    let nap = report.scope("nap").unwrap();
    assert!(nap.total_ms >= Some(199.0) && nap.polled_ms < Some(100.0), "{report}");
}

#[test]
fn a_cancelled_task_ends_its_scopes_and_leaves_none_on_the_thread() {
    let ((), report) = isolated(|| {
        {
            let task = pin!(request("cancelled"));
            assert!(task.poll(&mut Context::from_waker(Waker::noop())).is_pending());
            scope!("between polls");
        }
        scope!("afterwards");
    });
    assert!(report.scopes.iter().all(|scope| (scope.count, scope.open_count) == (1, 0)));
    assert_eq!(report.scopes.len(), 5);
    assert!(
        ["between polls", "afterwards"].iter().all(|name| report
            .scope(name)
            .unwrap()
            .parents
            .is_empty())
    );
}

struct Loud(&'static str, mpsc::Sender<&'static str>, Cell<u8>);

impl Drop for Loud {
    fn drop(&mut self) {
        self.1.send(self.0).unwrap();
    }
}

macro_rules! consume {
    ($(#[$attribute:meta])? $name:ident) => {
        $(#[$attribute])?
        async fn $name(self, _: Loud, (read, _): (Loud, Loud), mut _unused: Loud) {
            let _local = Loud("local", self.1.clone(), read.2.clone());
            yield_now().await;
        }
    };
}

impl Loud {
    consume!(plainly);
    consume!(
        #[profile]
        profiled
    );
}

#[profile]
#[allow(dead_code, reason = "it only has to compile")]
async fn forever() -> ! {
    loop {
        yield_now().await;
    }
}

#[tokio::test]
async fn arguments_need_not_be_sync_and_are_dropped_in_the_same_order() {
    let (sender, dropped) = mpsc::channel();
    let new = |name| Loud(name, sender.clone(), Cell::new(0));
    tokio::spawn(new("self").plainly(new("a"), (new("b"), new("c")), new("d"))).await.unwrap();
    let expected: Vec<_> = dropped.try_iter().collect();
    tokio::spawn(new("self").profiled(new("a"), (new("b"), new("c")), new("d"))).await.unwrap();
    assert_eq!((dropped.try_iter().collect::<Vec<_>>(), 6), (expected.clone(), expected.len()));
}

#[async_trait::async_trait]
trait Service {
    async fn call(&self);
}

#[async_trait::async_trait]
impl Service for u64 {
    #[profile(name = "call")]
    async fn call(&self) {
        scope!("inside");
        tokio::time::sleep(Duration::from_millis(*self)).await;
    }
}

#[test]
fn an_async_trait_method_is_timed_to_its_end() {
    let report = on_tokio(|| 50.call());
    assert!(report.scope("call").unwrap().total_ms >= Some(49.0), "{report}");
    assert_eq!(report.scope("inside").unwrap().parents, ["call"]);
}
