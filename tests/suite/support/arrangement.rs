//! Operands with awkward strides, inside a larger array whose other elements must not change.

use super::numbers::{Number, Random};
use anyaccel::ndarray::{ArrayD, ArrayViewD, ArrayViewMutD, IxDyn, SliceInfo, SliceInfoElem};
use anyaccel::{Device, Tensor, TensorRef, TensorView, TensorViewMut};

type Ranges = SliceInfo<Vec<SliceInfoElem>, IxDyn, IxDyn>;

/// How an operand lies in its parent: permute, then slice, then broadcast.
#[derive(Clone, Debug)]
pub struct Arrangement {
    parent: Vec<usize>,
    permutation: Vec<usize>,
    ranges: Ranges,
    shape: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Strides {
    RowMajor,
    /// Permuted, padded, stepped or reversed.
    Any,
    /// Broadcast too, which only an input can be.
    AnyOrRepeated,
}

impl Arrangement {
    pub fn new(shape: &[usize], strides: Strides, random: &mut Random) -> Self {
        // Half of the arrangements keep unit steps, which the libraries take without a copy.
        let mut chance = |one_in| strides != Strides::RowMajor && random.below(one_in) == 0;
        let (permuted, padded, stepped) = (chance(2), chance(2), chance(2));
        let permutation =
            if permuted { random.shuffled(shape.len()) } else { (0..shape.len()).collect() };
        let (mut parent, mut ranges) = (vec![0; shape.len()], Vec::new());
        for (axis, &len) in shape.iter().enumerate() {
            let len =
                if strides == Strides::AnyOrRepeated && random.below(8) == 0 { 1 } else { len };
            let step: isize = if stepped { random.pick(&[1, 1, 2, -1, -2]) } else { 1 };
            let [before, after] = [0; 2].map(|_| if padded { random.below(3) } else { 0 });
            let end = before + len * step.unsigned_abs();
            parent[permutation[axis]] = end + after;
            ranges.push(SliceInfoElem::Slice {
                start: before as isize,
                end: Some(end as isize),
                step,
            });
        }
        Self { parent, permutation, ranges: ranges.try_into().unwrap(), shape: shape.to_vec() }
    }
}

/// Random elements on the host and the same on a device.
pub struct Placed<T> {
    arrangement: Arrangement,
    original: ArrayD<T>,
    host: ArrayD<T>,
    tensor: Tensor<T>,
}

impl<T: Number> Placed<T> {
    pub fn new(device: &Device, shape: &[usize], strides: Strides, random: &mut Random) -> Self {
        let arrangement = Arrangement::new(shape, strides, random);
        let host = random.array(&arrangement.parent);
        Self { arrangement, tensor: device.upload(&host).unwrap(), original: host.clone(), host }
    }

    /// Holds these values, with random ones round them.
    pub fn holding(device: &Device, values: ArrayViewD<'_, T>, random: &mut Random) -> Self {
        let arrangement = Arrangement::new(values.shape(), Strides::Any, random);
        let mut host = random.array(&arrangement.parent);
        Self::carve(&arrangement, &mut host).assign(&values);
        Self { arrangement, tensor: device.upload(&host).unwrap(), original: host.clone(), host }
    }

    /// Calls `read` with the host's view. A broadcast view cannot outlive the one that it stretches.
    pub fn with_host<R>(&self, read: impl FnOnce(ArrayViewD<'_, T>) -> R) -> R {
        let Arrangement { permutation, ranges, shape, .. } = &self.arrangement;
        read(
            self.host
                .view()
                .permuted_axes(&permutation[..])
                .slice_move(ranges)
                .broadcast(&shape[..])
                .unwrap(),
        )
    }

    pub fn values(&self) -> ArrayD<T> {
        self.with_host(|view| view.to_owned())
    }

    pub fn host_mut(&mut self) -> ArrayViewMutD<'_, T> {
        Self::carve(&self.arrangement, &mut self.host)
    }

    fn carve<'a>(arrangement: &Arrangement, parent: &'a mut ArrayD<T>) -> ArrayViewMutD<'a, T> {
        parent
            .view_mut()
            .permuted_axes(&arrangement.permutation[..])
            .slice_move(&arrangement.ranges)
    }

    pub fn tensor(&self) -> TensorView<'_, T> {
        let Arrangement { permutation, ranges, shape, .. } = &self.arrangement;
        self.tensor.permute(permutation).unwrap().slice(ranges).unwrap().broadcast(shape).unwrap()
    }

    pub fn tensor_mut(&mut self) -> TensorViewMut<'_, T> {
        let Arrangement { permutation, ranges, .. } = &self.arrangement;
        TensorRef::view_mut(&mut self.tensor)
            .into_permuted(permutation)
            .unwrap()
            .into_slice(ranges)
            .unwrap()
    }

    /// Sets the operand's elements on both sides.
    pub fn set(&mut self, value: T) {
        self.host_mut().fill(value);
        self.tensor.upload_from(&self.host).unwrap();
    }

    fn is_original(&self, parent: &ArrayD<T>) -> bool {
        let bits = |x: &T| [x.exact().re, x.exact().im].map(f64::to_bits);
        parent.iter().map(bits).eq(self.original.iter().map(bits))
    }

    pub fn assert_unchanged(&self) {
        assert!(self.is_original(&self.host), "a host input changed");
        assert!(self.is_original(&self.tensor.download().unwrap()), "a tensor input changed");
    }

    /// What was written to the tensor and to the host array, after checking what lies round them.
    pub fn outputs(&self) -> [ArrayD<T>; 2] {
        [self.tensor.download().unwrap(), self.host.clone()].map(|mut parent| {
            let mut output = Self::carve(&self.arrangement, &mut parent);
            let values = output.to_owned();
            output.assign(&Self::carve(&self.arrangement, &mut self.original.clone()));
            assert!(self.is_original(&parent), "an element outside {:?} changed", self.arrangement);
            values
        })
    }
}
