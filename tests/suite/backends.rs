//! Backends from outside the library: how they are found and chosen, and what they are spared.

use crate::interpreter::{self, NAME};
use crate::support::child::in_child;
use crate::support::devices::builder;
use crate::support::{assert_fails, assert_mentions};
use anyaccel::ErrorKind::{InvalidSetting, NoDevice, OutOfMemory, Unsupported};
use anyaccel::backend::{Address, Backend, Kernel, Location, Queued, StreamId};
use anyaccel::ndarray::{Array2, arr1, s};
use anyaccel::{
    Capabilities, DType, Device, DeviceInfo, DeviceKind, Family, MemoryUsage, Rejection, Result,
    Runtime,
};
use std::sync::Arc;

/// A device with only the required methods, and the least capabilities.
struct Minimal {
    info: DeviceInfo,
    inner: Arc<dyn Backend>,
}

fn minimal(name: &str, processors: u32) -> Result<Arc<dyn Backend>, Rejection> {
    let info = DeviceInfo::new(DeviceKind::Custom, name, "minimal").with_processors(processors, 1);
    let inner = interpreter::discover().remove(0)?;
    Ok(Arc::new(Minimal { info: info.with_capabilities(Capabilities::MINIMAL), inner }))
}

// SAFETY: the inner backend keeps the same rules.
unsafe impl Backend for Minimal {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn memory(&self) -> Result<MemoryUsage> {
        self.inner.memory()
    }

    unsafe fn allocate(&self, stream: StreamId, bytes: usize) -> Result<Address> {
        // SAFETY: the runtime makes the inner backend's promises too.
        unsafe { self.inner.allocate(stream, bytes) }
    }

    unsafe fn free(&self, stream: StreamId, buffer: Address, bytes: usize) {
        // SAFETY: the runtime makes the inner backend's promises too.
        unsafe { self.inner.free(stream, buffer, bytes) }
    }

    unsafe fn upload(
        &self,
        stream: StreamId,
        from: *const u8,
        to: Location,
        bytes: usize,
    ) -> Result<Queued> {
        // SAFETY: the runtime makes the inner backend's promises too.
        unsafe { self.inner.upload(stream, from, to, bytes) }
    }

    unsafe fn download(
        &self,
        stream: StreamId,
        from: Location,
        to: *mut u8,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: the runtime makes the inner backend's promises too.
        unsafe { self.inner.download(stream, from, to, bytes) }
    }

    unsafe fn kernel(&self, stream: StreamId, op: &Kernel) -> Result<Queued> {
        assert_eq!(Capabilities::MINIMAL.lacks(&op.ir()?.needs), None);
        // SAFETY: the runtime makes the inner backend's promises too.
        unsafe { self.inner.kernel(stream, op) }
    }
}

fn three() -> Vec<Result<Arc<dyn Backend>, Rejection>> {
    vec![
        minimal("npu:0", 1),
        Err(Rejection::new("npu:1", "it is unplugged", "plug it in")),
        minimal("npu:2", 8),
    ]
}

fn names(runtime: &Runtime) -> Vec<&str> {
    runtime.devices().iter().map(Device::name).collect()
}

#[test]
fn a_registered_kind_is_selected_ranked_and_reported_like_our_own() {
    let select = |selection: &str| builder("cpu").register("npu", three).select(selection).build();
    let all = select(" NPU ").unwrap();
    assert_eq!(names(&all), ["npu:2", "npu:0"]);
    assert_mentions(
        all.report(),
        &[
            "requested: npu\n",
            "npu:0 (minimal): blocks of 256 threads",
            "no f64",
            "it is unplugged",
        ],
    );
    assert_eq!(names(&select("npu:0").unwrap()), ["npu:0"]);
    assert_fails(select("npu:0,1").unwrap().device(), NoDevice, &["npu:0,1", "plug it in"]);
    assert_fails(select("npu:3").unwrap().device(), NoDevice, &["only 3"]);
    assert_fails(select("npu:x"), InvalidSetting, &["auto, cpu", "also has npu"]);

    let strong = builder("auto")
        .register("npu", three)
        .require("it is strong", |device| device.processors() == 8);
    assert_eq!(names(&strong.build().unwrap()), ["npu:2"]);
    let none = builder("cpu").register("npu", Vec::new).select("npu").build().unwrap();
    assert_fails(none.device(), NoDevice, &["only 0"]);
    for name in ["", "cuda", "NPU", "npu:0", "npu"] {
        assert_fails(
            builder("cpu").register("npu", three).register(name, three).build(),
            InvalidSetting,
            &[&format!("{name:?}")],
        );
    }
}

#[test]
fn accel_names_a_registered_kind_and_no_other_kind_is_looked_for() {
    in_child(
        |child| {
            for selection in [NAME, "cpu"] {
                child.env("ACCEL", selection).run();
            }
        },
        || {
            let runtime = Runtime::builder()
                .register(NAME, interpreter::discover)
                .register("other", || panic!("it was looked for"));
            runtime.build().unwrap().install().unwrap();
            assert!(Device::auto().unwrap().name().starts_with(&std::env::var("ACCEL").unwrap()));
            assert_eq!(
                anyaccel::matmul(&Array2::<f32>::eye(2), &Array2::eye(2)).unwrap(),
                Array2::<f32>::eye(2)
            );
        },
    );
}

#[test]
fn under_auto_a_host_function_is_placed_among_registered_devices() {
    let only_ours = |device: &DeviceInfo| device.kind() == DeviceKind::Custom;
    let runtime = builder("auto")
        .register(NAME, interpreter::discover)
        .require("it is ours", only_ours)
        .build()
        .unwrap();
    assert_eq!(names(&runtime), ["interpreter:0"]);
    let a = Array2::<f32>::eye(300);
    let (product, placements) = Runtime::explain(|| runtime.matmul(&a, &a));
    assert_eq!(product.unwrap(), a);
    assert!(placements[0].devices()[0].is_cpu());
    assert_mentions(placements[0].reason(), &["it should finish first here", "on one GPU"]);
}

#[test]
fn seven_methods_give_the_array_operations_that_the_capabilities_allow() {
    let device = |falls_back| {
        builder("cpu")
            .backends(minimal("npu:0", 1))
            .fallback(falls_back)
            .build()
            .unwrap()
            .device()
            .unwrap()
    };
    let strict = device(false);
    let mut x = strict.zeros::<f32>([40, 50]).unwrap();
    x.slice_mut(s![1..;2, ..]).unwrap().fill(4.0).unwrap();
    let roots = x.t().try_clone().unwrap().sqrt().unwrap().max_axes([0]).unwrap();
    assert_eq!(roots.download().unwrap(), arr1(&[0.0, 2.0].repeat(20)).into_dyn());
    assert!(
        [Family::Fill, Family::Assign]
            .iter()
            .all(|&family| strict.stats().operations_of(family) > 0)
    );

    assert!(
        strict.supports(Family::Kernel, DType::F32) && !strict.supports(Family::Kernel, DType::F64)
    );
    assert!(
        strict.supports(Family::Product, DType::F32)
            && !strict.supports(Family::Decomposition, DType::F32)
    );
    assert_eq!(x.matmul(&x.t()).unwrap().download().unwrap()[[1, 3]], 800.0);
    assert_fails(x.cast::<f64>(), Unsupported, &["npu:0", "needs f64"]);
    assert_fails(
        anyaccel::linalg::solve(&strict.ones::<f32>([1, 1]).unwrap(), &strict.ones([1]).unwrap()),
        Unsupported,
        &["npu:0"],
    );
    assert_fails(strict.zeros::<f32>([1 << 26]), OutOfMemory, &["at most 128.0 MiB"]);

    let lenient = device(true);
    assert_eq!(lenient.upload(&arr1(&[3.0f64, 4.0])).unwrap().norm().unwrap().item().unwrap(), 5.0);
    assert_eq!(lenient.stats().fallbacks(), 1);
}
