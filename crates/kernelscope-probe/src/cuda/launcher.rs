//! Telling a library's own kernels from the user's, by the code that launches them.

use crate::libraries::calling_files;

/// What lies between the launching code and the callback.
const CUDA_ITSELF: [&str; 3] = ["libcuda.so", "libcudart", "libcupti"];

/// The starts of the names of files that launch no kernel of the user's.
const LIBRARIES: [(&str, &str); 17] = [
    ("libcublas", "cuBLAS"),
    ("libcudnn", "cuDNN"),
    ("libcufft", "cuFFT"),
    ("libcurand", "cuRAND"),
    ("libcusolver", "cuSOLVER"),
    ("libcusparse", "cuSPARSE"),
    ("libcutensor", "cuTENSOR"),
    ("libnccl", "NCCL"),
    ("libnpp", "NPP"),
    ("libnvinfer", "TensorRT"),
    ("libnvjpeg", "nvJPEG"),
    ("libtorch", "PyTorch"),
    ("libtensorflow", "TensorFlow"),
    ("libonnxruntime", "ONNX Runtime"),
    ("libggml", "ggml"),
    ("libopencv", "OpenCV"),
    ("xla_cuda", "XLA"),
];

/// For a launch that is on this thread's stack.
pub fn library() -> Option<&'static str> {
    let mut names =
        calling_files().filter_map(|file| Some(file.file_name()?.to_string_lossy().into_owned()));
    let name = names.find(|name| !CUDA_ITSELF.iter().any(|start| name.starts_with(start)))?;
    LIBRARIES.iter().find(|(start, _)| name.starts_with(start)).map(|(_, library)| *library)
}
