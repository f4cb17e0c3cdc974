//! Collectives and sends, against what one process computes from every rank's input.

use crate::jobs::{self, on_every_size};
use crate::{assert_fails, assert_same, random};
use anyaccel::half::f16;
use anyaccel::kernel::Number;
use anyaccel::ndarray::{arr1, s};
use anyaccel::num_complex::Complex32;
use anyaccel::{Device, ErrorKind, Reduction, Tensor, TensorRef, concatenate};
use anyaccel_cluster::Cluster;

fn joined<T: Number>(parts: &[Tensor<T>], axis: usize) -> Tensor<T> {
    concatenate(&Vec::from_iter(parts.iter().map(|part| &**part)), axis).unwrap()
}

fn own<T: Number>(cluster: &Cluster, all: &[Tensor<T>]) -> Tensor<T> {
    all[cluster.rank()].to(cluster.device()).unwrap()
}

fn reductions<T: Number>(cluster: &Cluster, reductions: &[Reduction]) {
    for (&reduction, shape) in reductions
        .iter()
        .flat_map(|own| [&[][..], &[0, 3], &[2, 3], &[301, 7]].map(|shape| (own, shape)))
    {
        let all = Vec::from_iter((0..cluster.size()).map(|rank| random::<T>(shape, rank as u64)));
        let mut wanted = Vec::from_iter(all.iter().map(|own| own.try_clone().unwrap()));
        anyaccel::collective::all_reduce(&mut wanted, reduction).unwrap();
        let (mut packed, mut strided) = (own(cluster, &all), own(cluster, &all));
        if !shape.is_empty() {
            let part = cluster.reduce_scatter(&packed, 0, reduction).unwrap();
            assert_same(&cluster.all_gather(&part, 0).unwrap(), &wanted[0]);
        }
        cluster.all_reduce(&mut packed, reduction).unwrap();
        cluster.all_reduce(&mut strided.view_mut().into_t(), reduction).unwrap();
        [packed, strided].iter().for_each(|found| assert_same(found, &wanted[0]));
    }
}

#[test]
fn reductions_are_those_of_one_process() {
    on_every_size(|cluster| {
        let (all, device) = ([Reduction::Sum, Reduction::Min, Reduction::Max], cluster.device());
        reductions::<f32>(cluster, &all);
        reductions::<f64>(cluster, &all[..1]);
        reductions::<f16>(cluster, &all[..1]);
        reductions::<Complex32>(cluster, &all[..1]);
        reductions::<u8>(cluster, &all);

        let is_last = cluster.rank() + 1 == cluster.size();
        for reduction in all {
            let mut x = device.full([40], if is_last { f32::NAN } else { 1.0 }).unwrap();
            cluster.all_reduce(&mut x, reduction).unwrap();
            assert!(x.download().unwrap().iter().all(|x| x.is_nan()));
        }
        let mut bytes = device.full([999], 200u8).unwrap();
        cluster.all_reduce(&mut bytes, Reduction::Sum).unwrap();
        assert!(bytes.download().unwrap().iter().all(|&sum| sum == (200 * cluster.size()) as u8));
        // Rounded sums have the same bits everywhere.
        for len in [9, 5000] {
            let mut x = device.normal::<f32>([1, len], cluster.rank() as u64).unwrap();
            cluster.all_reduce(&mut x, Reduction::Sum).unwrap();
            assert_same(
                &cluster.all_gather(&x, 0).unwrap(),
                &x.broadcast([cluster.size(), len]).unwrap(),
            );
        }
        let mut flags = device.zeros::<bool>([2]).unwrap();
        assert_fails(
            cluster.all_reduce(&mut flags, Reduction::Sum),
            ErrorKind::InvalidArgument,
            &["bool"],
        );
    });
}

pub fn movements(cluster: &Cluster) {
    let (rank, size, device) = (cluster.rank(), cluster.size(), cluster.device());
    // The first rank's is empty.
    let all = Vec::from_iter((0..size).map(|rank| random::<f32>(&[5, 300 * rank], rank as u64)));
    let (mine, whole) = (own(cluster, &all), joined(&all, 1));
    assert_same(&cluster.all_gather(&mine, -1).unwrap(), &whole);
    assert_same(&cluster.all_gather(&mine.t(), 0).unwrap(), &whole.t());
    for root in [0, size - 1] {
        let gathered = cluster.gather(&mine, 1, root).unwrap();
        assert_eq!(gathered.is_some(), rank == root);
        gathered.iter().for_each(|found| assert_same(found, &whole));
        let parts = anyaccel::collective::scatter(&whole, 0, &vec![Device::cpu(); size]).unwrap();
        assert_same(&cluster.scatter(gathered.as_deref(), 0, root).unwrap(), &parts[rank]);

        let mut x = device.full([4, 3], rank as f32).unwrap();
        cluster.broadcast(&mut x.slice_mut(s![..;2, ..]).unwrap(), root).unwrap();
        assert_eq!(
            x.download().unwrap().slice(s![.., 1]),
            arr1(&[root, rank, root, rank]).mapv(|x| x as f32)
        );
    }
    for step in [0, 1, -1, 7] {
        let from = (rank as isize - step).rem_euclid(size as isize) as usize;
        assert_same(&cluster.shift(&mine, step).unwrap(), &all[from]);
    }
    let message =
        |from: usize, to: usize| random::<f32>(&[from + 1, to], (from * size + to) as u64);
    let outgoing = Vec::from_iter((0..size).map(|to| message(rank, to).to(device).unwrap()));
    let incoming = cluster
        .all_to_all(&Vec::<&TensorRef<f32>>::from_iter(outgoing.iter().map(|own| &**own)))
        .unwrap();
    (0..size).for_each(|from| assert_same(&incoming[from], &message(from, rank)));

    // Each rank passes all that it has on, and the last takes its time, so that the others look for a deadlock.
    if rank + 1 == size && size > 2 {
        std::thread::sleep(std::time::Duration::from_millis(250));
    }
    let mut seen = Vec::from_iter((rank + 1 < size).then(|| cluster.receive(rank + 1).unwrap()));
    seen.insert(0, mine);
    match rank {
        0 => assert_same(&joined(&seen, 1), &whole),
        _ => cluster.send(&joined(&seen, 1), rank - 1).unwrap(),
    }
    cluster.barrier().unwrap();
    assert_fails(cluster.send(&seen[0], size), ErrorKind::InvalidArgument, &["no rank"]);
    assert_fails(cluster.receive::<f32>(rank), ErrorKind::InvalidArgument, &["itself"]);
    assert_fails(cluster.scatter::<f32>(None, 0, 0), ErrorKind::InvalidArgument, &["no tensor"]);
}

#[test]
fn tensors_arrive_whole() {
    on_every_size(movements);
}

#[test]
#[ignore = "it takes 7 GiB"]
fn huge_messages_arrive_whole() {
    if jobs::case().is_none() {
        return jobs::launchers()
            .iter()
            .for_each(|own| jobs::run(Some(own), "", &[""; 2]).assert(true, &["1 passed"]));
    }
    const LEN: usize = (1 << 31) + 5;
    let cluster = Cluster::join().unwrap();
    let (device, places) = (cluster.device(), [0, (1 << 30) - 1, 1 << 30, 1 << 31, LEN - 1]);
    let check = |x: &TensorRef<u8>| {
        assert_eq!(places.map(|at| x.slice(s![at]).unwrap().item().unwrap()), [1, 2, 3, 4, 5]);
        assert_eq!((x.len(), x.sum().unwrap().item().unwrap()), (LEN, 15));
    };
    let mut x = device.zeros::<u8>([LEN]).unwrap();
    for (at, mark) in places.into_iter().zip(1..).filter(|_| cluster.rank() == 0) {
        x.slice_mut(s![at]).unwrap().fill(mark).unwrap();
    }
    cluster.broadcast(&mut x, 0).unwrap();
    check(&x);
    if cluster.rank() == 1 {
        cluster.send(&x, 0).unwrap();
        drop(x);
    } else {
        drop(x);
        check(&cluster.receive(1).unwrap());
    }
    let mut y = device.full([(1 << 28) + 5], 1.0 + cluster.rank() as f32).unwrap();
    cluster.all_reduce(&mut y, Reduction::Sum).unwrap();
    assert_eq!([y.min(), y.max()].map(|own| own.unwrap().item().unwrap()), [3.0; 2]);
}
