//! `.npy` files that the ranks share.

use crate::jobs::{folder, on_every_size};
use crate::{assert_fails, assert_same, divided, random};
use anyaccel::ErrorKind::{InvalidArgument, InvalidFile};
use anyaccel::{Result, npy};
use anyaccel_cluster::{Cluster, DistributedTensor};
use std::fs;

/// Has the first rank change the files.
fn prepare(cluster: &Cluster, change: impl FnOnce()) {
    cluster.barrier().unwrap();
    (cluster.rank() == 0).then(change);
    cluster.barrier().unwrap();
}

fn round_trips(cluster: &Cluster, shape: &[usize]) -> Result<()> {
    let ([ours, plain, columns], whole) = (
        ["ours.npy", "plain.npy", "columns.npy"].map(|name| folder().join(name)),
        random::<f32>(shape, 1),
    );
    prepare(cluster, || {
        npy::write(&plain, &whole.download().unwrap()).unwrap();
        // As NumPy saves a transposed array of big-endian `int16`.
        let header = format!(
            "{{'descr': '>i2', 'fortran_order': True, 'shape': ({}), }}\n",
            String::from_iter(shape.iter().map(|len| format!("{len},")))
        );
        let elements =
            whole.t().download().unwrap().into_iter().flat_map(|x| (x as i16).to_be_bytes());
        let start =
            [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes()]
                .concat();
        fs::write(&columns, Vec::from_iter(start.into_iter().chain(elements))).unwrap();
    });
    for axis in 0..shape.len() {
        let x = divided(cluster, &whole, axis);
        x.write_npy(&ours)?;
        assert_eq!(fs::read(&ours).unwrap(), fs::read(&plain).unwrap());
        for path in [&ours, &columns] {
            assert_same(
                DistributedTensor::<f32>::read_npy(cluster, path, axis)?.local(),
                x.local(),
            );
        }
    }
    Ok(())
}

#[test]
fn each_rank_reads_and_writes_its_part() {
    on_every_size(|cluster| {
        [&[7, 2, 10][..], &[0, 3], &[100_003], &[41, 1001]]
            .into_iter()
            .try_for_each(|shape| round_trips(cluster, shape))
            .unwrap();

        let (path, x) =
            (folder().join("ours.npy"), DistributedTensor::<f32>::zeros(cluster, [5], 0).unwrap());
        let (before, read) = (fs::read(&path).unwrap(), |name: &str| {
            DistributedTensor::<f32>::read_npy(cluster, folder().join(name), 0)
        });
        assert_fails(
            x.map(|own| own.cast::<anyaccel::half::bf16>()).unwrap().write_npy(&path),
            InvalidArgument,
            &["bf16"],
        );
        assert_fails(x.write_npy(folder().join("missing/x.npy")), InvalidFile, &["missing"]);
        if cluster.size() > 1 {
            let own = folder().join(if cluster.rank() == 0 { "ours.npy" } else { "other.npy" });
            assert_fails(
                x.write_npy(own),
                anyaccel::ErrorKind::Cluster,
                &["ours.npy", "other.npy"],
            );
        }
        prepare(cluster, || {
            fs::write(folder().join("short.npy"), &before[..before.len() - 1]).unwrap()
        });
        assert_eq!(fs::read(&path).unwrap(), before);
        assert!(
            fs::read_dir(folder()).unwrap().all(|entry| !entry
                .unwrap()
                .file_name()
                .to_string_lossy()
                .starts_with('.'))
        );
        assert_fails(read("short.npy"), InvalidFile, &["short.npy", "cut off"]);
        assert_fails(read("none.npy"), InvalidFile, &["none.npy"]);
        assert_eq!(read("ours.npy").unwrap().shape(), [41, 1001]);
    });
}
