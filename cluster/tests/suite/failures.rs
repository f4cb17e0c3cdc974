//! Ranks that disagree, fail or end. None of it may hang a job.

use crate::assert_fails;
use crate::jobs::{case, launchers, run};
use anyaccel::ErrorKind::{self, DeviceLost, OutOfMemory};
use anyaccel::{Reduction, Result, sim};
use anyaccel_cluster::{Cluster, DistributedTensor};

const RANKS: [&str; 3] = ["ACCEL=cpu", "ACCEL=sim:1 ACCEL_MEMORY_LIMIT=1M", "ACCEL=cpu"];

#[track_caller]
fn assert_refused<R>(outcome: Result<R>, words: &[&str]) {
    assert_fails(outcome, ErrorKind::Cluster, words);
}

fn disagree(cluster: &Cluster) -> Result<()> {
    let (rank, device) = (cluster.rank(), cluster.device());
    let mut x = device.ones::<f32>([if rank == 2 { 1000 } else { 999 }])?;
    assert_refused(
        cluster.all_reduce(&mut x, Reduction::Sum),
        &["rank 0", "[999]", "rank 2", "[1000]"],
    );
    assert_eq!(x.max()?.item()?, 1.0);
    let mut x = device.ones::<f32>([2, 3])?;
    assert_refused(
        cluster.all_reduce(&mut x, [Reduction::Min, Reduction::Max, Reduction::Max][rank]),
        &["Min", "Max"],
    );
    assert_refused(cluster.broadcast(&mut x, rank / 2), &["from rank 0", "from rank 1"]);
    assert_refused(
        if rank == 1 { cluster.barrier() } else { cluster.broadcast(&mut x, 0) },
        &["barrier", "broadcast"],
    );
    assert_refused(
        if rank == 1 {
            cluster.shift(&*x.cast::<i32>()?, 1).map(drop)
        } else {
            cluster.shift(&x, 1).map(drop)
        },
        &["F32", "I32"],
    );
    assert_refused(cluster.all_gather(&*device.ones::<f32>([2, 3 + rank])?, 0), &["[3]", "[4]"]);
    assert_refused(
        DistributedTensor::<f32>::zeros(cluster, [4, 4], rank % 2),
        &["axis 0", "axis 1"],
    );
    assert_fails(DistributedTensor::<f32>::zeros(cluster, [1 << 20], 0), OutOfMemory, &["sim:0"]);
    std::thread::scope(|scope| {
        assert_refused(scope.spawn(|| cluster.barrier()).join().unwrap(), &["thread"])
    });

    if rank < 2 {
        assert_refused(
            cluster.send(&x, 1 - rank),
            &["from rank 0 to rank 1", "from rank 1 to rank 0"],
        );
        assert_refused(
            cluster.receive::<f32>(1 - rank),
            &["from rank 0 to rank 1", "from rank 1 to rank 0"],
        );
        assert_refused(
            if rank == 0 { cluster.send(&x, 1) } else { cluster.receive::<f64>(0).map(drop) },
            &["F32", "F64"],
        );
        let too_much = if rank == 0 {
            cluster.send(&*device.ones::<f32>([1 << 20])?, 1)
        } else {
            cluster.receive::<f32>(0).map(drop)
        };
        assert_fails(too_much, OutOfMemory, &["sim:0"]);
    }
    // Every rank was told of each failure, so they are still in step.
    cluster.all_reduce(&mut x, Reduction::Sum)?;
    assert_eq!(x.min()?.item()?, 3.0);

    // One rank is refused for the ring, and the rest as the ranks that they wait for go on.
    assert_refused(cluster.send(&x, (rank + 1) % 3), &["cannot end"]);
    cluster.barrier()?;
    if rank == 0 {
        assert_refused(cluster.receive::<f32>(2), &["cannot end", "rank 2 is in", "barrier"]);
    }
    cluster.barrier()?;

    if rank == 1 {
        sim::inject(device, sim::Fault::LostDevice)?;
    }
    assert_fails(cluster.all_reduce(&mut x, Reduction::Sum), DeviceLost, &["lost the device"]);
    Ok(())
}

#[test]
fn disagreements_and_failures_are_errors_on_every_rank() {
    match case() {
        Some(_) => disagree(&Cluster::join().unwrap()).unwrap(),
        None => launchers()
            .iter()
            .for_each(|own| run(Some(own), "", &RANKS).assert(true, &["1 passed"])),
    }
}

#[test]
fn a_rank_that_ends_early_ends_the_job() {
    let Some(case) = case() else {
        for launcher in launchers() {
            let ended = "rank 1 ended while this one was in";
            run(Some(launcher), "returns", &RANKS).assert(false, &[ended, "barrier"]);
            run(Some(launcher), "exits", &RANKS)
                .assert(false, &[ended, "rank 1 is in the act of leaving"]);
            run(Some(launcher), "panics", &RANKS).assert(false, &[ended, "the cause"]);
            run(Some(launcher), "aborts", &RANKS).assert(false, &["signal"]);
            run(Some(launcher), "", &["ACCEL=cpu", "ACCEL=mistyped", ""])
                .assert(false, &["rank 1 failed", "mistyped"]);
            run(Some(launcher), "", &["ACCEL=cpu", "ACCEL_MPI=/missing.so", ""])
                .assert(false, &["/missing.so"]);
        }
        return;
    };
    let cluster = Cluster::join().unwrap();
    match (cluster.rank(), &*case) {
        (1, "returns") => {}
        (1, "exits") => std::process::exit(0),
        (1, "panics") => panic!("the cause"),
        (1, "aborts") => std::process::abort(),
        (0, "exits") => drop(cluster.receive::<f32>(1).unwrap()),
        _ => cluster.barrier().unwrap(),
    }
}
