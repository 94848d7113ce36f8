//! Kernel objects: their names, the memory that they are given, and the sites of their launches.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use kernelscope_wire::{ADDRESS_BIT, Event};

use super::device::Device;
use super::driver::{Driver, Query};
use super::ffi::*;
use super::registry::Tracked;
use crate::limits::*;
use crate::lock;
use crate::process::Process;
use crate::recorder::Recorder;

pub struct Kernel {
    /// The program's own handle, also if a twin made the kernel.
    pub program: Handle,
    family: Arc<Family>,
    /// For each argument, what may be a memory key, a [`local_size`], or 0.
    arguments: Box<[AtomicU64]>,
    /// False for a kernel that was set up out of the probe's sight.
    arguments_are_known: bool,
    /// Memory that it reaches through pointers, by the name of the list that declared it.
    indirect: Mutex<HashMap<u32, Vec<u64>>>,
    has_indirect: AtomicBool,
}

/// All the kernel objects with one name and program.
pub struct Family {
    program: Option<u64>,
    name: String,
    sites: Mutex<HashMap<(u32, Shape), u32>>,
}

type ProgramAndName = (Option<u64>, String);

#[derive(Default)]
pub struct Families(Mutex<HashMap<ProgramAndName, Arc<Family>>>);

/// The sizes of a launch. The default is unknown, and a `local` of 0 is left to the driver.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Shape {
    dimensions: usize,
    global: [u64; 3],
    local: [u64; 3],
    /// The sum of the `local` arguments' sizes, which changes the kernel's local memory.
    local_arguments: u64,
}

/// Stands for an argument that is a size of local memory. No handle is odd.
pub fn local_size(bytes: usize) -> u64 {
    u64::from(bytes as u32) << 1 | 1
}

pub struct LastSite {
    device: u32,
    shape: Shape,
    site: u32,
}

impl Shape {
    /// Word by word: the derived comparison reads back, in wider pieces, what was only just
    /// stored, and stalls.
    #[inline(always)]
    fn is(&self, other: &Self) -> bool {
        let same = |i: usize| self.global[i] == other.global[i] && self.local[i] == other.local[i];
        self.dimensions == other.dimensions
            && self.local_arguments == other.local_arguments
            && (0..self.dimensions).all(same)
    }

    #[inline(always)]
    pub fn new(global: &[usize], local: &[usize]) -> Self {
        let padded =
            |sizes: &[usize]| std::array::from_fn(|i| sizes.get(i).map_or(0, |s| *s as u64));
        match global.len() {
            dimensions @ 1..=3 => Self {
                dimensions,
                global: padded(global),
                local: padded(local),
                local_arguments: 0,
            },
            _ => Self::default(),
        }
    }
}

impl Families {
    pub fn get(&self, program: Option<u64>, mut name: String) -> Arc<Family> {
        fit_name(&mut name);
        let mut families = lock(&self.0);
        let mut key = (program, name);
        if families.len() >= MAX_KERNELS && !families.contains_key(&key) {
            key = (None, kernelscope_wire::OVER_LIMIT_NAME.into());
        }
        let fresh = |(program, name): &ProgramAndName| {
            Arc::new(Family { program: *program, name: name.clone(), sites: Mutex::default() })
        };
        Arc::clone(families.entry(key).or_insert_with_key(fresh))
    }
}

impl Family {
    /// `kernel` is one of this family that the driver has accepted, or null.
    pub fn site(
        &self,
        kernel: Handle,
        mut shape: Shape,
        device: Device,
        driver: &Driver,
        process: &Process,
    ) -> u32 {
        {
            let sites = lock(&self.sites);
            if sites.len() >= MAX_SITES_PER_KERNEL && !sites.contains_key(&(device.id, shape)) {
                shape = Shape::default();
            }
            if let Some(site) = sites.get(&(device.id, shape)) {
                return *site;
            }
        }
        let query = Query::WorkGroup { kernel, device: device.handle };
        let size_of = |name| (shape.dimensions > 0).then(|| driver.value(query, name)).flatten();
        let local_memory_bytes = size_of(KERNEL_LOCAL_MEM_SIZE);
        let private_memory_bytes = size_of(KERNEL_PRIVATE_MEM_SIZE);
        *lock(&self.sites).entry((device.id, shape)).or_insert_with(|| {
            let id = process.site_ids.next();
            process.sender.send_ordered(Event::Site {
                id,
                device: device.id,
                program: self.program,
                name: &self.name,
                global: &shape.global[..shape.dimensions],
                local: if shape.local[0] == 0 { &[] } else { &shape.local[..shape.dimensions] },
                local_memory_bytes,
                private_memory_bytes,
            });
            id
        })
    }
}

impl Kernel {
    /// Enters a kernel that the driver has made or accepted.
    pub fn add(
        handle: Handle,
        is_new: bool,
        driver: &Driver,
        process: &Process,
    ) -> Option<Arc<Tracked<Self>>> {
        let (objects, query) = (&process.opencl, Query::Kernel(handle));
        let name = driver.text(query, KERNEL_FUNCTION_NAME)?;
        let count: u32 = driver.value(query, KERNEL_NUM_ARGS)?;
        let maker = driver.value(query, KERNEL_PROGRAM)?;
        let program =
            objects.cached.as_ref().map_or(maker, |cached| cached.kernel_made(handle, maker));
        let kernel = Self {
            program,
            family: objects
                .families
                .get(objects.programs.get(program).and_then(|p| p.built_as()), name),
            arguments: (0..count).map(|_| 0.into()).collect(),
            arguments_are_known: is_new,
            indirect: Mutex::default(),
            has_indirect: false.into(),
        };
        Some(objects.kernels.insert(handle, kernel))
    }

    pub fn duplicate(&self) -> Self {
        Self {
            program: self.program,
            family: Arc::clone(&self.family),
            arguments: self.arguments.iter().map(|key| key.load(Relaxed).into()).collect(),
            arguments_are_known: self.arguments_are_known,
            indirect: lock(&self.indirect).clone().into(),
            has_indirect: self.has_indirect.load(Relaxed).into(),
        }
    }

    pub fn family(&self) -> Arc<Family> {
        Arc::clone(&self.family)
    }

    pub fn set_indirect(&self, list: u32, keys: Vec<u64>) {
        lock(&self.indirect).insert(list, keys);
        self.has_indirect.store(true, Relaxed);
    }

    #[inline(always)]
    fn memory<'a>(&self, keys: &'a mut Vec<u64>, shape: &mut Shape) -> Option<&'a [u64]> {
        keys.clear();
        for argument in &self.arguments {
            match argument.load(Relaxed) {
                0 => {}
                size if size & (ADDRESS_BIT | 1) == 1 => shape.local_arguments += size >> 1,
                key => keys.push(key),
            }
        }
        if self.has_indirect.load(Relaxed) {
            keys.extend(lock(&self.indirect).values().flatten());
        }
        (self.arguments_are_known && keys.len() <= MAX_MEMORY_KEYS).then_some(keys)
    }
}

impl Recorder {
    #[inline(always)]
    pub fn set_argument(&mut self, kernel: Handle, index: u32, key: u64) {
        let kernels = &self.process.opencl.kernels;
        if let Some(cached) = self.opencl.kernels.get(kernel, || kernels.get(kernel))
            && let Some(argument) = cached.object.arguments.get(index as usize)
        {
            argument.store(key, Relaxed);
        }
    }

    /// Reports a launch that the driver accepted, and returns its site.
    #[inline(always)]
    pub fn launch(
        &mut self,
        handle: Handle,
        mut shape: Shape,
        device: Device,
        driver: &Driver,
        at: u64,
    ) -> Option<u32> {
        let process = self.process;
        let find = || {
            let known = process.opencl.kernels.get(handle);
            known.or_else(|| Kernel::add(handle, false, driver, process))
        };
        let cached = self.opencl.kernels.get(handle, find)?;
        let memory = cached.object.memory(&mut self.opencl.memory_keys, &mut shape);
        let site = match &cached.memo {
            Some(last) if last.device == device.id && last.shape.is(&shape) => last.site,
            _ => {
                let site = cached.object.family.site(handle, shape, device, driver, process);
                cached.memo.insert(LastSite { device: device.id, shape, site }).site
            }
        };
        self.stream.send(Event::Launch { site, at, memory });
        if device.is_cpu {
            self.opencl.launcher.launch(at, process);
        }
        Some(site)
    }
}
