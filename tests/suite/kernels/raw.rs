//! Hand-written code, and memory and streams that another library owns.

use super::{everywhere, values, vector};
use crate::support::assert_fails;
use crate::support::devices::{builder, has_gpu, on_every_device};
use anyaccel::ErrorKind::{InvalidArgument, InvalidShape, Unsupported};
use anyaccel::ndarray::s;
use anyaccel::raw::{self, Grid, RawKernel};
use anyaccel::{Device, DeviceKind};

const SOURCE: &str = r#"
struct Ends { double low, high; };
extern "C" __global__ void reverse(const float* x, unsigned char step, float* y, Ends ends) {
    __shared__ float block[64];
    const unsigned own = threadIdx.y * 8 + threadIdx.x;
    block[own] = x[blockIdx.x * 64 + own];
    __syncthreads();
    y[blockIdx.x * 64 + own] += block[63 - own] * step + (ends.high - ends.low);
}"#;

const PTX: &str = "
.version 6.0
.target sm_50
.address_size 64
.visible .entry number(.param .u64 output) {
    .reg .u32 %own;
    .reg .u64 %address, %offset;
    ld.param.u64 %address, [output];
    mov.u32 %own, %tid.x;
    mul.wide.u32 %offset, %own, 4;
    add.u64 %address, %address, %offset;
    st.u32 [%address], %own;
    ret;
}";

fn is_cuda(device: &Device) -> bool {
    matches!(device.info().kind(), DeviceKind::Cuda | DeviceKind::Logical)
}

#[test]
fn cuda_c_runs_on_a_gpu_and_the_closure_elsewhere() {
    let reverse = RawKernel::cuda_c(SOURCE, "reverse").unwrap();
    everywhere(|device| {
        let (x, mut y) = (device.arange::<f32>(128).unwrap(), device.ones::<f32>([130]).unwrap());
        let (mut ran_closure, mut inner) = (false, y.slice_mut(s![1..129]).unwrap());
        // SAFETY: the arguments are those that it declares, with 64 elements for each block.
        unsafe {
            reverse.launch(
                device,
                Grid::new([2, 1, 1], [8, 8, 1]),
                (&x, 3u8, &mut inner, [0.5, 1.0f64]),
                |(x, step, y, [low, high])| {
                    (0..128)
                        .for_each(|i| y[i] += x[i ^ 63] * f32::from(step) + (high - low) as f32);
                    ran_closure = true;
                },
            )
        }
        .unwrap();
        let expected =
            (0..130).map(|i| if i % 129 == 0 { 1.0 } else { 1.5 + 3.0 * ((i - 1) ^ 63) as f32 });
        assert_eq!(values(Ok(y)), Vec::from_iter(expected));
        assert_eq!(ran_closure, !is_cuda(device));
    });
}

#[test]
fn ptx_runs_on_a_real_gpu() {
    if !has_gpu("ptx_runs_on_a_real_gpu") {
        return;
    }
    let device = &builder("cuda").build().unwrap().device().unwrap();
    let (mut x, grid) = (device.zeros::<u32>([5]).unwrap(), Grid::new([1; 3], [5, 1, 1]));
    // SAFETY: it writes one element for each thread, and the other does not load.
    unsafe {
        RawKernel::ptx(PTX, "number")
            .unwrap()
            .launch(device, grid.shared_bytes(50 << 10), (&mut x,), |_| unreachable!())
            .unwrap();
        assert_fails(
            RawKernel::ptx(&PTX.replace("mov", "vom"), "number").unwrap().launch(
                device,
                grid,
                (),
                |_| (),
            ),
            InvalidArgument,
            &["PTX"],
        );
    }
    assert_eq!(values(Ok(x)), [0, 1, 2, 3, 4]);
}

#[test]
fn mistakes_are_named_and_change_nothing() {
    assert_fails(RawKernel::cuda_c("\0", "f"), InvalidArgument, &["nul"]);
    on_every_device(None, |_, device| {
        let mut x = vector(device, &[1.0f32; 4]);
        let mut launch = |source, entry, grid, step: isize| {
            let mut view = x.slice_mut(s![..;step]).unwrap();
            // SAFETY: none of these launches gets as far as running.
            unsafe {
                RawKernel::cuda_c(source, entry).unwrap().launch(
                    device,
                    grid,
                    (&mut view,),
                    |_| unreachable!(),
                )
            }
        };
        launch(SOURCE, "reverse", Grid::covering(0), 1).unwrap();
        assert_fails(
            launch(SOURCE, "reverse", Grid::covering(4), 2),
            InvalidShape,
            &["argument 0", "try_clone"],
        );
        assert_fails(
            launch(SOURCE, "reverse", Grid::new([1; 3], [64, 32, 1]), 1),
            InvalidArgument,
            &["[64, 32, 1]"],
        );
        assert_fails(
            launch(SOURCE, "reverse", Grid::covering(usize::MAX), 1),
            InvalidArgument,
            &["blocks"],
        );
        if is_cuda(device) {
            assert_fails(
                launch(SOURCE, "absent", Grid::covering(4), 1),
                InvalidArgument,
                &["absent", "extern \"C\""],
            );
            assert_fails(
                launch("__global__ void f() { mistyped; }", "f", Grid::covering(4), 1),
                InvalidArgument,
                &["mistyped"],
            );
        } else {
            assert_fails(raw::lend(device, (&x,), |_, _| ()), Unsupported, &["not a CUDA device"]);
        }
        assert_eq!(values(Ok(x)), [1.0; 4]);
    });
}

/// Calls the driver by itself, as cudarc and cust do.
#[cfg(target_os = "linux")]
unsafe fn driver(function: &std::ffi::CStr, arguments: &[u64]) {
    let library =
        std::ffi::CString::new(std::env::var("DOUBLE_DRIVER").unwrap_or("libcuda.so.1".into()))
            .unwrap();
    let [a, b, c, d] = std::array::from_fn(|i| arguments.get(i).copied().unwrap_or(0));
    // SAFETY: the caller passes what the function takes, and the C calling convention ignores the rest.
    let status = unsafe {
        let symbol = libc::dlsym(libc::dlopen(library.as_ptr(), libc::RTLD_NOW), function.as_ptr());
        std::mem::transmute::<*mut libc::c_void, Option<extern "C" fn(u64, u64, u64, u64) -> i32>>(
            symbol,
        )
        .unwrap()(a, b, c, d)
    };
    assert_eq!(status, 0, "{function:?}");
}

#[test]
#[cfg(target_os = "linux")]
fn pointers_and_streams_pass_both_ways() {
    use anyaccel::ErrorKind::KernelFault;
    const LEN: usize = 1 << 20;
    let tested = std::cell::Cell::new(false);
    on_every_device(None, |_, device| {
        if !is_cuda(device) {
            return;
        }
        let (x, mut y) = (device.full([LEN], 3u8).unwrap(), device.zeros::<u8>([LEN]).unwrap());
        let (mut memory, mut stream, mut popped, mut result) = (0u64, 0u64, 0u64, vec![0u8; LEN]);
        // SAFETY: each call is given what cuda.h declares, within the sizes above.
        unsafe {
            let context = raw::lend(device, (&x, &mut y), |on, (x, y)| {
                driver(c"cuMemcpyDtoDAsync_v2", &[y, x, LEN as u64, on.stream() as u64]);
                on.context()
            });
            driver(c"cuCtxPushCurrent_v2", &[context.unwrap() as u64]);
            driver(c"cuStreamCreateWithPriority", &[&raw mut stream as u64, 1, 0]);
            driver(c"cuMemAlloc_v2", &[&raw mut memory as u64, LEN as u64]);
            driver(c"cuMemsetD8Async", &[memory, 4, LEN as u64, stream]);
            raw::borrow(device, memory, [LEN], stream as _, |theirs| theirs.add_assign(&y))
                .unwrap()
                .unwrap();
            assert_fails(
                raw::borrow::<f32, _>(device, memory + 2, [1], stream as _, |_| ()),
                InvalidArgument,
                &["aligned"],
            );
            driver(
                c"cuMemcpyDtoHAsync_v2",
                &[result.as_mut_ptr() as u64, memory, LEN as u64, stream],
            );
            let faulty = y.div(0).unwrap();
            assert_fails(raw::lend(device, (&faulty,), |_, _| ()), KernelFault, &["zero"]);
            let spoil = |theirs: &mut anyaccel::TensorRef<u8>| theirs.div_assign(0);
            assert_fails(
                raw::borrow(device, memory, [LEN], stream as _, spoil),
                KernelFault,
                &["zero"],
            );
            driver(c"cuStreamSynchronize", &[stream]);
            driver(c"cuMemFree_v2", &[memory]);
            driver(c"cuStreamDestroy_v2", &[stream]);
            driver(c"cuCtxPopCurrent_v2", &[&raw mut popped as u64]);
        }
        assert!(result.iter().all(|&byte| byte == 7));
        tested.set(true);
    });
    assert!(tested.get() || !has_gpu("pointers_and_streams_pass_both_ways"));
}
