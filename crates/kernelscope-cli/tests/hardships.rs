//! Privacy, and what happens when things around a run go wrong.

mod support;

use std::fs;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;

use support::{Driver, Running, Setting, number, succeed, unwrapped, wait_until};

#[test]
fn a_runs_files_are_private_and_are_gone_even_if_kernelscope_is_killed() {
    for is_killed in [false, true] {
        let setting = Setting::new(Driver::Null);
        let left = || {
            fs::read_dir(setting.path("tmp"))
                .unwrap()
                .map(|entry| entry.unwrap().path())
                .collect::<Vec<_>>()
        };
        let mut run = Running::phases(
            &mut setting.many(&["-o", "run.kscope"], &["phases", "1", "k", "wait"]),
        );
        assert_eq!(
            left()
                .iter()
                .map(|folder| folder.metadata().unwrap().permissions().mode() & 0o777)
                .collect::<Vec<_>>(),
            [0o700]
        );
        // Its shared memory has no name, and no descriptor stays open by which to reach it.
        let descriptors = fs::read_dir(format!("/proc/{}/fd", run.0.id())).unwrap().flatten();
        assert!(
            descriptors
                .flat_map(|entry| fs::read_link(entry.path()))
                .all(|file| !file.to_string_lossy().contains("memfd"))
        );
        if is_killed {
            run.0.kill().unwrap();
            run.go_on();
            wait_until("the folder is gone", || left().is_empty());
        } else {
            run.finish();
            assert!(left().is_empty());
        }
    }
}

#[test]
fn a_profile_holds_no_environment_source_or_buffer_contents() {
    let script = "
import numpy, os, pyopencl as cl
context = cl.create_some_context(False); queue = cl.CommandQueue(context); secret = os.environ['TOKEN']
data = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=secret.encode() * 8)
for source in ['/* %s */', '#define H <%s>\\n#if 0\\n#include H /* %s */\\n#endif\\n', '#if 0\\n#include <%s>\\n#endif\\n']:
    program = cl.Program(context, source.replace('%s', secret) + 'kernel void k(global char *a) { a[0]++; }')
    program.build('-D KEY=' + secret).k(queue, (1,), None, data).wait()
";
    let setting =
        Setting::new(Driver::Pocl).with("TOKEN", "hunter2_hunter2").with("PYOPENCL_NO_CACHE", "1");
    let (cache, options) =
        (setting.path("cache"), ["run", "--trace", "--cache", "-o", "run.kscope"]);
    let setting = setting.with("KERNELSCOPE_CACHE_DIR", cache);
    succeed(setting.kernelscope(&options).arg(support::python()).args(["-c", script]));
    assert_eq!(setting.report(&["run.kscope"]).launches(), 3);
    let mut whole = Vec::new();
    flate2::read::GzDecoder::new(&fs::read(setting.path("run.kscope")).unwrap()[12..])
        .read_to_end(&mut whole)
        .unwrap();
    let whole = support::text(&whole);
    assert!(whole.contains("pyopencl") && !whole.contains("hunter2"), "{whole}");
}

#[test]
fn a_program_that_scribbles_on_the_shared_memory_cannot_crash_the_collector() {
    for seed in 1..=4 {
        let setting = Setting::new(Driver::Null);
        let output = setting
            .many(&["--trace", "-o", "run.kscope"], &["scribble", &seed.to_string()])
            .output()
            .unwrap();
        assert!(
            output.status.success() && unwrapped(&output.stderr).contains("Saved."),
            "{}",
            unwrapped(&output.stderr)
        );
        assert!(number(&setting.report(&["run.kscope"])["run"]["lost"]["dropped"]) > 0.0);
        for file in ["run.html", "run.pftrace", "run.csv"] {
            succeed(&mut setting.kernelscope(&["report", "run.kscope", "-o", file]));
        }
    }
}
