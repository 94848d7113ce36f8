//! A service on tokio that watches itself: once a second it reports on that second alone.
//!
//! `cargo run --release -p kernelscope --example service`

use std::time::Duration;

use kernelscope::{profile, scope};
use tokio::time::sleep;

#[profile]
async fn request(id: u64) {
    {
        scope!("database");
        sleep(Duration::from_millis(1 + id % 20)).await;
    }
    scope!("render");
    std::hint::black_box((0..1000).map(|row| format!("{id}:{row}")).collect::<String>());
}

#[tokio::main]
async fn main() {
    tokio::spawn(async {
        for id in 0.. {
            tokio::spawn(request(id));
            sleep(Duration::from_millis(2)).await;
        }
    });
    let mut earlier = kernelscope::report();
    for _ in 0..3 {
        sleep(Duration::from_secs(1)).await;
        let now = kernelscope::report();
        let second = now.since(&earlier);
        second.hot_spots(1).iter().for_each(|scope| println!("busiest  {scope}"));
        second
            .over_p95(Duration::from_millis(10))
            .iter()
            .for_each(|scope| println!("too slow {scope}"));
        earlier = now;
    }
}
