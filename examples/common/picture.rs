//! Writes PNGs.

use anyaccel::ndarray::Array2;

/// Writes a grey picture, from black at the lowest value to white at the highest.
pub fn write_png<T: Copy + Into<f64>>(
    path: &str,
    image: &Array2<T>,
) -> Result<(), Box<dyn std::error::Error>> {
    let image = image.mapv(Into::<f64>::into);
    let (low, high) = image.fold((f64::MAX, f64::MIN), |(low, high), &x| (low.min(x), high.max(x)));
    let pixels: Vec<u8> =
        image.iter().map(|x| ((x - low) / (high - low) * 255.0).round() as u8).collect();
    let file = std::io::BufWriter::new(std::fs::File::create(path)?);
    let mut writer = png::Encoder::new(file, image.ncols().try_into()?, image.nrows().try_into()?)
        .write_header()?;
    writer.write_image_data(&pixels)?;
    Ok(writer.finish()?)
}
