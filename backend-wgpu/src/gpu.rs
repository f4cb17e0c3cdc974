//! An open GPU and its compiled shaders.

use crate::adapters::{Adapter, Class, started_before_fork};
use crate::half_product::MatrixUnits;
use crate::launch::Compiled;
use crate::queue::Queue;
use crate::schedule::Variant;
use crate::target::Target;
use anyaccel_core::{Error, ErrorKind, PlanCache, Result, error, lock};
use std::sync::{Arc, Mutex, OnceLock};
use wgpu::{BufferBindingType, ErrorFilter};

const MAX_PIPELINES: usize = 1024;

pub(crate) struct Gpu {
    pub device: wgpu::Device,
    pub queue: Queue,
    pub target: Target,
    pub class: Class,
    pub matrix_units: MatrixUnits,
    pub variants: PlanCache<Variant, Compiled>,
    /// By source, since each thread has its own names for the same fused chains.
    pipelines: PlanCache<String, Pipeline>,
}

/// A compiled shader. Its first binding is its job, and the others are buffers.
pub(crate) struct Pipeline {
    pub raw: wgpu::ComputePipeline,
    pub layout: wgpu::BindGroupLayout,
    /// Whether a piece of the usual size has proved far shorter than it need be.
    pub is_quick: OnceLock<bool>,
}

/// The messages of an error and its causes, in one line.
fn describe(error: &wgpu::Error) -> String {
    error.to_string().split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Runs wgpu calls whose failure leaves the GPU usable. Outside this, a failure loses it.
pub(crate) fn catching<T>(device: &wgpu::Device, work: impl FnOnce() -> T) -> Result<T> {
    let filters = [ErrorFilter::Internal, ErrorFilter::Validation, ErrorFilter::OutOfMemory];
    let scopes = filters.map(|filter| device.push_error_scope(filter));
    let outcome = work();
    let errors: Vec<_> =
        scopes.into_iter().rev().filter_map(|scope| pollster::block_on(scope.pop())).collect();
    match errors.first() {
        None => Ok(outcome),
        Some(wgpu::Error::OutOfMemory { .. }) => {
            Err(error!(OutOfMemory, "the GPU's memory is full"))
        }
        Some(other) => Err(Error::new(ErrorKind::Unsupported, describe(other))),
    }
}

impl Gpu {
    pub(crate) fn open(adapter: &Adapter) -> Result<Arc<Self>> {
        let descriptor = wgpu::DeviceDescriptor {
            required_features: adapter.features,
            required_limits: adapter.raw.limits(),
            // SAFETY: the only experimental feature is cooperative matrices, which one fixed shader uses within its own
            // shared arrays.
            experimental_features: unsafe { wgpu::ExperimentalFeatures::enabled() },
            memory_hints: wgpu::MemoryHints::MemoryUsage,
            ..Default::default()
        };
        let request = pollster::block_on(adapter.raw.request_device(&descriptor));
        let (device, queue) = request.map_err(|cause| error!(DeviceFailure, "{cause}"))?;
        // By default wgpu panics. The work that was queued with a failed call is unknown, so nothing can be trusted.
        let loss = Arc::new(OnceLock::new());
        let [on_error, on_loss] = [loss.clone(), loss.clone()];
        device.on_uncaptured_error(Arc::new(move |cause| _ = on_error.set(describe(&cause))));
        device.set_device_lost_callback(move |_, cause| {
            _ = on_loss.set(format!("the driver has lost it. {cause}"))
        });
        let mut gpu = Self {
            queue: Queue::new(&device, queue, loss)?,
            device,
            target: Target::new(&adapter.raw.get_info(), adapter.features),
            class: adapter.class(),
            matrix_units: MatrixUnits::of(adapter),
            variants: PlanCache::new(MAX_PIPELINES, usize::MAX),
            pipelines: PlanCache::new(MAX_PIPELINES, usize::MAX),
        };
        gpu.target.rounding = crate::probe::rounding(&gpu)?;
        Ok(Arc::new(gpu))
    }

    /// A driver that is still running shaders can crash in its own exit handlers, which come after this one.
    pub(crate) fn finish_at_exit(gpu: &Arc<Self>) {
        static OPEN: Mutex<Vec<Arc<Gpu>>> = Mutex::new(Vec::new());
        extern "C" fn finish() {
            if !started_before_fork() {
                lock(&OPEN).drain(..).for_each(|gpu| gpu.queue.finish_for_good());
            }
        }
        lock(&OPEN).push(gpu.clone());
        // SAFETY: the handler is a plain function, which does not unwind.
        unsafe { libc::atexit(finish) };
    }

    /// Compiles a shader that keeps within its buffers and whose loops end. `writes` says which buffers it can write.
    pub(crate) fn pipeline(&self, source: &String, writes: &[bool]) -> Result<Arc<Pipeline>> {
        self.pipelines.get(source, 0, || {
            tracing::trace!(target: "anyaccel_wgpu::shader", "{source}");
            let module = naga::front::wgsl::parse_str(source).map_err(|cause| {
                error!(
                    Unsupported,
                    "a bug in anyaccel made an invalid shader: {}",
                    cause.emit_to_string(source)
                )
            })?;
            if !self.target.has_f64 {
                crate::shader_size::check(&module)?;
            }
            let pipeline = catching(&self.device, || self.compile(module, writes));
            // wgpu gives the device up if the driver's compiler fails.
            self.queue.health().and(pipeline)
        })
    }

    fn compile(&self, module: naga::Module, writes: &[bool]) -> Pipeline {
        let buffers = writes.iter().map(|writes| BufferBindingType::Storage { read_only: !writes });
        let job = match self.target.is_llvmpipe {
            true => BufferBindingType::Storage { read_only: true },
            false => BufferBindingType::Uniform,
        };
        let entry = |(binding, ty)| wgpu::BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None },
            count: None,
        };
        let entries: Vec<_> = (0..).zip([job].into_iter().chain(buffers)).map(entry).collect();
        let layout = self.device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
            label: None,
            entries: &entries,
        });
        let layouts = wgpu::PipelineLayoutDescriptor {
            bind_group_layouts: &[Some(&layout)],
            ..Default::default()
        };
        let shader = wgpu::ShaderModuleDescriptor {
            label: None,
            source: wgpu::ShaderSource::Naga(std::borrow::Cow::Owned(module)),
        };
        // SAFETY: the IR checks each index and divisor before it is used, and the runtime has validated the layouts.
        let module = unsafe {
            self.device.create_shader_module_trusted(shader, wgpu::ShaderRuntimeChecks::unchecked())
        };
        let raw = self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: Some(&self.device.create_pipeline_layout(&layouts)),
            module: &module,
            entry_point: Some("main"),
            compilation_options: wgpu::PipelineCompilationOptions {
                constants: &[],
                zero_initialize_workgroup_memory: false,
            },
            cache: None,
        });
        Pipeline { raw, layout, is_quick: OnceLock::new() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::queue::storage_buffer;

    #[test]
    fn a_refused_buffer_and_a_lost_device_are_errors() {
        let Some(adapter) = crate::adapters(false)
            .unwrap_or_default()
            .iter()
            .find(|own| own.class() == Class::Software)
        else {
            return eprintln!("SKIPPED, for it needs a software adapter");
        };
        let gpu = Gpu::open(adapter).unwrap();
        assert!(storage_buffer(&gpu.device, 1 << 60).is_err());
        let buffer = storage_buffer(&gpu.device, 16).unwrap();
        gpu.queue.write(&buffer, 0, &[7; 16]).unwrap();
        assert_eq!(
            gpu.queue
                .read(&buffer, 0..16, |bytes| assert_eq!(bytes, [7; 16]))
                .map_err(|own| own.kind()),
            Ok(())
        );

        gpu.device.destroy();
        assert_eq!(
            gpu.queue.read(&buffer, 0..16, |_| ()).unwrap_err().kind(),
            ErrorKind::DeviceLost
        );
        assert!(gpu.queue.health().is_err() && gpu.queue.finish().is_err());
    }
}
