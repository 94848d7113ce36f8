//! Builds the test programs, and runs them bare or under the real binary.
#![allow(dead_code, reason = "each test binary uses a part")]

pub mod cuda;

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs;
use std::io::{BufRead, BufReader};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

pub const KERNELSCOPE: &str = env!("CARGO_BIN_EXE_kernelscope");

pub fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs").join(name)
}

/// Something that `scripts/install-tools` has put in place.
pub fn tool(relative: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/test-tools").join(relative);
    path.canonicalize().unwrap_or_else(|_| panic!("{relative} is missing: run scripts/test"))
}

pub fn nvidia_loader() -> PathBuf {
    tool("nvidia/nvidia/cu13/lib")
}

/// The program, or the driver, built from `tests/programs/NAME.c`.
pub fn program(name: &str) -> PathBuf {
    static BUILT: LazyLock<Mutex<HashMap<String, PathBuf>>> = LazyLock::new(Mutex::default);
    let build = || {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
        // Test binaries run side by side, so each replaces the file whole.
        let draft = folder.join(format!("{name}.{}", std::process::id()));
        let flags: &[_] = match name {
            "gemm" | "first_launch" => &["-lclblast", "-lOpenCL"],
            _ if name.ends_with("_driver") => &["-shared", "-fPIC"],
            _ => &["-Wl,--as-needed", "-lOpenCL"],
        };
        let mut cc = Command::new("cc");
        cc.args(["-O2", "-Wall", "-Wextra", "-Werror", "-pthread", "-o"]).arg(&draft);
        if name.starts_with("nvtx") {
            cc.arg("-isystem").arg(tool("nvidia/nvidia/cu13/include"));
        }
        succeed(cc.arg(source(&format!("{name}.c"))).args(flags));
        fs::rename(draft, folder.join(name)).unwrap();
        folder.join(name)
    };
    BUILT.lock().unwrap().entry(name.into()).or_insert_with(build).clone()
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

/// `bytes` as one line, so that a test need not know where it wraps.
pub fn unwrapped(bytes: &[u8]) -> String {
    text(bytes).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Returns its standard output.
pub fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}\n{}", output.status, text(&output.stderr));
    text(&output.stdout)
}

#[track_caller]
pub fn assert_fails(command: &mut Command, status: i32, message: &str) {
    let output = command.output().unwrap();
    let said = text(&output.stderr);
    assert!(said.contains(message), "expected {message:?} in: {said}");
    assert_eq!(output.status.code(), Some(status), "{said}");
}

pub fn python() -> PathBuf {
    tool("python/bin").join("python")
}

/// `cargo test` builds it, as an example.
pub fn scoped() -> PathBuf {
    Path::new(KERNELSCOPE).with_file_name("examples/scoped")
}

/// A child that does not outlive a failed test.
pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

impl Running {
    /// Starts a run of `many phases`, and waits until it does.
    pub fn phases(command: &mut Command) -> Self {
        let mut running =
            Self(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
        running.await_pause();
        running
    }

    pub fn await_pause(&mut self) {
        self.0.stdout.as_mut().unwrap().read_exact(&mut [0; "waiting\n".len()]).unwrap();
    }

    pub fn go_on(&mut self) {
        writeln!(self.0.stdin.as_ref().unwrap()).unwrap();
    }

    pub fn finish(mut self) {
        assert!(self.0.wait().unwrap().success());
    }
}

/// The sum of the peak resident memory of a command and its children, in MiB. Shared pages count
/// once in each process.
pub fn peak_memory(mut command: Command) -> f64 {
    let mut child = command.stdout(Stdio::null()).spawn().unwrap();
    let read = |pid: &str, file: &str| {
        text(&std::fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default())
    };
    let (pid, mut peak) = (child.id().to_string(), 0.0f64);
    while child.try_wait().unwrap().is_none() {
        let children = read(&pid, &format!("task/{pid}/children"));
        let kib = |pid| {
            let status = read(pid, "status");
            status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse::<f64>().ok()
        };
        peak = peak.max(children.split_whitespace().chain([pid.as_str()]).filter_map(kib).sum());
        std::thread::sleep(Duration::from_millis(5));
    }
    peak / 1024.0
}

pub fn median(rounds: usize, mut measure: impl FnMut() -> f64) -> f64 {
    let mut values: Vec<_> = (0..rounds).map(|_| measure()).collect();
    *values.select_nth_unstable_by(rounds / 2, f64::total_cmp).1
}

pub fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_so() {
        assert!(began.elapsed() < Duration::from_secs(60), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Driver {
    Pocl,
    Intel,
    Null,
}

impl Driver {
    pub fn library(self) -> PathBuf {
        match self {
            Self::Pocl => {
                let file = fs::read_to_string("/etc/OpenCL/vendors/pocl.icd");
                file.expect("PoCL is missing: run scripts/test").trim().into()
            }
            Self::Intel => tool("python/lib/libintelocl.so"),
            Self::Null => program("null_driver"),
        }
    }
}

/// A scratch folder, and an environment with one driver in it.
pub struct Setting {
    pub folder: TempDir,
    pub name: String,
    variables: Vec<(String, PathBuf)>,
}

impl Setting {
    pub fn new(driver: Driver) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut setting = Self { folder, name: format!("{driver:?}"), variables: Vec::new() };
        // NVIDIA's loader needs the slash.
        for (variable, name) in [("OCL_ICD_VENDORS", "vendors/"), ("TMPDIR", "tmp")] {
            fs::create_dir(setting.path(name)).unwrap();
            setting.variables.push((variable.into(), setting.path(name)));
        }
        setting.install("driver", &driver.library());
        setting
    }

    /// Both real drivers, under the system's loader and under NVIDIA's.
    pub fn all_real() -> impl Iterator<Item = Self> {
        let both = |driver| [Self::new(driver), Self::new(driver).with_nvidia_loader()];
        [Driver::Pocl, Driver::Intel].into_iter().flat_map(both)
    }

    pub fn install(&self, name: &str, library: &Path) {
        let file = self.path(&format!("vendors/{name}.icd"));
        fs::write(file, format!("{}\n", library.display())).unwrap();
    }

    pub fn with(mut self, variable: &str, value: impl Into<PathBuf>) -> Self {
        self.variables.push((variable.into(), value.into()));
        self
    }

    pub fn with_nvidia_loader(mut self) -> Self {
        self.name += " under NVIDIA's loader";
        self.with("LD_LIBRARY_PATH", nvidia_loader())
    }

    /// Has the null driver give each launch these `(start, end, status)`.
    pub fn scripted(launches: impl IntoIterator<Item = (u64, u64, i32)>) -> Self {
        let setting = Self::new(Driver::Null);
        let line = |(start, end, status)| format!("{start} {end} {status}\n");
        let script = setting.path("script");
        fs::write(&script, launches.into_iter().map(line).collect::<String>()).unwrap();
        setting.with("NULL_DRIVER_SCRIPT", script)
    }

    /// Has the launches that reach the driver counted, independently of kernelscope.
    pub fn counting(driver: Driver) -> Self {
        let setting = Self::new(driver);
        setting.install("driver", &program("counting_driver"));
        let count = setting.path("launch-count");
        setting.with("COUNTED_DRIVER", driver.library()).with("LAUNCH_COUNT_FILE", count)
    }

    /// For a [`Self::counting`] setting. `result` picks what must not change from the output.
    pub fn assert_same_result_and_count(
        &self,
        program: impl AsRef<OsStr>,
        arguments: &[&str],
        result: fn(&str) -> String,
    ) {
        let bare = result(&succeed(&mut self.command(&program, arguments)));
        fs::remove_file(self.path("launch-count")).unwrap();
        let run = self.try_profile(&program, arguments);
        assert!(run.output.status.success() && !bare.is_empty());
        assert_eq!(result(&run.stdout()), bare);
        assert_eq!(run.report.launches(), self.path("launch-count").metadata().unwrap().len());
        run.report.assert_nothing_lost();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn command(&self, program: impl AsRef<OsStr>, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&self.folder).envs(self.variables.iter().cloned());
        for variable in ["COLUMNS", "NO_COLOR", "RANK", "OCL_ICD_FILENAMES", "OPENCL_LAYERS"] {
            if self.variables.iter().all(|(name, _)| name != variable) {
                command.env_remove(variable);
            }
        }
        command
    }

    pub fn kernelscope(&self, arguments: &[&str]) -> Command {
        self.command(KERNELSCOPE, arguments)
    }

    /// The command that profiles a program into `run.kscope`.
    pub fn profiling(&self, program: impl AsRef<OsStr>, arguments: &[&str]) -> Command {
        let mut command = self.kernelscope(&["run", "-o", "run.kscope", "--"]);
        command.arg(program).args(arguments);
        command
    }

    /// The command that runs `many`. The options are `run`'s.
    pub fn many(&self, options: &[&str], arguments: &[impl AsRef<OsStr>]) -> Command {
        let mut command = self.kernelscope(&["run"]);
        command.args(options).arg("--").arg(program("many")).args(arguments);
        command
    }

    pub fn try_profile(&self, program: impl AsRef<OsStr>, arguments: &[&str]) -> Profiled {
        let output = self.profiling(program, arguments).output().unwrap();
        // Shown if the test fails.
        println!("{} {arguments:?}:{}", self.name, text(&output.stderr));
        Profiled { output, report: self.report(&["run.kscope"]) }
    }

    /// Profiles one of the test programs, which must succeed.
    pub fn profile(&self, name: &str, arguments: &[&str]) -> Profiled {
        let profiled = self.try_profile(program(name), arguments);
        assert_eq!(profiled.output.status.code(), Some(0));
        profiled
    }

    pub fn report(&self, arguments: &[&str]) -> Report {
        let json = succeed(self.kernelscope(&["report", "--format", "json"]).args(arguments));
        Report(serde_json::from_str(&json).unwrap())
    }
}

pub struct Profiled {
    pub output: Output,
    pub report: Report,
}

impl Profiled {
    pub fn stdout(&self) -> String {
        text(&self.output.stdout)
    }

    pub fn summary(&self) -> String {
        unwrapped(&self.output.stderr)
    }
}

pub struct Report(pub Value);

impl std::ops::Deref for Report {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl Report {
    pub fn rows(&self, table: &str) -> &[Value] {
        self[table].as_array().unwrap()
    }

    fn row(&self, table: &str, key: &str, name: &str) -> &Value {
        let row = self.rows(table).iter().find(|row| row[key] == name);
        row.unwrap_or_else(|| panic!("{table} has no {name}"))
    }

    pub fn kernel(&self, name: &str) -> &Value {
        self.row("kernels", "kernel_name", name)
    }

    pub fn memory(&self, name: &str) -> &Value {
        self.row("memory", "kernel_name", name)
    }

    pub fn operation(&self, name: &str) -> &Value {
        self.row("operations", "operation", name)
    }

    pub fn scope(&self, name: &str) -> &Value {
        self.row("scopes", "name", name)
    }

    pub fn launches(&self) -> u64 {
        self.rows("kernels").iter().map(|row| row["total_executions"].as_u64().unwrap()).sum()
    }

    #[track_caller]
    pub fn assert_nothing_lost(&self) {
        let lost = self["run"]["lost"].as_object().unwrap();
        assert!(lost.values().all(|count| count == 0), "{lost:?}");
    }
}

pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

/// Asserts that a JSON object has these fields, among others.
#[macro_export]
macro_rules! assert_has {
    ($object:expr, $fields:tt) => {{
        let object = $object.clone();
        for (name, expected) in serde_json::json!($fields).as_object().unwrap() {
            assert_eq!(object.get(name), Some(expected), "{name} in {object}");
        }
    }};
}

/// Starts the command, and returns once it has printed a line.
pub fn started(command: &mut Command) -> Child {
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    child
}
