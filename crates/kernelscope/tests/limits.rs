//! Memory stays bounded. One test, because it measures the whole process.
#![cfg(target_os = "linux")]

use kernelscope::scope;

fn resident_mib() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let kib = status.split_once("VmRSS:").unwrap().1.split_whitespace().next().unwrap();
    kib.parse::<u64>().unwrap() / 1024
}

#[test]
fn short_threads_and_a_million_names_stay_under_the_cap() {
    let start = resident_mib();
    for _ in 0..20_000 {
        std::thread::spawn(|| drop(kernelscope::Timer::start("thread"))).join().unwrap();
    }
    assert!(resident_mib() - start < 4);

    for name in 0..1_000_000 {
        scope!("name {name}");
    }
    assert!(resident_mib() - start < 128);
    let report = kernelscope::report();
    assert_eq!(report.scopes.iter().map(|scope| scope.count).sum::<u64>(), 1_020_000);
    let over = report.run.lost.names_over_limit;
    assert_eq!((over, report.scope("(names over the limit)").unwrap().count), (950_001, over));
    assert!(report.to_string().contains("950,001 names over the limit"));
    assert_eq!(report.scope("thread").unwrap().allocation_count, None);
}
