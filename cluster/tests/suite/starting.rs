//! How a process finds its MPI, its device and its transport.

use crate::jobs::{announce, case, launchers, run};
use anyaccel::{Reduction, Runtime};
use anyaccel_cluster::{Cluster, Transport};
use std::ffi::c_int;
use std::process::Command;

fn is_loaded(name: &str) -> bool {
    std::fs::read_to_string("/proc/self/maps").is_ok_and(|maps| maps.contains(name))
}

#[test]
fn a_launched_process_never_runs_alone() {
    if case().is_some() {
        let cluster = Cluster::join().unwrap();
        assert!(cluster.transport() == Transport::Alone && !is_loaded("libmpi"));
        return assert_eq!(cluster, Cluster::join().unwrap());
    }
    run(None, "", &["ACCEL_MPI=/missing.so"]).assert(true, &["1 passed"]);
    for sign in ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"] {
        run(None, "", &[&format!("{sign}=2 ACCEL_MPI=/missing.so")])
            .assert(false, &[sign, "/missing.so", "LD_LIBRARY_PATH"]);
    }
    if let [first, second] = launchers() {
        let library = |is_open_mpi| {
            if is_open_mpi { "ACCEL_MPI=libmpi.so.40" } else { "ACCEL_MPI=libmpich.so.12" }
        };
        for launcher in [first, second] {
            run(Some(launcher), "", &[library(!launcher.is_open_mpi); 2])
                .assert(false, &["at least 2 processes", "sees 1"]);
        }
    }
}

#[test]
fn ranks_take_gpus_in_turn_and_share_the_cores() {
    if case().is_none() {
        let ranks = ["ACCEL=sim:2", "ACCEL=cpu", "ACCEL=sim:2", "ACCEL=sim:2 ACCEL_THREADS=5"];
        return launchers()
            .iter()
            .for_each(|own| run(Some(own), "", &ranks).assert(true, &["1 passed"]));
    }
    let cluster = Cluster::join().unwrap();
    assert_eq!(cluster.device().name(), ["sim:0", "cpu", "sim:1", "sim:0"][cluster.rank()]);
    let threads = Runtime::global().unwrap().cpu().info().processors() as usize;
    match cluster.rank() {
        3 => assert_eq!(threads, 5),
        _ => assert!(threads <= std::thread::available_parallelism().unwrap().get().div_ceil(2)),
    }
}

/// As a C program would, with the even and the odd ranks in two communicators.
#[test]
#[cfg(target_os = "linux")]
fn a_programs_own_communicator_is_adopted() {
    let Some(library) = case() else {
        // SAFETY: it is refused before the communicator is looked at.
        crate::assert_fails(
            unsafe { Cluster::adopt(0, Runtime::builder()) },
            anyaccel::ErrorKind::Cluster,
            &["loaded neither"],
        );
        for launcher in launchers() {
            let library = if launcher.is_open_mpi { "libmpi.so.40" } else { "libmpich.so.12" };
            run(Some(launcher), library, &["ACCEL=cpu"; 3]).assert(true, &["1 passed"]);
        }
        return;
    };
    // SAFETY: each function has this signature where handles are pointers, and an integer handle travels in the same register.
    unsafe {
        let mpi =
            libloading::os::unix::Library::open(Some(&library), libc::RTLD_NOW | libc::RTLD_GLOBAL)
                .unwrap();
        let world = mpi.get::<usize>("ompi_mpi_comm_world").map_or(0x4400_0000, |symbol| *symbol);
        let call = |name: &str, [a, b, c, d]: [usize; 4]| {
            assert_eq!(
                mpi.get::<extern "C" fn(usize, usize, usize, usize) -> c_int>(name).unwrap()(
                    a, b, c, d
                ),
                0
            );
        };
        let (mut rank, mut half) = (0usize, 0usize);
        call("MPI_Init_thread", [0, 0, 2, &raw mut rank as usize]);
        call("MPI_Comm_rank", [world, &raw mut rank as usize, 0, 0]);
        call("MPI_Comm_split", [world, rank % 2, 0, &raw mut half as usize]);
        for is_last in [false, false, true] {
            let cluster = Cluster::adopt(half, Runtime::builder()).unwrap();
            let mut x = cluster.device().full([100], rank as f32 + 1.0).unwrap();
            cluster.all_reduce(&mut x, Reduction::Sum).unwrap();
            assert_eq!(
                (cluster.rank(), x.max().unwrap().item().unwrap()),
                (rank / 2, [4.0, 2.0][rank % 2])
            );
            call("MPI_Barrier", [world, 0, 0, 0]);
            if is_last {
                // The first rank finalises while the last still waits for it.
                if rank == 2 {
                    crate::assert_fails(
                        cluster.barrier(),
                        anyaccel::ErrorKind::Cluster,
                        &["rank 0 ended"],
                    );
                }
                call("MPI_Finalize", [0; 4]);
                crate::assert_fails(cluster.barrier(), anyaccel::ErrorKind::Cluster, &["left"]);
            }
        }
        std::mem::forget(mpi);
    }
}

/// Under `scripts/emulate.sh`, whose GPU's memory is the host's.
#[test]
fn a_stand_in_for_nccl_carries_tensors_unless_it_fails() {
    if let Some(case) = case() {
        let cluster = Cluster::join().unwrap();
        assert_eq!(cluster.transport() == Transport::Nccl, case == "works", "{cluster}");
        crate::collectives::movements(&cluster);
        let mut x =
            cluster.device().full([3], anyaccel::num_complex::Complex32::new(1.0, 2.0)).unwrap();
        cluster.all_reduce(&mut x, Reduction::Sum).unwrap();
        assert!(x.download().unwrap().iter().all(|sum| (sum.re, sum.im) == (3.0, 6.0)));
        return println!("{cluster}");
    }
    if std::env::var_os("DOUBLE_CXX").is_none() {
        return announce("SKIPPED, for it needs scripts/emulate.sh: the stand-in for NCCL");
    }
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (source, library) = (
        concat!(env!("CARGO_MANIFEST_DIR"), "/tests/double/nccl.rs"),
        folder.path().join("libnccl.so"),
    );
    assert!(
        Command::new("rustc")
            .args(["--edition=2024", "--crate-type=cdylib", "-Dwarnings", source, "-o"])
            .arg(&library)
            .status()
            .unwrap()
            .success()
    );
    let works = &*format!("ACCEL_NCCL={}", library.display());
    for launcher in launchers().iter().take(1) {
        run(Some(launcher), "works", &[works; 3]).assert(true, &["and NCCL"]);
        for (odd, reason) in [
            ("ACCEL_NCCL=/missing.so", "/missing.so"),
            ("ACCEL=cpu", "all on CUDA"),
            ("DOUBLE_NCCL=refuses", "ncclCommInitRank"),
            ("DOUBLE_NCCL=errs", "wrong sum"),
        ] {
            run(Some(launcher), "", &[works, &format!("{works} {odd}"), works])
                .assert(true, &["without NCCL", reason]);
        }
    }
}
