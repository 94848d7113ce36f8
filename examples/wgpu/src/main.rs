//! Times a compute shader with wgpu's timestamp queries, and hands the times to kernelscope.
//!
//! Without a GPU, Debian's `mesa-vulkan-drivers` runs it on the CPU.

use std::error::Error;
use std::time::{Duration, Instant};

use kernelscope::{Operation, Outcome, scope};
use wgpu::{BufferUsages, Features};

const SHADER: &str = "
@group(0) @binding(0) var<storage, read_write> data: array<u32>;

@compute @workgroup_size(64)
fn count(@builtin(global_invocation_id) id: vec3<u32>) {
    data[id.x] += 1u;
}";

const ITEMS: u32 = 1 << 20;
const BYTES: u64 = 4 * ITEMS as u64;
const STEPS: u32 = 50;

fn main() -> Result<(), Box<dyn Error>> {
    print!("{}", profile_shader()?);
    Ok(())
}

fn profile_shader() -> Result<kernelscope::Report, Box<dyn Error>> {
    let adapter =
        pollster::block_on(wgpu::Instance::default().request_adapter(&Default::default()))?;
    let wanted = wgpu::DeviceDescriptor {
        required_features: Features::TIMESTAMP_QUERY,
        ..Default::default()
    };
    let (device, queue) = pollster::block_on(adapter.request_device(&wanted))?;
    let name = adapter.get_info().name;
    let gpu = kernelscope::Device(&name);

    let began = Instant::now();
    let source = wgpu::ShaderSource::Wgsl(SHADER.into());
    let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: None,
        layout: None,
        module: &device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
        entry_point: None,
        compilation_options: Default::default(),
        cache: None,
    });
    gpu.record_operation(Operation::KernelCompilation, began.elapsed(), None);

    let buffer = |size, usage| {
        device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size,
            usage,
            mapped_at_creation: false,
        })
    };
    let data = buffer(BYTES, BufferUsages::STORAGE);
    let resolved = buffer(16, BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC);
    let readable = buffer(16, BufferUsages::MAP_READ | BufferUsages::COPY_DST);
    let queries = device.create_query_set(&wgpu::QuerySetDescriptor {
        label: None,
        ty: wgpu::QueryType::Timestamp,
        count: 2,
    });
    let bindings = device.create_bind_group(&wgpu::BindGroupDescriptor {
        label: None,
        layout: &pipeline.get_bind_group_layout(0),
        entries: &[wgpu::BindGroupEntry { binding: 0, resource: data.as_entire_binding() }],
    });

    for _ in 0..STEPS {
        scope!("step");
        let mut encoder = device.create_command_encoder(&Default::default());
        let timestamp_writes = Some(wgpu::ComputePassTimestampWrites {
            query_set: &queries,
            beginning_of_pass_write_index: Some(0),
            end_of_pass_write_index: Some(1),
        });
        let mut pass = encoder
            .begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes });
        pass.set_pipeline(&pipeline);
        pass.set_bind_group(0, &bindings, &[]);
        pass.dispatch_workgroups(ITEMS / 64, 1, 1);
        drop(pass);
        encoder.resolve_query_set(&queries, 0..2, &resolved, 0);
        encoder.copy_buffer_to_buffer(&resolved, 0, &readable, 0, 16);
        queue.submit([encoder.finish()]);

        let began = Instant::now();
        readable.map_async(wgpu::MapMode::Read, .., |_| ());
        device.poll(wgpu::PollType::wait_indefinitely())?;
        gpu.record_operation(Operation::Synchronization, began.elapsed(), None);

        let [start, end]: [u64; 2] = bytemuck::pod_read_unaligned(&readable.get_mapped_range(..)?);
        readable.unmap();
        let ticks = end.checked_sub(start).ok_or("the device's timestamps run backwards")?;
        let nanoseconds = ticks as f64 * f64::from(queue.get_timestamp_period());
        gpu.record_execution(
            "count",
            Duration::from_nanos(nanoseconds as u64),
            Outcome::Success,
            BYTES,
        );
    }
    Ok(kernelscope::report())
}

#[test]
fn the_devices_times_fill_the_statistics() {
    let report = profile_shader().unwrap();
    let (kernel, step) = (report.kernel("count").unwrap(), report.scope("step").unwrap());
    assert_eq!(kernel.timing.count, STEPS.into());
    assert_eq!(step.device_ms, kernel.total_execution_time_ms);
    assert!(kernel.timing.min_duration_ms > Some(0.0) && step.device_ms < step.total_ms);
    assert_eq!(report.kernel_memory("count").unwrap().peak_memory_usage, Some(BYTES));
}
