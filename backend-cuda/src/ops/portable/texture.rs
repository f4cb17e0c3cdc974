//! One context's copies of textures, each made on first use.

use crate::context::call::Call;
use crate::context::current::{Context, Current};
use crate::sys::Handle;
use crate::sys::driver::*;
use crate::sys::texture::*;
use anyaccel_core::kernel::{Edge, Filter, TexelValues, Texels};
use anyaccel_core::{Budget, Result, lock};
use std::sync::{Arc, Mutex, Weak};

#[derive(Default)]
pub(crate) struct Textures(Mutex<Vec<(Weak<Texels>, Texture)>>);

struct Texture {
    context: Context,
    array: Handle,
    object: Option<u64>,
    budget: Arc<Budget>,
    bytes: usize,
}

impl Textures {
    /// The texture object, which is ready for any stream.
    pub(super) fn object(&self, call: &Call<'_>, texels: &Arc<Texels>) -> Result<u64> {
        let is_wanted = |entry: &&(Weak<Texels>, Texture)| entry.0.as_ptr() == Arc::as_ptr(texels);
        let known = lock(&self.0).iter().find(is_wanted).and_then(|entry| entry.1.object);
        if let Some(object) = known {
            return Ok(object);
        }
        self.free_dropped();
        let bytes = texels.values.bytes().len();
        let mut texture =
            call.session.with_eviction(&call.current, bytes, || Texture::allocate(call, texels))?;
        texture.upload(call, texels)?;
        let object = texture.bind(&call.current, texels)?;
        let mut textures = lock(&self.0);
        let rival = textures.iter().find(is_wanted).and_then(|entry| entry.1.object);
        if rival.is_none() {
            textures.push((Arc::downgrade(texels), texture));
        }
        Ok(rival.unwrap_or(object))
    }

    /// Frees the copies of textures that the program has dropped. That waits for the GPU.
    pub(crate) fn free_dropped(&self) {
        let dropped: Vec<_> =
            lock(&self.0).extract_if(.., |entry| entry.0.strong_count() == 0).collect();
        drop(dropped);
    }
}

/// Width, height and depth, with `missing` for the axes that it lacks.
fn extent(texels: &Texels, missing: usize) -> [usize; 3] {
    let mut lens = texels.shape.iter().rev().copied();
    [(); 3].map(|()| lens.next().unwrap_or(missing))
}

impl Texture {
    fn allocate(call: &Call<'_>, texels: &Texels) -> Result<Self> {
        let descriptor = ArrayDescriptor {
            extent: extent(texels, 0),
            format: match texels.values {
                TexelValues::Floats(_) => CU_AD_FORMAT_FLOAT,
                TexelValues::Bytes(_) => CU_AD_FORMAT_UNSIGNED_INT8,
            },
            channels: texels.channels as u32,
            flags: 0,
        };
        let (budget, bytes) = (call.session.memory.budget.clone(), texels.values.bytes().len());
        let mut array = Handle::NULL;
        // SAFETY: the context is current, and the pointers are to locals.
        budget.spend(bytes, || unsafe {
            call!(call.current.api, optional cuArray3DCreate_v2(&mut array, &descriptor))
        })?;
        Ok(Self { context: call.session.context, array, object: None, budget, bytes })
    }

    fn upload(&self, call: &Call<'_>, texels: &Texels) -> Result<()> {
        let [_, height, depth] = extent(texels, 1);
        let row_bytes = texels.values.bytes().len() / (height * depth);
        let host = texels.values.bytes().as_ptr().cast();
        let copy = Copy3d {
            source: CopySide {
                memory_type: CU_MEMORYTYPE_HOST,
                host,
                pitch: row_bytes,
                height,
                ..CopySide::NONE
            },
            destination: CopySide {
                memory_type: CU_MEMORYTYPE_ARRAY,
                array: self.array,
                ..CopySide::NONE
            },
            extent: [row_bytes, height, depth],
        };
        let (api, stream) = (call.current.api, call.stream.handle);
        // SAFETY: both sides have this extent, and the values are borrowed until the copy has ended.
        unsafe {
            call!(api, optional cuMemcpy3DAsync_v2(&copy, stream))?;
            call!(api, cuStreamSynchronize(stream))
        }
    }

    fn bind(&mut self, current: &Current, texels: &Texels) -> Result<u64> {
        let (mode, border) = match texels.edge {
            Edge::Wrap => (CU_TR_ADDRESS_MODE_WRAP, 0.0),
            Edge::Mirror => (CU_TR_ADDRESS_MODE_MIRROR, 0.0),
            Edge::Border(value) => (CU_TR_ADDRESS_MODE_BORDER, value),
            _ => (CU_TR_ADDRESS_MODE_CLAMP, 0.0),
        };
        let is_linear = texels.filter == Filter::Linear;
        // The axes that it lacks must not blend with a border.
        let mode_of =
            |axis: usize| if axis < texels.shape.len() { mode } else { CU_TR_ADDRESS_MODE_CLAMP };
        let sampling = TextureDescriptor {
            address_modes: std::array::from_fn(mode_of),
            filter_mode: if is_linear { CU_TR_FILTER_MODE_LINEAR } else { CU_TR_FILTER_MODE_POINT },
            // Only these can wrap or mirror.
            flags: CU_TRSF_NORMALIZED_COORDINATES,
            border: [border; 4],
            ..TextureDescriptor::default()
        };
        let resource = ResourceDescriptor {
            kind: CU_RESOURCE_TYPE_ARRAY,
            array: self.array,
            rest_of_union: [0; 30],
            flags: 0,
        };
        let mut object = 0;
        // SAFETY: the array is live, and the pointers are to locals.
        unsafe {
            call!(current.api, optional cuTexObjectCreate(&mut object, &resource, &sampling, std::ptr::null()))
        }?;
        Ok(*self.object.insert(object))
    }
}

impl Drop for Texture {
    fn drop(&mut self) {
        if let Some(current) = self.context.enter_for_cleanup()
            && current.synchronize().is_ok()
        {
            // SAFETY: this is their last use, and the GPU has finished with them.
            unsafe {
                let _ = self
                    .object
                    .map(|object| call!(current.api, optional cuTexObjectDestroy(object)));
                let _ = call!(current.api, optional cuArrayDestroy(self.array));
            }
        }
        self.budget.release(self.bytes);
    }
}
