//! `kernelscope run`: profiles a program.

use std::ffi::OsString;
use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use clap::ValueEnum;
use kernelscope_cache::{RUN_VARIABLE, default_directory};

use kernelscope_core::text::{Page, Section};
use kernelscope_core::{Profile, Report, text};
use kernelscope_cupti::DETAIL_VARIABLE;

use super::say;
use crate::formats::{self, Format};
use crate::session::{Destination, Front, Plan, Session, StartError, end_as, rank};

/// Profile a program, print a summary on stderr and save the profile
///
/// The program keeps stdin, stdout and the terminal. kernelscope ends as the program does, with
/// its status or by its signal. It exits with 127 if the program cannot be found, 126 if it cannot
/// be started, and 125 if kernelscope itself cannot start.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Where to save the profile; %r is the rank, %p kernelscope's process id and %h the host
    /// [default: PROGRAM.kscope, numbered if that exists]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Keep the OpenCL programs that it builds, and load them instead the next time
    #[arg(long)]
    cache: bool,
    /// How much of a CUDA program to record
    #[arg(long, value_name = "DETAIL", default_value = "kernels", ignore_case = true)]
    cuda: CudaDetail,
    /// Keep a timeline too, for `report --format perfetto`
    #[arg(long)]
    trace: bool,
    /// The most that the timeline may take, in the profile and when exported; implies --trace
    /// [default: 100MB]
    #[arg(long, value_name = "SIZE", value_parser = parse_limit)]
    trace_limit: Option<u64>,
    /// Begin recording this long after the start, such as 30s or 5min
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    delay: Option<Duration>,
    /// Stop recording after this long; the program goes on
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    duration: Option<Duration>,
    /// Serve Prometheus metrics at /metrics: PORT for loopback, or ADDRESS:PORT. Each rank of a host
    /// adds its number to the port
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    metrics_listen: Option<SocketAddr>,
    /// A label to keep in the profile; may be repeated
    #[arg(long = "tag", value_name = "KEY=VALUE", value_parser = parse_tag)]
    tags: Vec<(String, String)>,
    /// The program; all that follows it is its own, so give options first
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, ValueEnum)]
enum CudaDetail {
    /// Each kernel, also inside graphs
    Kernels,
    /// Each graph as a whole, which costs less
    Graphs,
    /// No device work, so that the program's own profiler can have CUPTI
    Off,
}

const EXAMPLES: &str = "Examples:
  kernelscope run -- ./app --size 4096
  kernelscope run -o before.kscope --tag commit=4f2a -- python3 train.py
  kernelscope run --trace --delay 1min --duration 5s -- ./app
  mpirun -n 4 kernelscope run -o app.kscope -- ./app";

const TRACE_BYTES: u64 = 100_000_000;

fn parse_tag(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    pair.map(|(key, value)| (key.into(), value.into()))
        .ok_or("write it as KEY=VALUE, such as commit=4f2a")
}

fn parse_limit(text: &str) -> Result<u64, &'static str> {
    let bytes = text.parse().ok().map(|size: ByteSize| size.0);
    bytes
        .filter(|bytes| (1_000_000..=500_000_000).contains(bytes))
        .ok_or("give a size from 1MB to 500MB")
}

/// A plain number is seconds.
fn parse_time(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds
        .or_else(|| humantime::parse_duration(text).ok())
        .ok_or("write it like 500ms, 30s or 5min")
}

fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let on_loopback = text
        .trim_start_matches(':')
        .parse::<u16>()
        .ok()
        .map(|port| (Ipv4Addr::LOCALHOST, port).into());
    on_loopback
        .or_else(|| text.to_socket_addrs().ok()?.next())
        .ok_or("write it like 9400, or 0.0.0.0:9400 to serve other hosts")
}

fn listen(mut address: SocketAddr) -> Result<TcpListener> {
    if let (port @ 1.., Some(rank)) = (address.port(), rank::on_this_host()) {
        let own = u16::try_from(u64::from(port) + u64::from(rank)).ok();
        address.set_port(own.with_context(|| {
            format!("port {port} leaves none for rank {rank}; choose a lower one")
        })?);
    }
    let listener = TcpListener::bind(address)
        .with_context(|| format!("choose another --metrics-listen: cannot listen on {address}"))?;
    say(format_args!("serving metrics at http://{}/metrics", listener.local_addr()?));
    Ok(listener)
}

pub fn run(arguments: Arguments) -> Result<u8> {
    let mut program = Command::new(&arguments.command[0]);
    program.args(&arguments.command[1..]);
    program.env_remove(RUN_VARIABLE);
    let detail = arguments.cuda.to_possible_value();
    program.envs(detail.iter().map(|detail| (DETAIL_VARIABLE, detail.get_name())));
    if arguments.cache {
        // The program may change its folder. With none, the cache is in memory alone.
        let directory =
            default_directory().and_then(|directory| std::path::absolute(directory).ok());
        program.env(RUN_VARIABLE, directory.unwrap_or_default());
    }
    let mut session = Session::new()?;
    session.run.command =
        arguments.command.iter().map(|word| word.to_string_lossy().into()).collect();
    session.run.tags = arguments.tags.into_iter().collect();
    let trace_bytes = arguments.trace_limit.or(arguments.trace.then_some(TRACE_BYTES));
    session.plan = Plan {
        delay: arguments.delay.unwrap_or_default(),
        duration: arguments.duration,
        trace_bytes,
    };
    session.metrics = arguments.metrics_listen.map(listen).transpose()?;
    let destination = match arguments.output {
        Some(pattern) => {
            ensure!(
                Format::for_file(&pattern).is_none_or(|format| format == Format::Text),
                "`run` saves a profile, not {0}; save app.kscope, and then: kernelscope report app.kscope -o {0}",
                pattern.display()
            );
            Destination::chosen(&pattern, &session.run)?
        }
        None => Destination::named_after(Path::new(program.get_program()), &session.run)?,
    };
    profile(session, program, destination)
}

/// Runs `program`, saves its profile and prints the summary.
pub fn profile(session: Session, program: Command, mut destination: Destination) -> Result<u8> {
    let name = PathBuf::from(program.get_program());
    let front = Front::split_off().context("cannot start the collector")?;
    // A failure on the way does not matter unless the last attempt fails too.
    let profile =
        match session.profile(program, Some(front), |profile| _ = destination.save(&profile)) {
            Ok(profile) => profile,
            Err(StartError(error)) => {
                destination.abandon();
                let (status, advice) = match error.kind() {
                    io::ErrorKind::NotFound if name.is_file() && name.components().count() > 1 => {
                        (127, "its interpreter is missing; check its first line".into())
                    }
                    io::ErrorKind::NotFound if name.is_file() => {
                        (127, format!("write ./{}", name.display()))
                    }
                    io::ErrorKind::NotFound => (127, "check the name and PATH".into()),
                    _ => (126, "check that it is an executable file for this machine".into()),
                };
                say(format_args!("cannot run {}: {error}; {advice}", name.display()));
                return Ok(status);
            }
        };
    let saved = save(&profile, &mut destination);
    let ending = profile.runs[0].ending;
    // The shell has moved on.
    if !front.is_alive() {
        end_as(ending);
    }
    // The ranks of a job share a terminal, so only the first prints its figures.
    let sections: &[_] =
        if profile.runs[0].rank > Some(0) { &[Section::Warnings] } else { &Section::ALL };
    let layout = formats::text::layout_of(&io::stderr());
    let summary = Page::of(&Report::new(profile), sections, layout.rows).text(layout);
    let text = if summary.is_empty() { saved } else { format!("\n{summary}\n{saved}") };
    let _ = io::stderr().write_all(text.as_bytes());
    end_as(ending)
}

/// Returns what to tell the user.
fn save(profile: &Profile, destination: &mut Destination) -> String {
    let mut message = String::new();
    if let Err(error) = destination.save(profile) {
        message = format!("kernelscope: {error:#}\n");
        // The program may have removed the folder, or filled its disk.
        match Destination::rescue(profile) {
            Ok(rescued) => *destination = rescued,
            Err(_) => return message,
        }
    }
    if let Some(path) = destination.path() {
        let path = text::printable(&path.to_string_lossy());
        let word = shlex::try_quote(&path).unwrap_or_default();
        message += &format!("Saved. To see it again: kernelscope report {word}\n");
        if !profile.traces.is_empty() {
            message +=
                &format!("For ui.perfetto.dev: kernelscope report {word} -o timeline.pftrace\n");
        }
    }
    message
}
