//! The kernel cache, as users call it.

use std::path::PathBuf;

use kernelscope_cache::{Cache, CacheKey, Compiled, Settings, default_directory};

use crate::KernelCacheStatistics;

/// Compiled kernels by key, in a memory tier and a disk tier that each evict what was used least.
///
/// Any number of threads and processes may share it. Threads that miss together compile once. It
/// never fails: if the disk cannot be used, it warns once on stderr and goes on in memory.
///
/// Entries are code that will run, so a directory that other users can write to is not used, and an
/// entry whose checksum is wrong is compiled again.
///
/// ```
/// use kernelscope::{CacheKey, Compiled, KernelCache};
///
/// # let folder = tempfile::tempdir()?;
/// let cache = KernelCache::builder().directory(folder.path()).disk_limit(100 << 20).build();
/// let key = CacheKey::builder("spirv", "void main() {}").options("-O2").compiler("glslc 2024.1").build();
/// for _ in 0..3 {
///     let compile = || Ok::<_, std::io::Error>(Compiled::new([3, 2, 35, 7]).with_log("no warnings"));
///     assert_eq!(cache.get_or_compile(&key, compile)?.log(), "no warnings");
/// }
/// let statistics = &cache.statistics()[0];
/// assert_eq!((statistics.cache_hits, statistics.cache_misses), (2, 1));
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct KernelCache(Cache);

/// The settings of a [`KernelCache`].
#[must_use]
pub struct KernelCacheBuilder(Settings);

impl Default for KernelCache {
    fn default() -> Self {
        Self::new()
    }
}

impl KernelCache {
    /// With 256 MiB of memory, and 1 GiB in `KERNELSCOPE_CACHE_DIR` or the user's cache directory.
    pub fn new() -> Self {
        Self::builder().build()
    }

    /// Starts from the settings of [`Self::new`].
    pub fn builder() -> KernelCacheBuilder {
        KernelCacheBuilder(Settings {
            directory: default_directory(),
            memory_limit: Settings::MEMORY_LIMIT,
            disk_limit: Settings::DISK_LIMIT,
            publishes: !cfg!(feature = "off"),
            warn: |warning| {
                use std::io::Write;
                let _ = writeln!(std::io::stderr(), "kernelscope: {warning}");
            },
        })
    }

    /// The entry for `key`, or what `compile` gives. An error is passed on and not kept.
    #[inline]
    pub fn get_or_compile<C: Into<Compiled>, E>(
        &self,
        key: &CacheKey,
        compile: impl FnOnce() -> Result<C, E>,
    ) -> Result<Compiled, E> {
        let same = |compiled: &Compiled| Some(compiled.clone());
        self.0
            .in_memory(key)
            .map_or_else(|| self.load_or_compile(key, same, || compile().map(C::into), same), Ok)
    }

    /// For a driver that turns a binary into an object. `load` makes that from an entry, and if it
    /// refuses, `compile` makes it from source and `fetch` gets the binary to keep.
    ///
    /// ```
    /// use kernelscope::{CacheKey, Compiled, KernelCache};
    ///
    /// let cache = KernelCache::builder().memory_only().build();
    /// let key = CacheKey::builder("text", "source").build();
    /// let load = |entry: &Compiled| String::from_utf8(entry.binary().into()).ok();
    /// let fetch = |module: &String| Some(Compiled::new(module.clone()));
    /// let first = cache.load_or_compile(&key, load, || Ok::<_, ()>("module".to_owned()), fetch);
    /// assert_eq!(cache.load_or_compile(&key, load, || Err(()), fetch), first);
    /// ```
    pub fn load_or_compile<T, E>(
        &self,
        key: &CacheKey,
        load: impl FnOnce(&Compiled) -> Option<T>,
        compile: impl FnOnce() -> Result<T, E>,
        fetch: impl FnOnce(&T) -> Option<Compiled>,
    ) -> Result<T, E> {
        self.0.get_or_compile(key, load, compile, fetch)
    }

    /// A row for each kernel type, with the disk counted afresh. [`report()`](crate::report) has
    /// the same rows, for all caches together and with the disk as it was last used.
    pub fn statistics(&self) -> Vec<KernelCacheStatistics> {
        let totals = self
            .0
            .figures()
            .into_iter()
            .map(|(kernel_type, figures)| (kernel_type, figures.into()));
        KernelCacheStatistics::of(&totals.collect(), jiff::Timestamp::now())
    }
}

impl KernelCacheBuilder {
    /// Where the disk tier lives. It is made when first needed.
    pub fn directory(self, directory: impl Into<PathBuf>) -> Self {
        Self(Settings { directory: Some(directory.into()), ..self.0 })
    }

    /// Without a disk tier.
    pub fn memory_only(self) -> Self {
        Self(Settings { directory: None, ..self.0 })
    }

    /// In bytes. An entry that is larger is not kept in memory.
    pub fn memory_limit(self, memory_limit: u64) -> Self {
        Self(Settings { memory_limit, ..self.0 })
    }

    /// In bytes, for all that share the directory.
    pub fn disk_limit(self, disk_limit: u64) -> Self {
        Self(Settings { disk_limit, ..self.0 })
    }

    /// The cache.
    pub fn build(self) -> KernelCache {
        KernelCache(Cache::new(self.0))
    }
}
