//! Matrix Market files, sound and broken.

use crate::support::dense::Dense;
use crate::support::{assert_fails, check_property};
use anyaccel::ErrorKind::{InvalidArgument, InvalidFile};
use anyaccel::matrix_market::{parse, read};
use anyaccel::ndarray::{Array2, array};
use anyaccel::num_complex::Complex64;
use anyaccel::{Device, Result};
use proptest::prelude::*;
use std::io::Write;

const CLEAN: &str =
    "%%MatrixMarket matrix coordinate real general\n2 3 3\n1 1 1.5\n2 3 -2000\n2 1 4\n";

/// Reads it both ways.
fn matrix(text: impl AsRef<[u8]>) -> Result<Dense> {
    let file = parse(text.as_ref())?;
    let dense: Dense = file.to_array()?;
    assert_eq!(
        file.to_sparse::<Complex64>(&Device::cpu())?.to_dense()?.download()?,
        dense.clone().into_dyn()
    );
    Ok(dense)
}

fn file(kind: &str, body: &str) -> String {
    format!("%%MatrixMarket matrix {kind}\n{}\n", body.replace("; ", "\n"))
}

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(bytes.as_ref()).and_then(|()| encoder.finish()).unwrap()
}

#[test]
fn every_format_field_and_symmetry() {
    let cases: [(&str, &str, Array2<f64>); 9] = [
        (
            "coordinate integer general",
            "2 2 3; 1 2 3; 1 2 -1; 2 1 0",
            array![[0.0, 2.0], [0.0, 0.0]],
        ),
        ("coordinate pattern general", "1 2 1; 1 2", array![[0.0, 1.0]]),
        ("coordinate pattern symmetric", "2 2 2; 1 1; 2 1", array![[1.0, 1.0], [1.0, 0.0]]),
        ("coordinate real symmetric", "2 2 2; 1 2 5; 2 2 7", array![[0.0, 5.0], [5.0, 7.0]]),
        ("coordinate real skew-symmetric", "2 2 1; 2 1 5", array![[0.0, -5.0], [5.0, 0.0]]),
        ("coordinate real general", "0 2 0", Array2::zeros((0, 2))),
        ("array real general", "2 2; 1; 2; 3; 4", array![[1.0, 3.0], [2.0, 4.0]]),
        ("array integer symmetric", "2 2; 1; 2; 3", array![[1.0, 2.0], [2.0, 3.0]]),
        (
            "array real skew-symmetric",
            "3 3; 1; 2; 3",
            array![[0.0, -1.0, -2.0], [1.0, 0.0, -3.0], [2.0, 3.0, 0.0]],
        ),
    ];
    for (kind, body, wanted) in cases {
        assert_eq!(matrix(file(kind, body)).unwrap(), wanted.mapv(Complex64::from), "{kind}");
    }
    let (z, one, zero) = (Complex64::new(1.0, 2.0), Complex64::ONE, Complex64::ZERO);
    for (symmetry, above) in
        [("general", zero), ("symmetric", z), ("skew-symmetric", -z), ("hermitian", z.conj())]
    {
        let text = file(&format!("coordinate complex {symmetry}"), "2 2 1; 2 1 1 2");
        assert_eq!(matrix(&text).unwrap(), array![[zero, above], [z, zero]]);
        assert_eq!(parse(text.as_bytes()).unwrap().is_hermitian(), symmetry == "hermitian");
    }
    assert_eq!(
        matrix(file("array complex hermitian", "2 2; 1 0; 1 2; 0 0")).unwrap(),
        array![[one, z.conj()], [z, zero]]
    );
}

#[test]
fn files_as_people_save_them() {
    let variants = [
        CLEAN.replace('\n', "\r\n"),
        CLEAN.to_uppercase(),
        CLEAN.to_lowercase().replace(' ', " \t "),
        format!("\u{feff}{}", CLEAN.trim_end()),
        format!("\n{}", CLEAN.replace('\n', " \n\n  % a comment\n   ")),
        CLEAN.replace("-2000", "-2.0D+03 % from Fortran").replace("1.5", "+.15e1"),
    ];
    for text in variants {
        assert_eq!(matrix(&text).unwrap(), matrix(CLEAN).unwrap(), "{text:?}");
    }
    let (banner, rest) = CLEAN.split_at(CLEAN.find("2 3").unwrap());
    assert_eq!(
        matrix([banner.as_bytes(), b"% Jos\xe9, in Latin-1\n", rest.as_bytes()].concat()).unwrap(),
        matrix(CLEAN).unwrap()
    );
    let units = || "\u{feff}".encode_utf16().chain(CLEAN.encode_utf16());
    let [little, big] = [u16::to_le_bytes, u16::to_be_bytes]
        .map(|bytes| units().flat_map(bytes).collect::<Vec<_>>());
    let (packed, in_two_parts) = (gzip(CLEAN), [gzip(banner), gzip(rest)].concat());
    for bytes in [&little, &big, &gzip(&little), &packed, &in_two_parts] {
        assert_eq!(matrix(bytes).unwrap(), matrix(CLEAN).unwrap());
    }
    assert_fails(matrix(&little[2..]), InvalidFile, &["line 1", "byte order mark"]);
    assert_fails(matrix(&packed[..packed.len() - 3]), InvalidFile, &["end of file"]);
    assert_fails(matrix(gzip(vec![b'1'; 3 << 20])), InvalidFile, &["line 1", "1 MiB"]);
    assert_fails(matrix(CLEAN.replace('\n', "\r")), InvalidFile, &["line 1", "carriage return"]);
}

#[test]
fn a_malformed_file_names_its_line() {
    let changes: [(&str, &str, &[&str]); 14] = [
        ("matrix", "vector", &["line 1", "\"vector\""]),
        ("real", "rational", &["line 1", "\"rational\"", "complex"]),
        (" general", "", &["line 1", "symmetry is missing"]),
        ("general", "symmetric", &["line 2", "square"]),
        ("2 3 3", "2 3", &["line 2", "number of entries is missing"]),
        ("2 3 3", "2 -3 3", &["line 2", "\"-3\""]),
        ("2 3 3", "2 3 4", &["line 5", "after 3 of its 4"]),
        ("2 3 3", "2 3 2", &["line 5", "more than the 2"]),
        ("1 1 1.5", "0 1 1.5", &["line 3", "row", "from 1 to 2"]),
        ("1 1 1.5", "1 4 1.5", &["line 3", "column", "from 1 to 3"]),
        ("1.5", "1,5", &["line 3", "\"1,5\"", "not a number"]),
        ("1.5", "1e999", &["line 3", "range"]),
        ("1.5", "1.5 2.5", &["line 3", "\"2.5\""]),
        (" -2000", "", &["line 4", "value is missing"]),
    ];
    for (from, to, words) in changes {
        assert_fails(matrix(CLEAN.replacen(from, to, 1)), InvalidFile, words);
    }
    assert_fails(matrix(""), InvalidFile, &["line 1", "empty"]);
    assert_fails(matrix(file("array pattern general", "1 1")), InvalidFile, &["line 1", "pattern"]);
    assert_fails(
        matrix(file("coordinate real symmetric", "2 2 2; 2 1 1; 1 2 1")),
        InvalidFile,
        &["line 4", "both"],
    );
    assert_fails(
        matrix(file("coordinate real skew-symmetric", "2 2 1; 1 1 1")),
        InvalidFile,
        &["line 3", "diagonal"],
    );
    assert_fails(read("no such file.mtx"), InvalidFile, &["no such file.mtx"]);
    assert_fails(
        parse(std::io::BufReader::new(std::io::repeat(b'1'))),
        InvalidFile,
        &["line 1", "1 MiB"],
    );
}

#[test]
fn an_absurd_size_is_refused_without_its_memory() {
    for (kind, size, words) in [
        ("coordinate", "1000000000000 1000000000000 1", "limit"),
        ("coordinate", "2 2 99999999999999999999999", "limit"),
        ("coordinate", "2000000000 2000000000 1", "too large for 1 entries"),
        ("coordinate", "2000000000 2000000000 2000000000", "after 1 of"),
        ("array", "1000000 1000000", "limit"),
    ] {
        assert_fails(
            parse(file(&format!("{kind} real general"), &format!("{size}; 1 1 1")).as_bytes()),
            InvalidFile,
            &[words],
        );
    }
}

#[test]
fn no_value_is_lost_to_the_element_type() {
    let complex = parse(file("array complex general", "1 1; 1 2").as_bytes()).unwrap();
    assert_fails(complex.to_array::<f64>(), InvalidArgument, &["complex"]);
    let large = parse(file("array real general", "2 1; 1; 1e300").as_bytes()).unwrap();
    assert_fails(
        large.to_sparse::<f32>(&Device::cpu()),
        InvalidArgument,
        &["row 2, column 1", "f32"],
    );
}

#[test]
fn any_damage_gives_a_matrix_or_a_line() {
    let byte = prop_oneof![any::<u8>(), prop::sample::select(&b"0123456789 \n\r%-.e"[..])];
    check_property(2000, &prop::collection::vec((0..CLEAN.len(), byte), 1..4), |changes| {
        let mut bytes = CLEAN.as_bytes().to_vec();
        changes.into_iter().for_each(|(at, byte)| bytes[at] = byte);
        match matrix(bytes) {
            Ok(dense) => assert!(dense.iter().filter(|z| z.re != 0.0).count() <= 3),
            failure => assert_fails(failure, InvalidFile, &["line "]),
        }
    });
}
