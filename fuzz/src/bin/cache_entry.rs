#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| kernelscope_fuzz::cache_entry(input));
