//! With `ANYACCEL_TEST_TRANSLATE` set, naga turns each shader that the tests compile into Metal's language and HLSL too.
//! Neither interface has `f64`, so the shaders that use the GPU's own are left to a run without optional features.

use naga::back::{hlsl, msl};
use naga::valid::{Capabilities, ValidationFlags, Validator};
use std::cell::Cell;
use std::sync::Once;
use tracing::{Event, Metadata, Subscriber, span};

thread_local!(static TRANSLATED: Cell<usize> = const { Cell::new(0) });

pub fn start_if_wanted() {
    static START: Once = Once::new();
    if std::env::var_os("ANYACCEL_TEST_TRANSLATE").is_some() {
        START.call_once(|| tracing::subscriber::set_global_default(Translator).unwrap());
    }
}

fn translate(source: &str) -> Result<(), Box<dyn std::error::Error>> {
    let module = naga::front::wgsl::parse_str(source)?;
    let info = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module)?;
    // Metal has no exchange of 64-bit integers, and wgpu does not claim one there.
    if !source.contains("atomic<u64>") && !source.contains("atomic<i64>") {
        let options = msl::Options { lang_version: (3, 0), ..Default::default() };
        let (_, written) = msl::write_string(&module, &info, &options, &Default::default())?;
        written.entry_point_names.into_iter().try_for_each(|name| name.map(drop))?;
    }
    // Nor has DirectX an atomic sum of floats, or cooperative matrices.
    if !source.contains("atomic<f32>") && !source.contains("coop_mat") {
        let options = hlsl::Options { shader_model: hlsl::ShaderModel::V6_6, ..Default::default() };
        let written = hlsl::Writer::new(&mut String::new(), &options, &Default::default())
            .write(&module, &info, None)?;
        written.entry_point_names.into_iter().try_for_each(|name| name.map(drop))?;
    }
    Ok(())
}

/// The backend logs each shader just before it compiles it, on the test's own thread.
struct Translator;

impl Subscriber for Translator {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target() == "anyaccel_wgpu::shader"
    }

    fn event(&self, event: &Event<'_>) {
        event.record(&mut |_: &tracing::field::Field, message: &dyn std::fmt::Debug| {
            let source = format!("{message:?}");
            if !source.contains("enable wgpu_f64;") {
                translate(&source).unwrap_or_else(|cause| panic!("{cause:?} in\n{source}"));
                TRANSLATED.set(TRANSLATED.get() + 1);
            }
        });
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }
    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

#[anyaccel::kernel]
fn only_here(x: &f32) -> f32 {
    (x * 0.8125).floor()
}

#[test]
fn a_new_shader_is_translated() {
    let settings = crate::support::devices::builder("wgpu");
    if std::env::var_os("ANYACCEL_TEST_TRANSLATE").is_none() {
        return crate::support::announce(
            "SKIPPED, for ANYACCEL_TEST_TRANSLATE is not set: translation",
        );
    }
    let x = crate::kernels::vector(&settings.build().unwrap().device().unwrap(), &[16.0]);
    let before = TRANSLATED.get();
    assert_eq!(crate::kernels::values(only_here::launch(&x)), [13.0]);
    assert_eq!(TRANSLATED.get(), before + 1);
}
