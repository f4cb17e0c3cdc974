//! Copies between devices, and the collectives on top of them.

use crate::support::arrangement::{Placed, Strides};
use crate::support::assert_fails;
use crate::support::devices::{on_every_selection, simulated};
use crate::support::numbers::Random;
use anyaccel::ErrorKind::{InvalidArgument, InvalidShape, Unsupported};
use anyaccel::half::{bf16, f16};
use anyaccel::ndarray::{ArrayD, Axis, Slice, arr1};
use anyaccel::num_complex::{Complex32, Complex64};
use anyaccel::sim::{self, Fault, Simulation, When};
use anyaccel::{CopyStrategy, Device, Element, Priority, Reduction, Runtime, collective};

/// Each selected device twice over, so that even a single one has partners, and the CPU.
fn members(runtime: &Runtime) -> Vec<Device> {
    [runtime.devices(), runtime.devices(), &[runtime.cpu().clone()]].concat()
}

#[test]
fn any_strides_travel_between_any_two_devices_by_either_strategy() {
    on_every_selection(|builder| {
        for strategy in [CopyStrategy::Peer, CopyStrategy::Staged] {
            let runtime =
                builder.clone().copy_strategy(move |_, _| Some(strategy)).build().unwrap();
            let (devices, random) =
                ([runtime.devices(), &[runtime.cpu().clone()]].concat(), &mut Random(1));
            for (from, to) in
                devices.iter().flat_map(|from| devices.iter().map(move |to| (from, to)))
            {
                for shape in [&[][..], &[0, 3], &[5, 4, 3], &[1_200_000]] {
                    let source = Placed::<f32>::new(from, shape, Strides::AnyOrRepeated, random);
                    let mut target = Placed::<f32>::new(to, shape, Strides::Any, random);
                    source.tensor().copy_to(&mut target.tensor_mut()).unwrap();
                    let moved = source.tensor().to(to).unwrap();
                    assert!(moved.device() == to && moved.download().unwrap() == source.values());
                    assert!(target.outputs()[0] == source.values());
                }
            }
            if let [first, second, ..] = runtime.devices() {
                assert_eq!(first.copy_strategy(second).unwrap(), strategy);
                assert_eq!(second.stats().peer_copies() > 0, strategy == CopyStrategy::Peer);
            }
        }
    });
}

fn send_pair(from: &Device, to: &Device) -> anyaccel::Result<()> {
    assert_eq!(from.upload(&arr1(&[1, 2]))?.to(to)?.download()?, arr1(&[1, 2]).into_dyn());
    Ok(())
}

#[test]
fn the_topology_decides_the_strategy() {
    let simulation = Simulation::new(3).links([(0, 1)]);
    let runtime = simulated(simulation.clone()).build().unwrap();
    let [a, b, c] = runtime.devices() else { unreachable!() };
    for (from, to, strategy) in
        [(a, b, CopyStrategy::Peer), (b, a, CopyStrategy::Peer), (a, c, CopyStrategy::Staged)]
    {
        send_pair(from, to).unwrap();
        assert_eq!(from.copy_strategy(to).unwrap(), strategy);
    }
    send_pair(a, b).unwrap();
    assert_eq!(
        (b.stats().peer_copies(), c.stats().peer_copies()),
        (3, 0),
        "one probe, and two copies"
    );

    let insisting =
        simulated(simulation).copy_strategy(|_, _| Some(CopyStrategy::Peer)).build().unwrap();
    assert_fails(
        send_pair(&insisting.devices()[0], &insisting.devices()[2]),
        Unsupported,
        &["sim:0 to sim:2", "no link"],
    );
    send_pair(a, &insisting.devices()[1]).unwrap_err();
    send_pair(&insisting.devices()[0], b).unwrap();
}

#[test]
fn peer_copies_that_move_nothing_are_noticed() {
    let runtime = simulated(Simulation::new(2).fault(1, Fault::DroppedPeerCopy, When::Always))
        .build()
        .unwrap();
    let [a, b] = runtime.devices() else { unreachable!() };
    send_pair(a, b).unwrap();
    assert_eq!(
        [a.copy_strategy(b).unwrap(), b.copy_strategy(a).unwrap()],
        [CopyStrategy::Staged, CopyStrategy::Peer]
    );
    assert_eq!(b.stats().fallbacks(), 1);
}

#[test]
fn a_peer_copy_waits_for_its_source_and_the_source_for_it() {
    let runtime = simulated(Simulation::new(2)).build().unwrap();
    let [a, b] = runtime.devices() else { unreachable!() };
    send_pair(a, b).unwrap();
    let brief = std::time::Duration::from_millis(50);
    let (mut x, stream) = (a.zeros::<i32>([2]).unwrap(), b.stream(Priority::Normal).unwrap());

    let pause = sim::pause(a).unwrap();
    x.fill(1).unwrap();
    let first = x.to(b).unwrap();
    assert!(!first.wait_timeout(brief).unwrap());
    drop(pause);

    let pause = stream.run(|| sim::pause(b)).unwrap();
    let second = stream.run(|| x.to(b)).unwrap();
    x.fill(2).unwrap();
    assert!(!x.wait_timeout(brief).unwrap());
    drop((x, pause));
    assert_eq!([first, second].map(|copy| copy.download().unwrap().sum()), [2, 2]);
}

#[test]
fn scatter_gather_and_broadcast() {
    on_every_selection(|builder| {
        let runtime = builder.build().unwrap();
        let (devices, values) = (members(&runtime), Random(2).array::<f64>(&[11, 2, 8]));
        let (whole, mut blank) =
            (devices[0].upload(&values).unwrap(), devices[1].zeros([11, 2, 8]).unwrap());
        for axis in 0..3 {
            let mut parts = collective::scatter(&whole, axis, &devices).unwrap();
            assert!(parts.iter().map(|part| part.device()).eq(&devices));
            let first_len = values.shape()[axis].div_ceil(devices.len());
            assert_eq!(
                parts[0].download().unwrap(),
                values.slice_axis(Axis(axis), Slice::from(..first_len))
            );
            assert_eq!(
                collective::gather(&parts, axis, &devices[1]).unwrap().download().unwrap(),
                values
            );
            blank.fill(5.0).unwrap();
            collective::scatter_into(&blank, axis, &mut parts).unwrap();
            blank.fill(0.0).unwrap();
            collective::gather_into(&parts, axis, &mut blank).unwrap();
            assert!(blank.download().unwrap().iter().all(|&x| x == 5.0));
        }
        let mut copies = collective::broadcast(&blank, &devices).unwrap();
        collective::broadcast_into(&whole, &mut copies).unwrap();
        assert!(copies.iter().all(|copy| copy.download().unwrap() == values));

        assert_fails(collective::scatter(&whole, 3, &devices), InvalidShape, &["no axis 3"]);
        assert_fails(collective::scatter(&whole, 0, &[]), InvalidArgument, &["no devices"]);
        assert_fails(
            collective::gather_into(&copies, 0, &mut blank),
            InvalidShape,
            &["[11, 2, 8]"],
        );
        copies.push(devices[0].zeros([11, 3, 8]).unwrap());
        assert_fails(
            collective::gather(&copies, 0, &devices[0]),
            InvalidShape,
            &["[11, 2, 8]", "[11, 3, 8]"],
        );
        assert_fails(
            collective::all_reduce(&mut copies, Reduction::Sum),
            InvalidShape,
            &["[11, 3, 8]"],
        );
    });
}

/// The reduction of one array for each value, each on the next device.
fn reduced<T: Element>(devices: &[Device], reduction: Reduction, values: &[T]) -> T {
    let place = |(&value, device): (&T, &Device)| {
        device.upload(&ArrayD::from_elem(vec![7, 150], value)).unwrap()
    };
    let mut tensors: Vec<_> = values.iter().zip(devices.iter().cycle()).map(place).collect();
    collective::all_reduce(&mut tensors, reduction).unwrap();
    let elements: Vec<T> = tensors.iter().flat_map(|tensor| tensor.download().unwrap()).collect();
    assert!(elements.iter().all(|element| format!("{element:?}") == format!("{:?}", elements[0])));
    elements[0]
}

#[test]
fn all_reduce_gives_every_device_the_same_result() {
    use Reduction::{Max, Min, Sum};
    on_every_selection(|builder| {
        let devices = &members(&builder.build().unwrap());
        assert_eq!(
            [Sum, Min, Max].map(|how| reduced(devices, how, &[2.0f32, -1.0, 4.0])),
            [5.0, -1.0, 4.0]
        );
        assert!(
            [Sum, Min, Max]
                .iter()
                .all(|&how| reduced(devices, how, &[1.0, f64::NAN, 3.0]).is_nan())
        );
        assert_eq!(
            [Sum, Min].map(|how| reduced(devices, how, &[i32::MAX, 1, -1, 2])),
            [i32::MIN + 1, -1]
        );
        assert_eq!(
            [Sum, Max].map(|how| reduced(devices, how, &[i64::MAX, 1])),
            [i64::MIN, i64::MAX]
        );
        assert_eq!(
            (reduced(devices, Sum, &[200u8, 100]), reduced(devices, Max, &[u32::MAX, 1])),
            (44, u32::MAX)
        );
        // Neither half type could add these one by one.
        assert_eq!(reduced(devices, Sum, &[2048.0, 1.0, 1.0].map(f16::from_f32)).to_f32(), 2050.0);
        assert_eq!(reduced(devices, Sum, &[256.0, 1.0, 1.0].map(bf16::from_f32)).to_f32(), 258.0);
        assert_eq!(
            reduced(devices, Sum, &[Complex32::I, Complex32::ONE]),
            Complex32::new(1.0, 1.0)
        );
        assert_eq!(reduced(devices, Sum, &[Complex64::I; 3]), Complex64::new(0.0, 3.0));

        let values = Random(3).array::<f64>(&[2]);
        let mut tensors =
            collective::broadcast(&devices[0].upload(&values).unwrap(), &devices[..3]).unwrap();
        collective::all_reduce(&mut tensors, Sum).unwrap();
        assert!(
            tensors.iter().all(|tensor| tensor.download().unwrap() == &values + &values + &values)
        );
        assert_fails(
            collective::all_reduce(&mut [devices[0].zeros::<Complex32>([1]).unwrap()], Max),
            InvalidArgument,
            &["Complex32"],
        );
    });
}
