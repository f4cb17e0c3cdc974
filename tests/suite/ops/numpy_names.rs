//! Holds docs/numpy.md against the standard's list of functions, and against the library.

use crate::support::rustc::compile_errors;

const PAGE: &str = include_str!("../../../docs/numpy.md");

/// The functions of the Array API standard 2024.12, then those of its FFT extension.
const STANDARD: &str = "
    __array_namespace_info__ abs acos acosh add all any arange argmax argmin argsort asarray asin
    asinh astype atan atan2 atanh bitwise_and bitwise_invert bitwise_left_shift bitwise_or
    bitwise_right_shift bitwise_xor broadcast_arrays broadcast_to can_cast ceil clip concat conj
    copysign cos cosh count_nonzero cumulative_prod cumulative_sum diff divide empty empty_like equal
    exp expand_dims expm1 eye finfo flip floor floor_divide from_dlpack full full_like greater
    greater_equal hypot iinfo imag isdtype isfinite isinf isnan less less_equal linspace log log10
    log1p log2 logaddexp logical_and logical_not logical_or logical_xor matmul matrix_transpose max
    maximum mean meshgrid min minimum moveaxis multiply negative nextafter nonzero not_equal ones
    ones_like permute_dims positive pow prod real reciprocal remainder repeat reshape result_type
    roll round searchsorted sign signbit sin sinh sort sqrt square squeeze stack std subtract sum
    take take_along_axis tan tanh tensordot tile tril triu trunc unique_all unique_counts
    unique_inverse unique_values unstack var vecdot where zeros zeros_like
    fft ifft fftn ifftn rfft irfft rfftn irfftn hfft ihfft fftfreq rfftfreq fftshift ifftshift";

/// The names and the expressions of each row of the tables.
fn rows() -> impl Iterator<Item = [Vec<&'static str>; 2]> {
    let rows = PAGE.lines().filter(|line| line.starts_with("| `"));
    let cells = rows.map(|row| <[&str; 2]>::from(row.split_once(" | ").unwrap()));
    cells.map(|cells| cells.map(|cell| cell.split('`').skip(1).step_by(2).collect()))
}

#[test]
fn every_function_of_the_standard_has_its_expression() {
    let is_listed =
        |name| rows().any(|[names, expressions]| names.contains(&name) && !expressions.is_empty());
    let missing: Vec<_> = STANDARD.split_whitespace().filter(|&name| !is_listed(name)).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn every_expression_compiles() {
    let mut source = "
        use anyaccel::*;
        pub fn all(
            device: Device, array: ndarray::Array1<f32>, [mut x, y]: [Tensor<f32>; 2],
            z: Tensor<num_complex::Complex32>, i: Tensor<i32>, mask: Tensor<bool>,
            all_axes: FftOptions, seed: u64, [len, ddof]: [usize; 2],
        ) -> Result<()> {\n"
        .to_owned();
    for [names, expressions] in rows() {
        for (name, expression) in
            names.iter().flat_map(|name| expressions.iter().map(move |e| (name, e)))
        {
            source += &format!("{{ let _ = &({}); }}\n", expression.replace("NAME", name));
        }
    }
    if let Some(errors) = compile_errors("numpy.rs", &(source + "Ok(()) }")) {
        assert!(errors.is_empty(), "{errors}");
    }
}
