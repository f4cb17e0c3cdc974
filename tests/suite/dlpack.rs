//! Tensors to and from DLPack. `examples/python` tests it against other libraries.

use crate::support::assert_fails;
use crate::support::devices::{builder, on_every_device};
use anyaccel::ErrorKind::{DeviceMismatch, InvalidArgument, InvalidShape, NoDevice, Unsupported};
use anyaccel::dlpack::{self, Export, Imported, Managed};
use anyaccel::ndarray::{array, s};
use anyaccel::{Device, DeviceKind, Element, Result};
use std::ptr::null;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// `DLManagedTensorVersioned`, as another library fills it in.
#[repr(C)]
struct Foreign {
    version: [u32; 2],
    deletions: *const AtomicUsize,
    deleter: unsafe extern "C" fn(*mut Foreign),
    flags: u64,
    data: *mut f32,
    device: [i32; 2],
    ndim: i32,
    code_and_bits: [u8; 2],
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

fn import<T: Element>(device: &Device, managed: Result<Managed>) -> Result<Imported<T>> {
    // SAFETY: one thread uses the arrays of these tests, one view at a time.
    unsafe { dlpack::import(device, managed?) }
}

#[test]
fn an_export_outlives_its_tensor_and_shares_its_memory() {
    on_every_device(None, |runtime, device| {
        let new = || device.upload(&array![[1.0f32, 2.0, 3.0], [4.0, 5.0, 6.0]]).unwrap();
        if !matches!(device.info().kind(), DeviceKind::Cpu | DeviceKind::Cuda) {
            return assert_fails(Export::new(new()).map(drop), Unsupported, &["copy the tensor"]);
        }
        let export = Export::arranged(new(), |x| x.into_t().into_slice(s![..;-2, ..])).unwrap();
        assert_eq!(&dlpack::device_at(runtime, export.location()).unwrap(), device);
        let ready = |export: &Export| match dlpack::stream(device).unwrap() {
            // SAFETY: it is this thread's own stream.
            Some(stream) => unsafe { export.managed_on(stream) },
            None => export.managed(),
        };
        let mut first = import::<f32>(device, ready(&export)).unwrap();
        first.view_mut().unwrap().mul_assign(10.0).unwrap();
        assert_fails(Export::read_only(&first).map(drop), InvalidArgument, &["another library's"]);
        drop(first);
        let second = import::<f32>(device, export.managed()).unwrap();
        drop(export);
        assert_eq!(second.strides(), [-2, 3]);
        assert_eq!(second.download().unwrap(), array![[30.0, 60.0], [10.0, 40.0]].into_dyn());

        let shared = Export::read_only(&new().broadcast([2, 2, 3]).unwrap()).unwrap();
        let mut reader = import::<f32>(device, ready(&shared)).unwrap();
        assert_fails(reader.view_mut(), InvalidArgument, &["read-only"]);
        assert_eq!(reader.sum().unwrap().item().unwrap(), 42.0);
        assert_fails(
            import::<i32>(device, shared.managed()).map(drop),
            InvalidArgument,
            &["f32", "i32"],
        );
        if !device.is_cpu() {
            assert_fails(
                import::<f32>(runtime.cpu(), shared.managed()).map(drop),
                DeviceMismatch,
                &["cuda"],
            );
            // SAFETY: that is the default stream.
            drop(unsafe { shared.managed_on(std::ptr::without_provenance_mut(1)) }.unwrap());
        }
        let empty = Export::new(device.zeros::<bool>([0, 4]).unwrap()).unwrap();
        assert_eq!(import::<bool>(device, empty.managed()).unwrap().shape(), [0, 4]);
    });
}

#[test]
fn pending_results_do_not_see_what_a_consumer_writes() {
    let device = builder("cpu").build().unwrap().device().unwrap();
    let x = device.ones::<f32>([1 << 18]).unwrap();
    let before = x.mul(2.0).unwrap();
    let export = Export::new(x).unwrap();
    let [mut writer, reader] = [(); 2].map(|()| import::<f32>(&device, export.managed()).unwrap());
    let also_before = reader.mul(2.0).unwrap();
    writer.view_mut().unwrap().fill(0.0).unwrap();
    assert_eq!([before, also_before].map(|own| own.min().unwrap().item().unwrap()), [2.0; 2]);
}

#[test]
fn another_librarys_array_is_checked_and_deleted_once() {
    unsafe extern "C" fn delete(own: *mut Foreign) {
        // SAFETY: it is the box that `offer` made, and the count outlives it.
        unsafe { (*Box::from_raw(own).deletions).fetch_add(1, SeqCst) };
    }
    let runtime = builder("cpu").build().unwrap();
    let (mut elements, deletions, offers) =
        ([0.0f32, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0], AtomicUsize::new(0), AtomicUsize::new(0));
    let data = elements.as_mut_ptr();
    let offer = |shape: &[i64], change: &dyn Fn(&mut Foreign)| {
        let mut own = Foreign {
            version: [1, 9],
            deletions: &deletions,
            deleter: delete,
            flags: 0,
            data,
            device: [1, 0],
            ndim: shape.len() as i32,
            code_and_bits: [2, 32],
            lanes: 1,
            shape: shape.as_ptr(),
            strides: null(),
            byte_offset: 4,
        };
        change(&mut own);
        offers.fetch_add(1, SeqCst);
        // SAFETY: the arrays that it describes lie in `elements`, or are refused.
        import::<f32>(runtime.cpu(), unsafe {
            Managed::from_raw(Box::into_raw(Box::new(own)).cast())
        })
    };
    let mut packed = offer(&[2, 3], &|_| {}).unwrap();
    packed.view_mut().unwrap().into_slice(s![1, ..]).unwrap().add_assign(10.0).unwrap();
    assert_eq!(deletions.load(SeqCst), 0);
    drop(packed);
    let mut windows = offer(&[3, 2], &|own| own.strides = [1, 1].as_ptr()).unwrap();
    assert_eq!(windows.download().unwrap(), array![[1.0, 2.0], [2.0, 3.0], [3.0, 14.0]].into_dyn());
    assert_fails(windows.view_mut(), InvalidArgument, &["repeat"]);
    drop(windows);
    assert_eq!(
        offer(&[], &|own| (own.shape, own.device) = (null(), [3, 0])).unwrap().item().unwrap(),
        1.0
    );

    let refuses = |shape: &[i64], change: &dyn Fn(&mut Foreign), kind, word| {
        assert_fails(offer(shape, change).map(drop), kind, &[word]);
    };
    refuses(&[2], &|own| own.version = [2, 0], Unsupported, "2.0");
    refuses(&[2], &|own| own.code_and_bits = [0, 16], Unsupported, "int16");
    refuses(&[2], &|own| own.lanes = 4, Unsupported, "lanes: 4");
    refuses(&[2], &|own| own.byte_offset = 2, InvalidArgument, "aligned");
    refuses(&[2], &|own| own.data = std::ptr::null_mut(), InvalidArgument, "aligned");
    refuses(&[2], &|own| own.device = [10, 1], DeviceMismatch, "type 10");
    refuses(&[1; 9], &|_| {}, InvalidShape, "9 axes");
    refuses(&[-2], &|_| {}, InvalidShape, "[-2]");
    refuses(&[3], &|own| own.strides = [i64::MIN].as_ptr(), InvalidShape, "strides");
    assert_fails(dlpack::device_at(&runtime, (2, 0)), NoDevice, &["cuda:0"]);
    assert_eq!(deletions.load(SeqCst), offers.load(SeqCst));
    assert_eq!(elements, [0.0, 1.0, 2.0, 3.0, 14.0, 15.0, 16.0]);
}
