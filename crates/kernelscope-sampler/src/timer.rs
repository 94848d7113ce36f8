//! The timers and their signal.
//!
//! SIGURG is ignored by default, so it is harmless after `exec` or a reset of the handlers. Each
//! timer fires once and only our handler starts it again. Nothing here takes a lock, which a fork
//! could leave locked.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicUsize, compiler_fence};
use std::{fs, mem, process, ptr};

use kernelscope_wire::monotonic_ns;
use libc::{SIGURG, sigaction, siginfo_t};

use crate::Sample;
use crate::station::Station;

/// Linux rounds these up to its next tick. The first is short, or a brief kernel would always have
/// ended before it.
const FIRST_PERIOD_NS: u32 = 1;
const SHORTEST_PERIOD_NS: u32 = 3_000_000;
/// In a virtual machine, a tick's signal comes this much earlier or later than the one before.
const JITTER_NS: u32 = 60_000;
/// After this long with no signal the ticks are looked for anew, since their time may be wrong.
const LONGEST_SINCE_TICK_NS: u64 = 40_000_000;
/// The library and the probe know each other's handler by these in its mask.
const SIGNATURE: [c_int; 2] = [libc::SIGSTKFLT, libc::SIGPWR];

type Handler = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

/// The handler of another copy of this code, which ours has replaced.
static EARLIER: AtomicUsize = AtomicUsize::new(0);
/// 0 until the handler has been installed.
static TICK_NS: AtomicU32 = AtomicU32::new(0);

/// Samples one thread.
pub struct Timer {
    station: &'static Station,
    thread: i32,
    /// A forked child has no such timer, and its number may come to be one of the program's.
    process: u32,
}

pub fn this_thread() -> i32 {
    // SAFETY: it takes no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as i32 }
}

impl Timer {
    /// It is stopped. `None` if sampling could disturb the program, or is refused.
    pub fn new(thread: i32) -> Option<Self> {
        if !(takes_signal(thread) && (TICK_NS.load(Relaxed) != 0 || is_recent_linux() && install()))
        {
            return None;
        }
        let station = Station::claim()?;
        // The kernel's name for the CPU-time clock of a thread.
        let (cpu_clock, mut timer) = (!thread << 3 | 6, 0 as c_int);
        // SAFETY: all zeroes is a valid `sigevent`, and the call only reads it and writes `timer`.
        let status = unsafe {
            let mut event: libc::sigevent = mem::zeroed();
            (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, SIGURG);
            event.sigev_notify_thread_id = thread;
            event.sigev_value.sival_ptr = ptr::from_ref(station).cast_mut().cast();
            libc::syscall(libc::SYS_timer_create, cpu_clock, &raw const event, &raw mut timer)
        };
        if status != 0 {
            station.release();
            return None;
        }
        station.timer.store(timer, Relaxed);
        Some(Self { station, thread, process: process::id() })
    }

    /// Whether a signal would come to our handler just now, and to nothing of the program's.
    pub fn is_harmless(&self) -> bool {
        is_ours() && takes_signal(self.thread)
    }

    /// For another thread's timer. If that is no longer harmless, it never fires again.
    pub fn resume(&self) {
        self.station.is_wanted.store(true, Relaxed);
        if !self.station.is_armed.swap(true, Relaxed)
            && self.process == process::id()
            && self.is_harmless()
        {
            start(self.station, |_| FIRST_PERIOD_NS);
        }
    }

    /// For the calling thread's timer. A tick during the system call itself gives no sample.
    pub fn start(&self) {
        start(self.station, |_| FIRST_PERIOD_NS);
        compiler_fence(SeqCst);
        self.station.is_wanted.store(true, Relaxed);
    }

    pub fn stop(&self) {
        self.station.is_wanted.store(false, Relaxed);
        compiler_fence(SeqCst);
        if self.process == process::id() {
            set(self.station, 0);
        }
    }

    /// It is 0 around the time of a tick, and while that time is unknown.
    #[inline]
    pub fn until_tick_ns(&self, now_ns: u64) -> u64 {
        let (since_ns, tick_ns) =
            (now_ns.wrapping_sub(self.station.tick_at_ns.load(Relaxed)), TICK_NS.load(Relaxed));
        let into_ns = since_ns as u32 % tick_ns;
        let is_overdue = since_ns >= tick_ns.into() && into_ns < JITTER_NS;
        if since_ns > LONGEST_SINCE_TICK_NS || is_overdue {
            0
        } else {
            (tick_ns - into_ns).saturating_sub(JITTER_NS).into()
        }
    }

    /// The oldest sample that has not been read.
    #[inline(always)]
    pub fn next(&self) -> Option<Sample> {
        self.station.read()
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        if self.process == process::id() {
            // SAFETY: the timer is ours, and the call touches no memory.
            unsafe { libc::syscall(libc::SYS_timer_delete, self.station.timer.load(Relaxed)) };
        }
        self.station.release();
    }
}

/// From Linux 5.10 a CPU timer fires only on the way back to user code, and so interrupts no call.
fn is_recent_linux() -> bool {
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let version: Vec<u32> = release.split(['.', '-']).map_while(|n| n.parse().ok()).collect();
    version >= vec![5, 10]
}

/// A signal for a thread that blocks it would turn up in its `sigwait` or `ppoll`.
fn takes_signal(thread: i32) -> bool {
    if thread == this_thread() {
        // SAFETY: all zeroes is a valid set, and with no new mask the call only writes to it.
        return unsafe {
            let mut blocked = mem::zeroed();
            libc::pthread_sigmask(libc::SIG_BLOCK, ptr::null(), &mut blocked);
            libc::sigismember(&blocked, SIGURG) == 0
        };
    }
    let status = fs::read(format!("/proc/self/task/{thread}/status")).unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let mask = status
        .lines()
        .find_map(|line| u64::from_str_radix(line.strip_prefix("SigBlk:")?.trim(), 16).ok());
    mask.is_some_and(|mask| mask & 1 << (SIGURG - 1) == 0)
}

/// What SIGURG does now, and whether that is a kernelscope's handler.
fn current_action() -> (libc::sighandler_t, bool) {
    // SAFETY: all zeroes is a valid `sigaction`, and with no new one the call only writes to it.
    unsafe {
        let mut action: sigaction = mem::zeroed();
        sigaction(SIGURG, ptr::null(), &mut action);
        let has = |signal| libc::sigismember(&action.sa_mask, signal) == 1;
        let is_signed = (1..32).all(|signal| has(signal) == SIGNATURE.contains(&signal));
        let is_function =
            action.sa_sigaction > libc::SIG_IGN && action.sa_flags & libc::SA_SIGINFO != 0;
        (action.sa_sigaction, is_signed && is_function)
    }
}

/// False once the program has taken the signal over.
pub fn is_ours() -> bool {
    current_action().1
}

fn install() -> bool {
    match current_action() {
        (libc::SIG_DFL, _) => {}
        // Another thread has just installed it.
        (present, _) if present == on_signal as Handler as usize => {}
        (earlier, true) => EARLIER.store(earlier, Relaxed),
        _ => return false,
    }
    // SAFETY: all zeroes is valid for both structures, and the calls only write to them. The name
    // is the loader's own. A plug-in with the handler in it must not be unloaded.
    let tick_ns = unsafe {
        let (mut tick, mut object): (libc::timespec, libc::Dl_info) = mem::zeroed();
        libc::clock_getres(libc::CLOCK_MONOTONIC_COARSE, &mut tick);
        let pin = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
        if libc::dladdr(on_signal as *const c_void, &mut object) != 0
            && libc::dlopen(object.dli_fname, pin).is_null()
        {
            libc::dlerror();
        }
        (tick.tv_nsec as u32).max(1)
    };
    // SAFETY: all zeroes is a valid `sigaction`, and `on_signal` has the form that SA_SIGINFO asks.
    let is_installed = unsafe {
        let mut action: sigaction = mem::zeroed();
        action.sa_sigaction = on_signal as Handler as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK;
        SIGNATURE.iter().for_each(|signal| _ = libc::sigaddset(&mut action.sa_mask, *signal));
        sigaction(SIGURG, &action, ptr::null_mut()) == 0
    };
    is_installed.then(|| TICK_NS.store(tick_ns, Relaxed)).is_some()
}

fn start(station: &Station, period_ns: fn(u32) -> u32) {
    let Some(period_ns) = station.periods().map(period_ns) else {
        return station.is_armed.store(false, Relaxed);
    };
    station
        .period_ms
        .store(period_ns.next_multiple_of(TICK_NS.load(Relaxed)).div_ceil(1_000_000), Relaxed);
    set(station, period_ns);
}

/// 0 stops it.
fn set(station: &Station, period_ns: u32) {
    let time = |ns: u32| libc::timespec { tv_sec: 0, tv_nsec: ns.into() };
    let once = libc::itimerspec { it_interval: time(0), it_value: time(period_ns) };
    // SAFETY: the call only reads `once`, and `errno` is this thread's.
    unsafe {
        let errno = *libc::__errno_location();
        let timer = station.timer.load(Relaxed);
        libc::syscall(libc::SYS_timer_settime, timer, 0, &raw const once, ptr::null::<u8>());
        *libc::__errno_location() = errno;
    }
}

/// A signal is never early, so one that is later than expected says little about its tick.
fn note_tick(station: &Station, now_ns: u64) {
    let (since_ns, tick_ns) =
        (now_ns - station.tick_at_ns.load(Relaxed), u64::from(TICK_NS.load(Relaxed).max(1)));
    let late_ns = Some(since_ns % tick_ns)
        .filter(|late| since_ns <= LONGEST_SINCE_TICK_NS && *late < tick_ns / 2);
    station.tick_at_ns.store(now_ns - late_ns.unwrap_or(0) * 7 / 8, Relaxed);
}

unsafe extern "C" fn on_signal(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both. A program's handler that chains to this one may pass null.
    let Some((about, state)) =
        (unsafe { info.as_ref().zip(context.cast::<libc::ucontext_t>().as_ref()) })
    else {
        return;
    };
    let now_ns = monotonic_ns();
    // SAFETY: a timer's signal carries a value.
    let value =
        (about.si_code == libc::SI_TIMER).then(|| unsafe { about.si_value().sival_ptr } as usize);
    let station = value.and_then(Station::at).inspect(|station| note_tick(station, now_ns));
    // SAFETY: it is null, or this file's `on_signal` in another copy, as the signature showed.
    match (station, unsafe { mem::transmute::<usize, Option<Handler>>(EARLIER.load(Relaxed)) }) {
        (Some(station), _) if station.is_wanted.load(Relaxed) => {
            station.write(state.uc_mcontext.gregs[libc::REG_RIP as usize] as u64, now_ns);
            start(station, |periods| periods * SHORTEST_PERIOD_NS);
        }
        (Some(station), _) => station.is_armed.store(false, Relaxed),
        // SAFETY: it is a handler, and these are a handler's arguments.
        (None, Some(earlier)) => unsafe { earlier(signal, info, context) },
        (None, None) => {}
    }
}
