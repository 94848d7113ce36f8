//! Finding what a templated kernel does, among the types that only say how.
//!
//! Libraries launch a few generic kernels, and pass the operation as a functor or a lambda inside
//! layers of adapters. The word lists here come from PyTorch, CUB, Thrust, CUTLASS, Kokkos and SYCL.

use super::syntax::{Path, Segment};

const MOST_OPERATIONS: usize = 2;

/// Kernels that only call their first template argument.
const LAUNCHERS: [&str; 8] = [
    "Kernel",
    "Kernel2",
    "device_kernel",
    "_kernel_agent",
    "__pf_kernel_wrapper",
    "RoundedRangeKernel",
    "RoundedRangeKernelWithKH",
    "custom_reduction_wrapper",
];
const LAUNCHER_STARTS: [&str; 3] = ["cuda_parallel_launch", "enable_2x_kernel", "enable_3x_kernel"];

/// Words that say nothing at the start or the end of a name, in lower case.
const FILLERS: [&str; 24] = [
    "agent", "aunary", "bunary", "cuda", "device", "epilogue", "f", "func", "functor", "gpu",
    "impl", "internal", "kernel", "krn", "launch", "nocast", "onother", "onself", "op", "ops",
    "static", "t", "template", "wrapper",
];

/// What is left of the names of adapters, which take their meaning from their arguments.
const ADAPTERS: [&str; 9] = [
    "binary",
    "unary",
    "binary_transform",
    "unary_transform",
    "combinedfunctorreducer",
    "functoranalysis",
    "reducer",
    "view",
    "viewvalue",
];
const ADAPTER_STARTS: [&str; 3] = ["UnaryOp", "BinaryOp", "TernaryOp"];

/// A type in these namespaces that has one of [`DATA_PARTS`] in its name describes data, addressing
/// or tuning. The user's own `UpdateState` may well be an operation.
const LIBRARIES: [&str; 11] = [
    "at",
    "at_cuda_detail",
    "c10",
    "cub",
    "cuda",
    "dpnp",
    "Kokkos",
    "std",
    "sycl",
    "thrust",
    "torch",
];
const DATA_PARTS: [&str; 39] = [
    "accessor",
    "actor",
    "array",
    "complex",
    "composite",
    "context",
    "decomposer",
    "default",
    "evenshare",
    "float",
    "generator",
    "half",
    "helper",
    "identity",
    "indexer",
    "info",
    "iter",
    "launcher",
    "layout",
    "loadwith",
    "metadata",
    "noop",
    "offset",
    "opaque",
    "pair",
    "policy",
    "ptr",
    "qint",
    "queue",
    "quint",
    "rank",
    "space",
    "state",
    "storewith",
    "traits",
    "tuple",
    "type",
    "vec",
    "zip",
];
const DATA_ENDINGS: [&str; 4] = ["calculator", "config", "params", "traits"];
const DATA_TYPES: [&str; 20] = [
    "void",
    "bool",
    "char",
    "short",
    "int",
    "long",
    "float",
    "double",
    "__half",
    "__half2",
    "__nv_bfloat16",
    "__int128",
    "int2",
    "int4",
    "uint4",
    "float2",
    "float4",
    "double2",
    "Cuda",
    "View",
];
/// All their types are tiles, layouts and schedules.
const TUNING_NAMESPACES: [&str; 2] = ["cute", "cutlass"];

/// A kernel's own word, and the operations that it was given.
pub struct Summary<'a> {
    pub head: &'a str,
    pub operations: Vec<&'a str>,
}

pub fn summarize<'a>(mut path: &Path<'a>) -> Option<Summary<'a>> {
    while let Some(launcher) = path.last()
        && (LAUNCHERS.contains(&launcher.word)
            || LAUNCHER_STARTS.iter().any(|start| launcher.word.starts_with(start)))
        && let Some(launched) = launcher.arguments.first().filter(|path| is_class(path))
    {
        path = launched;
    }
    let (named, mut operations) = (owner(path)?, Vec::new());
    if !TUNING_NAMESPACES.contains(&named[0].word) {
        named.last()?.arguments.iter().for_each(|argument| collect(argument, &mut operations));
    }
    let (word, short) = (named.last()?.word, meaning(named));
    operations.retain(|operation| !word.to_lowercase().contains(&operation.to_lowercase()));
    operations.truncate(MOST_OPERATIONS);
    // A kernel without an operation is probably the user's, who knows it by its whole name.
    Some(Summary { head: short.filter(|_| !operations.is_empty()).unwrap_or(word), operations })
}

fn is_class(path: &Path) -> bool {
    path.last().is_some_and(|last| !last.is_value() && !is_built_in(last.word))
}

fn is_built_in(word: &str) -> bool {
    word.contains(' ') || DATA_TYPES.contains(&word)
}

/// For a lambda, the function or functor that it is written in.
fn owner<'p, 'a>(path: &'p Path<'a>) -> Option<&'p [Segment<'a>]> {
    let end = path.iter().position(|segment| segment.is_lambda() || segment.is_call_operator());
    Some(&path[..end.unwrap_or(path.len())]).filter(|owner| !owner.is_empty())
}

/// Adds the operations in a template argument, the outermost first.
fn collect<'a>(path: &Path<'a>, operations: &mut Vec<&'a str>) {
    let Some(named @ [.., last]) = owner(path) else { return };
    if TUNING_NAMESPACES.contains(&named[0].word) {
        return;
    }
    let is_data = named.len() == path.len() && last.parameters.is_empty() && is_data(path);
    if let Some(word) = meaning(named).filter(|word| !is_data && !is_adapter(word))
        && !operations.contains(&word)
    {
        operations.push(word);
    }
    // Kokkos's tags are the arguments of a policy, and Thrust's functors those of an iterator.
    let holders = if is_data { &path[path.len() - 1..] } else { path };
    let arguments = holders.iter().flat_map(|segment| &segment.arguments);
    arguments.for_each(|argument| collect(argument, operations));
}

fn is_data(path: &Path) -> bool {
    let word = path[path.len() - 1].word.to_lowercase();
    let is_a_librarys = LIBRARIES.contains(&path[0].word) && !word.contains("functor");
    !is_class(path)
        || DATA_ENDINGS.iter().any(|ending| word.ends_with(ending))
        || is_a_librarys && DATA_PARTS.iter().any(|part| word.contains(part))
}

fn is_adapter(word: &str) -> bool {
    ADAPTERS.contains(&word.to_lowercase().as_str())
        || ADAPTER_STARTS.iter().any(|start| word.starts_with(start))
}

/// The last word without its fillers. Thrust's `__fill::functor` and CUB's
/// `for_each::static_kernel` have only their namespaces to go by.
fn meaning<'a>(named: &[Segment<'a>]) -> Option<&'a str> {
    let word = match named {
        [.., namespace, last] if matches!(last.word, "functor" | "static_kernel") => namespace.word,
        _ => named.last()?.word,
    };
    Some(trimmed(word)).filter(|word| !word.is_empty())
}

/// `GeluCUDAKernelImpl` gives `Gelu`, and `CUDAFunctor_add` gives `add`.
fn trimmed(mut word: &str) -> &str {
    let is_boundary = |word: &str, at: usize| match word.as_bytes().split_at(at) {
        ([], _) | (_, []) | ([.., b'_'], _) | (_, [b'_', ..]) => true,
        ([.., before], [after, rest @ ..]) => {
            after.is_ascii_uppercase()
                && (!before.is_ascii_uppercase()
                    || rest.first().is_some_and(u8::is_ascii_lowercase))
        }
    };
    loop {
        word = word.trim_matches('_');
        let without = |filler: &&str| {
            let (length, rest) = (filler.len(), word.len().checked_sub(filler.len())?);
            if word.get(rest..)?.eq_ignore_ascii_case(filler) && is_boundary(word, rest) {
                return Some(&word[..rest]);
            }
            // One letter in front is part of the name, as in `f_divergence`.
            let leads = length > 1 && word.get(..length)?.eq_ignore_ascii_case(filler);
            (leads && is_boundary(word, length)).then(|| &word[length..])
        };
        match FILLERS.iter().find_map(without) {
            Some(shorter) => word = shorter,
            None => return word,
        }
    }
}
