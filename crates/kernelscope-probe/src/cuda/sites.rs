//! The id of each kernel at each launch size.

use std::ffi::CStr;
use std::sync::Mutex;

use foldhash::HashMap;
use kernelscope_wire::Event;

use super::Session;
use super::cupti::Lent;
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

#[derive(Clone, Copy)]
pub struct Site {
    pub id: u32,
    pub name: &'static CStr,
}

#[derive(Default)]
pub struct Sites(Mutex<HashMap<&'static CStr, HashMap<Shape, u32>>>);

/// By the address of the name, which may since have come to hold another.
#[derive(Default)]
pub struct Cache(HashMap<(usize, Shape), Site>);

impl Cache {
    #[inline(always)]
    pub fn site(&mut self, name: Lent, shape: Shape, session: &Session, process: &Process) -> Site {
        match self.0.get(&(name.0, shape)) {
            Some(site) if site.name == name.text() => *site,
            _ => self.learn(name, shape, session, process),
        }
    }

    #[cold]
    fn learn(&mut self, name: Lent, shape: Shape, session: &Session, process: &Process) -> Site {
        if self.0.len() >= MAX_CACHED {
            self.0.clear();
        }
        let site = session.sites.find(name.text(), shape, session, process);
        self.0.insert((name.0, shape), site);
        site
    }
}

impl Sites {
    fn find(&self, name: &CStr, shape: Shape, session: &Session, process: &Process) -> Site {
        let mut kernels = lock(&self.0);
        let name = match kernels.get_key_value(name) {
            Some((kept, _)) => *kept,
            // The collector, which has no room for this name either, counts it as over the limit.
            None if kernels.len() >= MAX_KERNELS => c"(more names)",
            None => Box::leak(name.into()),
        };
        let shapes = kernels.entry(name).or_default();
        let has_room = shapes.len() < MAX_SITES_PER_KERNEL || shapes.contains_key(&shape);
        let shape =
            if has_room { shape } else { Shape { device: shape.device, ..Shape::default() } };
        let id = *shapes.entry(shape).or_insert_with(|| define(name, shape, session, process));
        Site { id, name }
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
