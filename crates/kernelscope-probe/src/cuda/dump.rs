//! Saving CUPTI's raw records, so that a fault seen on a GPU can be replayed without one.
//!
//! A file is a series of entries: an address and a length, as 64-bit words, and then that many
//! bytes. Address 0 is a buffer of records. Any other is the kernel name that later records point to.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use foldhash::HashSet;
use kernelscope_cupti::Record;

use super::cupti::{Cupti, Lent};

/// The folder to save in.
const VARIABLE: &str = "KERNELSCOPE_CUPTI_DUMP";
const MAX_BYTES: usize = 8 << 20;

pub struct Dump {
    file: File,
    names: HashSet<usize>,
    written: usize,
}

impl Dump {
    pub fn if_asked_for() -> Option<Self> {
        let path =
            Path::new(&std::env::var_os(VARIABLE)?).join(format!("{}.records", std::process::id()));
        Some(Self { file: File::create_new(path).ok()?, names: HashSet::default(), written: 0 })
    }

    pub fn add(&mut self, records: &[u8], cupti: &Cupti) -> io::Result<()> {
        if self.written >= MAX_BYTES {
            return Ok(());
        }
        let mut entries = Vec::new();
        let mut put = |address: usize, bytes: &[u8]| {
            entries.extend([&address.to_ne_bytes(), &bytes.len().to_ne_bytes(), bytes].concat());
        };
        cupti.walk(records, |bytes| {
            if let Some(Record::Kernel(kernel)) = Record::decode(bytes)
                && kernel.name != 0
                && self.names.insert(kernel.name)
            {
                put(kernel.name, Lent(kernel.name).text().to_bytes_with_nul());
            }
        });
        put(0, records);
        self.written += entries.len();
        self.file.write_all(&entries)
    }
}
