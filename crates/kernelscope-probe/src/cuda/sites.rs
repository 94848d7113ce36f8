//! The id of each kernel at each launch size.

use std::ffi::CStr;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use foldhash::HashMap;
use kernelscope_wire::Event;

use super::{Session, launcher};
use crate::limits::{MAX_KERNELS, MAX_SITES_PER_KERNEL, fit_name};
use crate::lock;
use crate::process::Process;

const MAX_CACHED: usize = 1 << 15;

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Shape {
    pub device: u32,
    /// All 0 where the size is unknown.
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
}

pub struct Site {
    pub id: u32,
    pub name: &'static CStr,
    /// The hash of the values that its first launch was given, or one of the two marks below.
    values: AtomicU64,
    /// Whether the driver is still to be asked about it. A library's kernels are not worth the wait.
    is_to_be_asked_about: AtomicBool,
}

const NO_VALUES_YET: u64 = 0;
const VALUES_DIFFER: u64 = 1;

impl Site {
    /// True once at most.
    #[inline]
    pub fn is_due_to_be_asked_about(&self) -> bool {
        self.is_to_be_asked_about.load(Relaxed) && self.is_to_be_asked_about.swap(false, Relaxed)
    }

    /// True for the first launch whose values differ from those of an earlier one.
    #[inline]
    pub fn is_first_to_differ(&self, hash: u64) -> bool {
        let hash = hash | 2;
        let change = |known| match known {
            NO_VALUES_YET => Some(hash),
            _ => (known != hash && known != VALUES_DIFFER).then_some(VALUES_DIFFER),
        };
        self.values.fetch_update(Relaxed, Relaxed, change).is_ok_and(|known| known != NO_VALUES_YET)
    }
}

/// Where a kernel's name was read.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    /// The code that launches it is on this thread's stack.
    Launch,
    Record,
}

#[derive(Default)]
pub struct Sites(Mutex<HashMap<&'static CStr, Kernel>>);

struct Kernel {
    library: Option<&'static str>,
    sites: HashMap<Shape, &'static Site>,
}

/// By the address of the name, which may since have come to hold another.
#[derive(Default)]
pub struct Cache(HashMap<(usize, Shape), &'static Site>);

impl Cache {
    #[inline(always)]
    pub fn site(
        &mut self,
        name: &CStr,
        shape: Shape,
        source: Source,
        session: &Session,
        process: &Process,
    ) -> &'static Site {
        let key = (name.as_ptr() as usize, shape);
        match self.0.get(&key) {
            Some(site) if site.name == name => site,
            _ => self.keep(key, session.sites.find(name, shape, source, session, process)),
        }
    }

    #[cold]
    fn keep(&mut self, key: (usize, Shape), site: &'static Site) -> &'static Site {
        if self.0.len() >= MAX_CACHED {
            self.0.clear();
        }
        self.0.insert(key, site);
        site
    }
}

impl Sites {
    #[cold]
    pub fn find(
        &self,
        name: &CStr,
        shape: Shape,
        source: Source,
        session: &Session,
        process: &Process,
    ) -> &'static Site {
        // Not under the lock, because reading the stack takes the dynamic linker's.
        let is_new = source == Source::Launch && !lock(&self.0).contains_key(name);
        let library = is_new.then(launcher::library).flatten();
        let mut kernels = lock(&self.0);
        let name = match kernels.get_key_value(name) {
            Some((kept, _)) => *kept,
            // The collector, which has no room for this name either, counts it as over the limit.
            None if kernels.len() >= MAX_KERNELS => c"(more names)",
            None => Box::leak(name.into()),
        };
        let Kernel { library, sites } =
            kernels.entry(name).or_insert(Kernel { library, sites: HashMap::default() });
        let has_room = sites.len() < MAX_SITES_PER_KERNEL || sites.contains_key(&shape);
        let shape =
            if has_room { shape } else { Shape { device: shape.device, ..Shape::default() } };
        sites.entry(shape).or_insert_with(|| {
            let id = define(name, shape, session, process);
            library.map(|name| process.sender.send_ordered(Event::Library { site: id, name }));
            let is_to_be_asked_about = library.is_none().into();
            Box::leak(Box::new(Site {
                id,
                name,
                values: NO_VALUES_YET.into(),
                is_to_be_asked_about,
            }))
        })
    }
}

fn define(name: &CStr, shape: Shape, session: &Session, process: &Process) -> u32 {
    let local = shape.block.map(u64::from);
    let global = [0, 1, 2].map(|axis| local[axis] * u64::from(shape.grid[axis]));
    let axes =
        if global[0] == 0 { 0 } else { global.iter().rposition(|size| *size > 1).unwrap_or(0) + 1 };
    let (mut name, device) =
        (name.to_string_lossy().into(), session.devices.id(shape.device, process));
    fit_name(&mut name);
    let id = process.site_ids.next();
    process.sender.send_ordered(Event::Site {
        id,
        device,
        program: None,
        name: &name,
        global: &global[..axes],
        local: &local[..axes],
        local_memory_bytes: None,
        private_memory_bytes: None,
    });
    id
}
