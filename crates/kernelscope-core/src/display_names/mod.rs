//! Short names for kernels, which keep what tells them apart and drop the rest.

mod operations;
mod syntax;

use std::collections::BTreeMap;

use foldhash::HashMap;

use syntax::Path;

/// The display name of each of a set of kernels. Different kernels get different ones.
#[derive(Clone, Debug, Default)]
pub struct DisplayNames(HashMap<String, String>);

/// A name in the making.
struct Draft<'a> {
    whole: &'a str,
    head: String,
    shown: Vec<&'a str>,
    /// What can still be added to tell it from others, the most telling kinds first.
    details: [Vec<&'a str>; 3],
    namespaces: Vec<&'a str>,
}

impl DisplayNames {
    pub fn of<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        let mut names: Vec<_> = names.into_iter().collect();
        if !names.iter().any(|name| is_cpp(name)) {
            return Self::default();
        }
        names.sort_unstable();
        names.dedup();
        let mut drafts: Vec<_> = names.into_iter().map(Draft::new).collect();
        for mut group in grouped(drafts.iter_mut(), |draft| draft.text()) {
            qualify(&mut group);
        }
        for group in grouped(drafts.iter_mut(), |draft| draft.text()) {
            add_details(group);
        }
        for group in grouped(drafts.iter_mut(), |draft| draft.text()) {
            for (number, draft) in (1..).zip(group) {
                draft.head = format!("{} #{number}", draft.text());
                draft.shown.clear();
            }
        }
        Self(drafts.iter().map(|draft| (draft.whole.into(), draft.text())).collect())
    }

    pub fn get<'a>(&'a self, name: &'a str) -> &'a str {
        self.0.get(name).map_or(name, String::as_str)
    }
}

fn is_cpp(name: &str) -> bool {
    name.ends_with([')', '>', '}']) && !name.starts_with('(') || name.starts_with("(anonymous")
}

impl<'a> Draft<'a> {
    fn new(whole: &'a str) -> Self {
        let (shown, details, namespaces) = Default::default();
        let mut draft = Self { whole, head: whole.into(), shown, details, namespaces };
        if is_cpp(whole)
            && let Some(path) = syntax::parse(whole).filter(|_| !is_prose(whole))
            && let Some(summary) = operations::summarize(&path)
        {
            (draft.head, draft.shown) = (summary.head.into(), summary.operations);
            draft.namespaces = path.iter().rev().skip(1).map(|segment| segment.word).collect();
            draft.gather(&path, true);
        }
        draft
    }

    /// Gathers types, then values, and last the numbers of lambdas and the kernel's parameters.
    fn gather(&mut self, path: &Path<'a>, is_kernel: bool) {
        for (place, segment) in path.iter().enumerate() {
            let is_last = place + 1 == path.len();
            match segment {
                _ if segment.is_lambda() => self.details[2].push(segment.word),
                _ if segment.is_value() => self.details[1].push(segment.word),
                _ if is_last && !is_kernel || !segment.arguments.is_empty() && !is_last => {
                    self.details[0].push(segment.word)
                }
                _ if !is_last => self.details[2].push(segment.word),
                _ => {}
            }
            segment.arguments.iter().for_each(|argument| self.gather(argument, false));
            for parameter in &segment.parameters {
                if segment.is_lambda() {
                    self.gather(parameter, false);
                } else {
                    self.details[2].extend(parameter.last().map(|last| last.word));
                }
            }
        }
    }

    fn text(&self) -> String {
        match self.shown[..] {
            [] => self.head.clone(),
            _ => format!("{}<{}>", self.head, self.shown.join(", ")),
        }
    }
}

/// A name that a program made up, such as `blur (large)` or `=SUM(A1)`.
fn is_prose(name: &str) -> bool {
    !name.starts_with(|first: char| first.is_alphabetic() || "_(".contains(first))
        || name.split_once(" (").is_some_and(|(before, after)| {
            !before.contains(['<', '(']) && !after.starts_with("anonymous")
        })
}

/// The groups of two or more drafts with the same key.
fn grouped<'d, 'a: 'd, K: Ord>(
    drafts: impl IntoIterator<Item = &'d mut Draft<'a>>,
    key: impl Fn(&Draft<'a>) -> K,
) -> impl Iterator<Item = Vec<&'d mut Draft<'a>>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    drafts.into_iter().for_each(|draft| groups.entry(key(draft)).or_default().push(draft));
    groups.into_values().filter(|group| group.len() > 1)
}

/// Puts the innermost namespace that differs in front of each.
fn qualify(group: &mut [&mut Draft]) {
    let deepest = group.iter().map(|draft| draft.namespaces.len()).max().unwrap_or(0);
    let differs = |at: &usize| {
        group.iter().any(|draft| draft.namespaces.get(*at) != group[0].namespaces.get(*at))
    };
    let Some(at) = (0..deepest).find(differs) else { return };
    for draft in group {
        if let Some(namespace) = draft.namespaces.get(at) {
            draft.head = format!("{namespace}::{}", draft.head);
        }
    }
}

/// Adds to each the first detail in which the group differs, until none look alike.
fn add_details(group: Vec<&mut Draft>) {
    let mut waiting = vec![(group, 0, 0)];
    while let Some((mut group, kind, from)) = waiting.pop() {
        let longest = group.iter().map(|draft| draft.details[kind].len()).max().unwrap_or(0);
        let first = &group[0].details[kind];
        let differs =
            |at: &usize| group.iter().any(|draft| draft.details[kind].get(*at) != first.get(*at));
        match (from..longest).find(differs) {
            Some(at) => {
                group.iter_mut().for_each(|draft| draft.shown.extend(draft.details[kind].get(at)));
                let parts = grouped(group, |draft| draft.details[kind].get(at).copied());
                waiting.extend(parts.map(|part| (part, kind, at + 1)));
            }
            None if kind + 1 < group[0].details.len() => waiting.push((group, kind + 1, 0)),
            None => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn shown<const N: usize>(names: [&str; N]) -> [String; N] {
        let all = DisplayNames::of(names);
        names.map(|name| all.get(name).into())
    }

    #[test]
    fn the_operation_is_found_inside_each_librarys_adapters() {
        let cases = [
            ("add(float*, float*, int)", "add"),
            ("void mine::tile_kernel<16, float>(float const*)", "tile_kernel"),
            (
                "void at::native::elementwise_kernel<128, 2, void at::native::gpu_kernel_impl_nocast<at::native::BinaryFunctor<float, float, float, at::native::binary_internal::MulFunctor<float> > >(at::TensorIteratorBase&)::{lambda(int)#1}>(int)",
                "elementwise<Mul>",
            ),
            (
                "void at::native::reduce_kernel<512, 1, at::native::ReduceOp<float, at::native::func_wrapper_t<float, at::native::sum_functor<float>::operator()(at::TensorIterator&)::{lambda(float, float)#1}>, unsigned int, float, 4> >()",
                "reduce<sum>",
            ),
            (
                "void at::native::(anonymous namespace)::cunn_SoftMaxForward<4, float, at::native::(anonymous namespace)::LogSoftMaxForwardEpilogue>(float*)",
                "cunn_SoftMaxForward<LogSoftMaxForward>",
            ),
            (
                "void at::native::(anonymous namespace)::multi_tensor_apply_kernel<at::native::(anonymous namespace)::TensorListMetadata<2>, at::native::Copy<float, float> >()",
                "multi_tensor_apply<Copy>",
            ),
            (
                "void cub::detail::for_each::static_kernel<cub::detail::for_each::policy_hub_t::policy_500_t, long, thrust::cuda_cub::__fill::functor<thrust::device_ptr<float>, float> >(long)",
                "for_each<fill>",
            ),
            (
                "void cub::detail::reduce::DeviceReduceKernel<cub::detail::reduce::policy_hub<float>::Policy1000, float*, cuda::std::plus<float>, square<float> >(float*)",
                "Reduce<plus, square>",
            ),
            (
                "void cutlass::Kernel2<cutlass_80_simt_sgemm_256x128>(cutlass_80_simt_sgemm_256x128::Params)",
                "cutlass_80_simt_sgemm_256x128",
            ),
            (
                "void Kokkos::Impl::cuda_parallel_launch_local_memory<Kokkos::Impl::ParallelFor<PairLJ<Kokkos::Cuda>, Kokkos::RangePolicy<TagForces>, Kokkos::Cuda> >()",
                "ParallelFor<PairLJ, TagForces>",
            ),
            (
                "sycl::_V1::detail::__pf_kernel_wrapper<dpnp::kernels::reduction_krn<float, std::plus<float>, dpnp::NoOpIndexer> >",
                "reduction<plus>",
            ),
            (
                "smooth(sycl::_V1::queue&)::{lambda(sycl::_V1::handler&)#1}::operator()(sycl::_V1::handler&) const::{lambda(sycl::_V1::id<1>)#1}",
                "smooth",
            ),
        ];
        cases.into_iter().for_each(|(name, short)| assert_eq!(shown([name]), [short]));
    }

    #[test]
    fn other_names_stay_as_they_are() {
        let names =
            ["blur", "a::process", "blur (large)", "(graph 2)", "f<(", "triton_poi_fused_add_0"];
        assert_eq!(shown(names), names);
    }

    #[test]
    fn only_what_differs_is_added() {
        assert_eq!(shown(["a::step(int)", "b::step(int)"]), ["a::step", "b::step"]);
        assert_eq!(shown(["step(float*)", "step(double*)"]), ["step<float>", "step<double>"]);
        assert_eq!(
            shown(["void f<4, float, 1>()", "void f<8, float, 1>()", "void f<4, int, 1>()"]),
            ["f<float, 4>", "f<float, 8>", "f<int>"]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_names_stay_apart(
            names in prop::collection::btree_set("(a|b|é|_|Op|4|::|<|>|\\(|\\)|, | |\\{lambda\\(\\)#1\\}|f<a>\\(\\)){1,7}", 1..30),
        ) {
            let all = DisplayNames::of(names.iter().map(String::as_str));
            prop_assert_eq!(names.iter().map(|name| all.get(name)).collect::<BTreeSet<_>>().len(), names.len());
        }
    }
}
