//! Runs that others watch or start: `top` in a real terminal, Prometheus, and Open MPI.

mod support;

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

use serde_json::Value;
use support::{
    Driver, KERNELSCOPE, Running, Setting, assert_fails, number, program, succeed, tool, wait_until,
};

fn get(address: &str, path: &str) -> Option<String> {
    let (mut stream, mut reply) = (TcpStream::connect(address).ok()?, String::new());
    write!(stream, "GET {path} HTTP/1.0\r\n\r\n").ok()?;
    stream.read_to_string(&mut reply).ok()?;
    Some(reply.split_once("\r\n\r\n")?.1.into())
}

/// Also returns the address that it serves on.
fn serving(setting: &Setting, arguments: &[&str]) -> (Running, String) {
    let mut run = Running::phases(
        setting
            .many(&["--metrics-listen", "0", "-o", "run.kscope"], arguments)
            .stderr(Stdio::piped()),
    );
    let line = BufReader::new(run.0.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    (run, line.split('/').nth(2).unwrap().into())
}

#[test]
fn prometheus_scrapes_a_run_and_finds_the_same_p99() {
    const NAME: &str = "odd \"name\" \\ with\nlines";
    let mut random = fastrand::Rng::with_seed(1);
    let setting =
        Setting::scripted((1..=5000).map(|second| {
            (second << 30, (second << 30) + (2e4 / random.f64().max(1e-4)) as u64, 0)
        }));
    let (run, address) = serving(&setting, &["phases", "5000", NAME, "wait", "--secret"]);
    assert!(address.starts_with("127.0.0.1:"));

    fs::write(setting.path("scrape.yml"), format!("scrape_configs: [{{job_name: k, scrape_interval: 1s, static_configs: [{{targets: ['{address}']}}]}}]")).unwrap();
    let own = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let options = ["--config.file=scrape.yml", &format!("--web.listen-address={own}")];
    let _server = Running(
        setting
            .command(tool("prometheus/usr/bin/prometheus"), &options)
            .arg("--storage.tsdb.path=data")
            .stderr(Stdio::null())
            .spawn()
            .unwrap(),
    );
    let ask = |query: &str| {
        let answer: Value =
            serde_json::from_str(&get(&own, &format!("/api/v1/query?query={query}"))?).ok()?;
        let row = &answer["data"]["result"][0];
        Some((
            row["metric"]["kernel"].as_str()?.to_owned(),
            row["value"][1].as_str()?.parse::<f64>().ok()?,
        ))
    };
    wait_until("it has scraped every launch", || {
        ask("kernelscope_kernel_duration_seconds_count") == Some((NAME.into(), 5000.0))
    });
    let (_, p99) =
        ask("histogram_quantile(0.99,kernelscope_kernel_duration_seconds_bucket)").unwrap();
    assert!(!get(&address, "/metrics").unwrap().contains("secret"));
    run.finish();
    let ours = number(&setting.report(&["run.kscope"]).kernel(NAME)["timing"]["p99_duration_ms"]);
    assert!((1e3 * p99 / ours - 1.0).abs() < 0.05, "{p99} {ours}");
}

#[test]
fn series_are_bounded_and_scrapers_that_never_read_hold_nothing_up() {
    let setting = Setting::new(Driver::Null);
    let names: Vec<_> =
        (0..2000).map(|number| format!("{}{number}{}", "x".repeat(100), "y".repeat(100))).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    let (mut run, address) =
        serving(&setting, &[&["phases", "10"][..], &names, &["wait"], &names].concat());
    wait_until("all kernels are known", || {
        get(&address, "/metrics").unwrap().contains("kernels_left_out 1")
    });
    let text = get(&address, "/metrics").unwrap();
    let series: Vec<_> = text
        .lines()
        .filter(|line| !line.starts_with('#'))
        .map(|line| line.rsplit_once(' ').unwrap().0)
        .collect();
    assert!(
        series.len() < 13_000
            && series.iter().collect::<std::collections::HashSet<_>>().len() == series.len()
    );

    let stuck: Vec<_> = (0..8).map(|_| TcpStream::connect(&address).unwrap()).collect();
    stuck.iter().for_each(|mut stream| {
        stream.write_all("GET /metrics HTTP/1.1\r\n\r\n".repeat(20).as_bytes()).unwrap()
    });
    run.go_on();
    run.finish();
    assert_eq!(setting.report(&["run.kscope"]).launches(), 40_000);
}

#[test]
fn a_port_in_use_is_found_out_before_the_program_starts() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    assert_fails(
        &mut Setting::new(Driver::Null).kernelscope(&["run", "--metrics-listen", &port, "true"]),
        125,
        "cannot listen on 127.0.0.1:",
    );
}

#[test]
fn four_ranks_of_open_mpi_merge_to_the_exact_totals_and_name_the_slowest() {
    let setting = Setting::new(Driver::Pocl)
        .with("OMPI_ALLOW_RUN_AS_ROOT", "1")
        .with("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1");
    let work = "exec \"$0\" steady $((10 + OMPI_COMM_WORLD_RANK)) $((OMPI_COMM_WORLD_RANK == 2 ? 300000 : 100))";
    let arguments = [
        "--oversubscribe",
        "--host",
        "localhost:4",
        "-n",
        "4",
        KERNELSCOPE,
        "run",
        "-o",
        "job.kscope",
        "--",
        "sh",
        "-c",
        work,
    ];
    succeed(setting.command("mpirun", &arguments).arg(program("many")));

    let alone = |rank| {
        number(
            &setting.report(&[&format!("job.rank{rank}.kscope")]).kernel("spin")["total_execution_time_ms"],
        )
    };
    let (totals, merged) = ([0, 1, 2, 3].map(alone), setting.report(&["."]));
    let spin = merged.kernel("spin");
    assert_has!(spin, { "total_executions": 46 });
    assert_has!(spin["ranks"], { "count": 4, "slowest_rank": 2, "slowest_ms": totals[2] });
    assert!((number(&spin["total_execution_time_ms"]) - totals.iter().sum::<f64>()).abs() < 1e-9);
    assert!(succeed(&mut setting.kernelscope(&["report", "."])).contains("slowest rank"));
    // They are one run, not four repeats.
    assert!(succeed(&mut setting.kernelscope(&["diff", ".", "."])).starts_with("Base: 1 run."));
}

struct Terminal<'a>(&'a Setting);

impl Terminal<'_> {
    fn tmux(&self, arguments: &[&str]) -> Command {
        let mut command = self.0.command("tmux", &["-u", "-f", "/dev/null", "-S", "tmux"]);
        command.args(arguments);
        command
    }

    fn shows(&self, what: &str, is_so: impl Fn(&str) -> bool) {
        wait_until(what, || is_so(&succeed(&mut self.tmux(&["capture-pane", "-p"]))));
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        let _ = self.tmux(&["kill-server"]).output();
    }
}

#[test]
fn top_shows_the_last_seconds_or_the_whole_run() {
    let setting = Setting::new(Driver::Null);
    let mut run =
        Running::phases(&mut setting.many(
            &["-o", "/dev/null"],
            &["phases", "10", "at_first", "wait", "later\x1b[2J", "wait"],
        ));
    let (terminal, pid) = (Terminal(&setting), run.0.id().to_string());
    succeed(&mut terminal.tmux(&[
        "new-session",
        "-d",
        "-x",
        "100",
        "-y",
        "30",
        "sh",
        "-c",
        "\"$0\" top $1; echo status $?; read line",
        KERNELSCOPE,
        &pid,
    ]));
    let has_row = |screen: &str, name: &str| {
        screen.lines().any(|line| line.starts_with(&format!("  {name}")))
    };
    terminal.shows("it has begun", |screen| screen.contains("phases"));
    terminal.shows("the first kernel is old", |screen| {
        screen.contains("the last") && !has_row(screen, "at_first")
    });
    run.go_on();
    terminal.shows("the later kernel is there alone", |screen| {
        has_row(screen, "later\\u{1b}[2J") && !has_row(screen, "at_first")
    });
    succeed(&mut terminal.tmux(&["send-keys", "w"]));
    terminal
        .shows("both are there", |screen| has_row(screen, "later") && has_row(screen, "at_first"));
    run.finish();
    terminal.shows("it says that the run is over", |screen| screen.contains("The run has ended."));
    succeed(&mut terminal.tmux(&["send-keys", "q"]));
    terminal.shows("it has quit", |screen| screen.contains("status 0"));
    assert_fails(&mut setting.kernelscope(&["top", &pid]), 2, "is in no run of yours");
}

#[test]
fn ranks_of_separate_jobs_have_no_slowest() {
    let setting = Setting::new(Driver::Null);
    for (job, rank) in [("a", "0"), ("a", "1"), ("b", "0"), ("b", "1")] {
        let mut run = setting.many(&["-o", &format!("{job}.kscope")], &["named", "3", "k"]);
        succeed(run.env("PALS_RANKID", rank));
    }
    assert_has!(setting.report(&["a.rank0.kscope", "a.rank1.kscope"]).kernel("k")["ranks"], { "count": 2 });
    assert_has!(setting.report(&["."]).kernel("k"), { "ranks": null, "total_executions": 12 });
}

#[test]
fn a_rank_under_slurms_pmi_or_pals_takes_its_own_port() {
    let setting = Setting::new(Driver::Null);
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    let slurm = ["PMI_RANK", "PMI_SIZE", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"];
    for variables in [&slurm[..], &["PALS_RANKID", "PALS_LOCAL_RANKID"]] {
        let mut run =
            setting.kernelscope(&["run", "--metrics-listen", &(port - 3).to_string(), "true"]);
        let message = format!("cannot listen on 127.0.0.1:{port}");
        support::assert_fails(run.envs(variables.iter().map(|name| (name, "3"))), 125, &message);
    }
}
