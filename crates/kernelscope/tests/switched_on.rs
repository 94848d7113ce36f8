//! Recording that is switched on while tasks are under way.
#![cfg(not(feature = "off"))]

use std::pin::pin;
use std::task::{Context, Waker};

use kernelscope::{profile, scope, set_enabled};

#[profile]
async fn serve() {
    set_enabled(true);
    for _ in 0..3 {
        scope!("request");
        tokio::task::yield_now().await;
    }
}

#[test]
fn a_task_that_began_unrecorded_leaves_no_scope_on_the_thread() {
    set_enabled(false);
    let mut task = pin!(serve());
    while task.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
        scope!("between polls");
    }
    let report = kernelscope::report();
    assert!(
        report.scope("serve").is_none()
            && report.scope("between polls").unwrap().parents.is_empty()
    );
    assert_eq!(report.scope("request").unwrap().count, 2);
}
