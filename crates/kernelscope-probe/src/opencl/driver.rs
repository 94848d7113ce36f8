//! The real entry points behind the hooks, and the probe's own calls to them.
//!
//! A process can hold several loaders and drivers, and C callbacks carry no context. So there is
//! a fixed number of slots, and each hook has a copy for each slot that knows which one it is.
#![allow(unsafe_code)]

use std::mem::transmute;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use super::ffi::{COMPLETE, Handle, INVALID_VALUE, Opaque, Plain, SUCCESS, Status};

pub const SLOTS: usize = 16;
/// The length of OpenCL 3.0's dispatch table.
pub const CORE_ENTRIES: usize = 149;
/// Extension functions get the places after it.
pub const ENTRIES: usize = CORE_ENTRIES + 17;

pub struct Driver {
    entries: [AtomicUsize; ENTRIES],
    /// Reached by patching a driver's own table, not as a loader's layer.
    patched: AtomicBool,
    /// The slot that it was copied from, or its own.
    origin: AtomicUsize,
    unloaded: AtomicBool,
}

static DRIVERS: [Driver; SLOTS] = [const {
    Driver {
        entries: [const { AtomicUsize::new(0) }; ENTRIES],
        patched: AtomicBool::new(false),
        origin: AtomicUsize::new(usize::MAX),
        unloaded: AtomicBool::new(false),
    }
}; SLOTS];
static SLOTS_USED: AtomicUsize = AtomicUsize::new(0);

/// The entry points that answer questions, by their places in the dispatch table.
#[derive(Clone, Copy)]
pub enum Query {
    Platform(Handle),
    Device(Handle),
    Context(Handle),
    Queue(Handle),
    Memory(Handle),
    Image(Handle),
    Program(Handle),
    Build { program: Handle, device: Handle },
    Kernel(Handle),
    WorkGroup { kernel: Handle, device: Handle },
    Argument { kernel: Handle, index: u32 },
    Event(Handle),
    Profiling(Handle),
}

const GET_DEVICE_IDS: usize = 2;
const GET_EVENT_INFO: usize = 42;
const RETAIN_EVENT: usize = 43;
const RELEASE_EVENT: usize = 44;
const GET_PROFILING_INFO: usize = 45;
const SET_EVENT_CALLBACK: usize = 81;
const ENQUEUE_MARKER: usize = 105;

/// What the probe calls on its own account, on every driver.
pub const NEEDED: [usize; 13] = [
    1,
    GET_DEVICE_IDS,
    3,
    12,
    20,
    32,
    33,
    39,
    40,
    GET_EVENT_INFO,
    RETAIN_EVENT,
    RELEASE_EVENT,
    GET_PROFILING_INFO,
];

pub type EventCallback = unsafe extern "C-unwind" fn(Handle, i32, Opaque);

impl Driver {
    #[inline(always)]
    pub fn in_slot(slot: usize) -> &'static Self {
        &DRIVERS[slot]
    }

    pub fn all() -> &'static [Self] {
        &DRIVERS[..SLOTS_USED.load(Relaxed).min(SLOTS)]
    }

    /// Takes a slot for a table of real entry points, if one is left.
    ///
    /// # Safety
    /// Each entry must be 0, or the OpenCL function of its place, which must stay loaded.
    pub unsafe fn register(table: &[usize], patched: bool) -> Option<usize> {
        let slot = SLOTS_USED.fetch_add(1, Relaxed);
        let driver = DRIVERS.get(slot)?;
        driver.entries.iter().zip(table).for_each(|(entry, real)| entry.store(*real, Relaxed));
        driver.patched.store(patched, Relaxed);
        driver.origin.store(slot, Release);
        Some(slot)
    }

    /// A slot like this one whose extension entry `index` is `real`. Behind one loader, each
    /// platform has functions of its own.
    ///
    /// # Safety
    /// `real` must be the extension function that `index` stands for.
    pub unsafe fn slot_with(&self, index: usize, real: usize) -> Option<usize> {
        let origin = self.origin.load(Acquire);
        let claim = |driver: &Self| {
            let outcome = driver.entries[index].compare_exchange(0, real, Release, Acquire);
            outcome.is_ok() || outcome == Err(real)
        };
        let fits = |driver: &Self| driver.origin.load(Acquire) == origin && claim(driver);
        DRIVERS.iter().position(fits).or_else(|| {
            let core: Vec<_> = (0..CORE_ENTRIES).map(|index| self.entry(index)).collect();
            // SAFETY: these entries were vouched for when `self` was registered.
            let slot = unsafe { Self::register(&core, self.is_patched()) }?;
            DRIVERS[slot].entries[index].store(real, Release);
            DRIVERS[slot].origin.store(origin, Release);
            Some(slot)
        })
    }

    #[inline(always)]
    pub fn entry(&self, index: usize) -> usize {
        self.entries[index].load(Relaxed)
    }

    #[inline(always)]
    pub fn is_patched(&self) -> bool {
        self.patched.load(Relaxed)
    }

    pub fn mark_unloaded(&self) {
        self.unloaded.store(true, Relaxed);
    }

    #[inline]
    pub fn is_unloaded(&self) -> bool {
        self.unloaded.load(Relaxed)
    }

    /// Fills `value`, and returns the answer's full size in bytes if `wants_size`.
    #[inline(always)]
    fn ask<T: Plain>(
        &self,
        query: Query,
        name: u32,
        value: &mut [T],
        wants_size: bool,
    ) -> Result<usize, Status> {
        type Indexed =
            unsafe extern "C-unwind" fn(Handle, u32, u32, usize, *mut u8, *mut usize) -> Status;
        type One = unsafe extern "C-unwind" fn(Handle, u32, usize, *mut u8, *mut usize) -> Status;
        type Two =
            unsafe extern "C-unwind" fn(Handle, Handle, u32, usize, *mut u8, *mut usize) -> Status;
        let (index, object, device) = match query {
            Query::Platform(object) => (1, object, None),
            Query::Device(object) => (3, object, None),
            Query::Context(object) => (8, object, None),
            Query::Queue(object) => (12, object, None),
            Query::Memory(object) => (20, object, None),
            Query::Image(object) => (21, object, None),
            Query::Program(object) => (32, object, None),
            Query::Build { program, device } => (33, program, Some(device)),
            Query::Kernel(object) => (39, object, None),
            Query::WorkGroup { kernel, device } => (40, kernel, Some(device)),
            Query::Argument { kernel, .. } => (101, kernel, None),
            Query::Event(object) => (GET_EVENT_INFO, object, None),
            Query::Profiling(object) => (GET_PROFILING_INFO, object, None),
        };
        let (real, object, size) = (self.entry(index), object, size_of_val(value));
        if real == 0 || object == Handle::NULL {
            return Err(INVALID_VALUE);
        }
        let value = if size == 0 { null_mut() } else { value.as_mut_ptr().cast() };
        let mut full_size = 0;
        let size_out = if wants_size { &raw mut full_size } else { null_mut() };
        // SAFETY: the entry has this signature, the object is one that the program
        // uses with this driver, and `value` has room for `size` bytes of any content.
        let status = unsafe {
            match (query, device) {
                (Query::Argument { index, .. }, _) => {
                    transmute::<usize, Indexed>(real)(object, index, name, size, value, size_out)
                }
                (_, Some(device)) => {
                    transmute::<usize, Two>(real)(object, device, name, size, value, size_out)
                }
                (_, None) => transmute::<usize, One>(real)(object, name, size, value, size_out),
            }
        };
        if status == SUCCESS { Ok(full_size) } else { Err(status) }
    }

    #[inline(always)]
    pub fn value<T: Plain>(&self, query: Query, name: u32) -> Option<T> {
        let mut value = [T::default()];
        self.ask(query, name, &mut value, false).ok().map(|_| value[0])
    }

    pub fn list<T: Plain>(&self, query: Query, name: u32) -> Option<Vec<T>> {
        self.try_list(query, name).ok()
    }

    pub fn try_list<T: Plain>(&self, query: Query, name: u32) -> Result<Vec<T>, Status> {
        let size = self.ask::<T>(query, name, &mut [], true)?;
        let mut values = vec![T::default(); size / size_of::<T>()];
        self.ask(query, name, &mut values, false).map(|_| values)
    }

    pub fn text(&self, query: Query, name: u32) -> Option<String> {
        let bytes = self.list::<u8>(query, name)?;
        Some(String::from_utf8_lossy(bytes.split(|byte| *byte == 0).next()?).trim().into())
    }

    pub fn devices_of(&self, platform: Handle) -> Option<Vec<Handle>> {
        type Real = unsafe extern "C-unwind" fn(Handle, u64, u32, *mut Handle, *mut u32) -> Status;
        const ALL_TYPES: u64 = 0xffff_ffff;
        // SAFETY: the entry is null or has this signature, and the list has the stated room.
        unsafe {
            let real = transmute::<usize, Option<Real>>(self.entry(GET_DEVICE_IDS))?;
            let mut count = 0;
            real(platform.non_null()?, ALL_TYPES, 0, null_mut(), &mut count);
            let mut devices = vec![Handle::NULL; count as usize];
            let status = real(platform, ALL_TYPES, count, devices.as_mut_ptr(), null_mut());
            (status == SUCCESS).then_some(devices)
        }
    }

    /// Calls one of the entry points that retain or release.
    #[inline(always)]
    pub fn on_object(&self, index: usize, object: Handle) {
        type Real = unsafe extern "C-unwind" fn(Handle) -> Status;
        // SAFETY: the entry is null or has this signature, and the caller holds the object.
        unsafe { transmute::<usize, Option<Real>>(self.entry(index)).map(|real| real(object)) };
    }

    #[inline]
    pub fn retain_event(&self, event: Handle) {
        self.on_object(RETAIN_EVENT, event);
    }

    #[inline]
    pub fn release_event(&self, event: Handle) {
        self.on_object(RELEASE_EVENT, event);
    }

    /// Enqueues a marker, and returns its event.
    pub fn marker(&self, queue: Handle) -> Option<Handle> {
        type Real = unsafe extern "C-unwind" fn(Handle, u32, *const Handle, *mut Handle) -> Status;
        let mut event = Handle::NULL;
        // SAFETY: the entry is null or has this signature, and the queue is one of this driver's.
        let status = unsafe {
            let real = transmute::<usize, Option<Real>>(self.entry(ENQUEUE_MARKER))?;
            real(queue, 0, std::ptr::null(), &mut event)
        };
        (status == SUCCESS).then_some(event)
    }

    /// Has `callback` called with `data` once `event` has ended.
    pub fn when_ended(&self, event: Handle, callback: EventCallback, data: Opaque) -> Status {
        type Real = unsafe extern "C-unwind" fn(Handle, i32, EventCallback, Opaque) -> Status;
        // SAFETY: the entry is null or has this signature, and the caller holds the event.
        unsafe {
            let real = transmute::<usize, Option<Real>>(self.entry(SET_EVENT_CALLBACK));
            real.map_or(INVALID_VALUE, |real| real(event, COMPLETE, callback, data))
        }
    }
}

/// Marks a table that is only a stub: its loader keeps the real one (`cl_khr_icd` 2.0).
pub const LOADER_MANAGED: usize = 0x4f50_454e_434c_3331;

/// The table in which a driver's object looks for its entry points.
///
/// # Safety
/// `object` must be a live object of an installable driver, whose table has `len` entries.
pub unsafe fn table_of(object: Handle, len: usize) -> &'static [usize] {
    // SAFETY: such an object begins with a pointer to its table; the caller vouches for the rest.
    unsafe { std::slice::from_raw_parts(*(object.0 as *const *const usize), len) }
}

/// A function that the probe needs and that the driver of a live `object` lacks. A loader would
/// call it all the same.
pub fn missing_entry(object: Handle) -> Option<usize> {
    // SAFETY: a driver has just accepted the object, and every table has OpenCL 1.0's entries.
    let table = unsafe { table_of(object, GET_PROFILING_INFO + 1) };
    NEEDED.into_iter().find(|index| table[0] != LOADER_MANAGED && table[*index] == 0)
}
