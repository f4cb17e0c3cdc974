//! NumPy's files, byte by byte as its format describes them.

use crate::support::assert_fails;
use anyaccel::ErrorKind::{InvalidArgument, InvalidFile};
use anyaccel::half::{bf16, f16};
use anyaccel::ndarray::{Array2, arr0, array};
use anyaccel::npy::{self, NpzReader, NpzWriter};
use anyaccel::num_complex::Complex32;
use anyaccel::{Element, Result};

fn file(version: u8, descriptor: &str, is_fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header =
        format!("{{'descr': {descriptor}, 'fortran_order': {is_fortran}, 'shape': {shape}, }}  \n");
    let len = (header.len() as u32).to_le_bytes();
    [
        b"\x93NUMPY",
        &[version, 0][..],
        &len[..if version == 1 { 2 } else { 4 }],
        header.as_bytes(),
        data,
    ]
    .concat()
}

fn read<T: Element>(descriptor: &str, shape: &str, data: &[u8]) -> Result<Vec<T>> {
    Ok(npy::parse::<T>(&*file(1, descriptor, "False", shape, data))?.into_iter().collect())
}

#[test]
fn any_version_byte_order_and_memory_order_is_read() -> Result<()> {
    for version in 1..=3 {
        let bytes = file(version, "'>i2'", "True", "(2, 2)", &[0, 1, 0, 2, 1, 0, 255, 255]);
        assert_eq!(npy::parse::<f32>(&*bytes)?, array![[1.0, 256.0], [2.0, -1.0]].into_dyn());
    }
    assert_eq!(read::<f64>("'>f2'", "()", &[0xbe, 0])?, [-1.5]);
    assert_eq!(read::<i64>("'<u8'", "(1,)", &(i64::MAX - 1).to_le_bytes())?, [i64::MAX - 1]);
    assert_eq!(read::<u8>("'|b1'", "(2,)", &[1, 0])?, [1, 0]);
    assert!(read::<f32>("'<f8'", "(0, 3)", &[])?.is_empty());
    Ok(())
}

#[test]
fn what_cannot_be_read_rightly_is_refused_with_the_cause() {
    assert_fails(read::<i32>("'<f4'", "(1,)", &[0; 4]), InvalidFile, &["floats", "i32"]);
    assert_fails(read::<f64>("'<c8'", "(1,)", &[0; 8]), InvalidFile, &["complex"]);
    assert_fails(read::<u8>("'<i2'", "(1,)", &[0, 1]), InvalidFile, &["256", "u8"]);
    assert_fails(
        read::<f32>("'<f8'", "(1,)", &1e300f64.to_le_bytes()),
        InvalidFile,
        &["1e300", "f32"],
    );
    assert_fails(read::<f32>("'|O'", "(1,)", &[0; 8]), InvalidFile, &["|O"]);
    assert_fails(read::<f32>("[('x', '<f4')]", "(1,)", &[0; 4]), InvalidFile, &["records"]);
    assert_fails(read::<f32>("'<f4'", &"(".repeat(5000), &[]), InvalidFile, &[]);
    assert_fails(read::<f32>("'<f4'", "(100000000,)", &[0; 9]), InvalidFile, &["cut off", "has 2"]);
    assert_fails(
        read::<f32>("'<f4'", "(4294967296, 4294967296)", &[]),
        InvalidFile,
        &["too large"],
    );
    assert_fails(
        npy::parse::<f32>(&b"\x93NUMPY\x02\0\xff\xff\xff\xff"[..]),
        InvalidFile,
        &["limit"],
    );
    assert_fails(npy::parse::<f32>(&b"1,2,3\n"[..]), InvalidFile, &["not a .npy"]);
    assert_fails(npy::read::<f32>("missing.npy"), InvalidFile, &["missing.npy"]);
}

#[test]
fn what_is_written_comes_back_and_a_failure_leaves_the_old_file() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let [single, several] = ["a.npy", "a.npz"].map(|name| folder.path().join(name));
    let large = Array2::from_shape_fn((300, 70), |(i, j)| Complex32::new(i as f32, j as f32));
    npy::write(&single, &large.t())?;
    assert_fails(npy::write(&single, &arr0(bf16::ONE)), InvalidArgument, &["bf16"]);
    assert_eq!(npy::read::<Complex32>(&single)?, large.t().into_dyn());
    npy::write(&single, &array![f16::ONE])?;
    assert!(std::fs::read(&single).unwrap().ends_with(b" \n\x00\x3c"));

    let mut archive = NpzWriter::create(&several)?;
    archive.add("flags", &array![true, false])?;
    assert_fails(archive.add("flags", &arr0(1)), InvalidFile, &["flags"]);
    let mut archive = archive.compressed();
    archive.add("große/z", &large).and_then(|()| archive.finish())?;
    NpzWriter::create(&several)?.add("unfinished", &arr0(1))?;
    let mut archive = NpzReader::open(&several)?;
    assert_eq!(archive.names(), ["flags", "große/z"]);
    assert_eq!(
        (archive.read("flags")?, archive.read("große/z")?),
        (array![true, false].into_dyn(), large.into_dyn())
    );
    assert_fails(archive.read::<f32>("x"), InvalidFile, &["a.npz", "\"x\"", "flags"]);
    assert_fails(npy::read::<f32>(&several), InvalidFile, &["NpzReader"]);
    assert_eq!(folder.path().read_dir().unwrap().count(), 2);

    let mut bytes = std::fs::read(&several).unwrap();
    let data = bytes.windows(4).position(|own| own == b" \n\x01\x00").unwrap();
    bytes[data + 3] = 1;
    std::fs::write(&several, bytes).unwrap();
    assert_fails(NpzReader::open(&several)?.read::<bool>("flags"), InvalidFile, &["checksum"]);
    Ok(())
}
