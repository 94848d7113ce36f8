//! Work that was timed elsewhere.

use std::time::Duration;

use kernelscope_scopes::{self as scopes, Execution, Name};

use crate::{Operation, UsageBasis, is_enabled};

/// How an execution ended. A `bool` converts to it, and so does a reference to a `Result`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It ran to its end.
    Success,
    /// It is counted, and its duration is part of no time.
    Failure,
}

impl From<bool> for Outcome {
    fn from(succeeded: bool) -> Self {
        if succeeded { Self::Success } else { Self::Failure }
    }
}

impl<T, E> From<&Result<T, E>> for Outcome {
    fn from(result: &Result<T, E>) -> Self {
        result.is_ok().into()
    }
}

/// Adds one execution of a kernel to the statistics, under the calling thread's innermost scope.
/// `memory` is the bytes that it used, if they are known. [`Device`] says where it ran.
///
/// Under `kernelscope run`, a kernel of the same name that the probe sees counts only once.
///
/// ```
/// use kernelscope::Outcome;
/// use std::time::Duration;
///
/// kernelscope::record_execution("blur", Duration::from_millis(3), Outcome::Success, 1 << 20);
/// kernelscope::record_execution("blur", Duration::ZERO, Outcome::Failure, None);
/// let report = kernelscope::report();
/// assert_eq!(report.kernel("blur").unwrap().average_execution_time(), Some(Duration::from_millis(3)));
/// ```
pub fn record_execution(
    name: &str,
    duration: Duration,
    outcome: impl Into<Outcome>,
    memory: impl Into<Option<u64>>,
) {
    UNNAMED.record_execution(name, duration, outcome, memory);
}

/// Adds one transfer, build, allocation or wait to the statistics.
///
/// ```
/// use kernelscope::Operation;
/// use std::time::Duration;
///
/// kernelscope::record_operation(Operation::TransferHostToDevice, Duration::from_millis(2), 8_000_000);
/// let report = kernelscope::report();
/// let uploads = report.operation(Operation::TransferHostToDevice).unwrap();
/// assert_eq!(uploads.bytes_per_second(), Some(4e9));
/// ```
pub fn record_operation(kind: Operation, duration: Duration, bytes: impl Into<Option<u64>>) {
    UNNAMED.record_operation(kind, duration, bytes);
}

const UNNAMED: Device = Device("external");

/// The name of the device that recorded work ran on, where it is not to be `external`.
///
/// ```
/// let gpu = kernelscope::Device("Radeon 780M");
/// gpu.record_execution("blur", std::time::Duration::from_micros(80), true, None);
/// assert_eq!(kernelscope::report().kernel("blur").unwrap().device, "Radeon 780M");
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Device<'a>(pub &'a str);

fn nanoseconds(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

impl Device<'_> {
    /// [`record_execution`] on this device.
    pub fn record_execution(
        self,
        name: &str,
        duration: Duration,
        outcome: impl Into<Outcome>,
        memory: impl Into<Option<u64>>,
    ) {
        if is_enabled() {
            scopes::record_execution(Execution {
                device: Name::Made(self.0),
                kernel: Name::Made(name),
                duration_ns: (outcome.into() == Outcome::Success).then(|| nanoseconds(duration)),
                launched_at: None,
                is_nested: false,
                buffers: None,
                sampling: || None,
                memory: memory.into().map(|bytes| (const { UsageBasis::Reported.name() }, bytes)),
            });
        }
    }

    /// [`record_operation`] on this device.
    pub fn record_operation(
        self,
        kind: Operation,
        duration: Duration,
        bytes: impl Into<Option<u64>>,
    ) {
        if is_enabled() {
            let (device, ns) = (Name::Made(self.0), nanoseconds(duration));
            scopes::record_operation(device, kind.name(), kind.is_device_time(), ns, bytes.into());
        }
    }
}
