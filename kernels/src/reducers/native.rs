//! Turns a reducer's four helpers into the loops and the IR that backends take.

use crate::gaps::Definition;
use crate::language::inlined;
use crate::lower::lower_all;
use anyaccel_core::kernel::{MAX_STATE_BYTES, Reducer, ReducerIr, Value};
use anyaccel_core::{DType, Element, Result, ir};
use std::any::TypeId;
use std::marker::PhantomData;
use std::slice;

/// So many states side by side hide an addition's latency, and fill the vector registers.
const LANES: usize = 32;

pub(crate) trait Steps: 'static {
    type Item: Element;
    type State: Value;
    type Output: Element;
    const USES_POSITIONS: bool = false;
    fn start() -> Self::State;
    fn lift(value: Self::Item, position: usize) -> Self::State;
    fn merge(a: Self::State, b: Self::State) -> Self::State;
    fn finish(state: Self::State, count: usize) -> Self::Output;
    fn definitions() -> [Definition; 4];
}

/// Defines `get` for the helpers in scope. The lists are its generic parameters, those that the first
/// three helpers take, and those that `finish` takes.
macro_rules! reducer {
    ([$($declared:tt)*] [$($shared:ident),*] [$($all:ident),*] $item:ty => $state:ty => $output:ty $(, $flag:ident)?) => {
        use $crate::__private::{Definition, Slot, Value};

        struct Own<$($declared)*>(Slot<($item, $state, $output)>);

        /// The reducer for these types.
        pub fn get<$($declared)*>() -> &'static dyn anyaccel_core::kernel::Reducer {
            &const { native::Loops::<Own<$($all),*>>::NEW }
        }

        impl<$($declared)*> native::Steps for Own<$($all),*> {
            type Item = $item;
            type State = $state;
            type Output = $output;
            $(const USES_POSITIONS: bool = !stringify!($flag).is_empty();)?

            $crate::language::inlined! {
                fn start() -> $state { start::__call::<$($shared),*>(Slot::NEW).unwrap_or(Value::ZEROED) }
                fn lift(value: $item, position: usize) -> $state {
                    lift::__call::<$($shared),*>(Slot::NEW, value, position).unwrap_or(Value::ZEROED)
                }
                fn merge(a: $state, b: $state) -> $state { merge::__call::<$($shared),*>(Slot::NEW, a, b).unwrap_or(Value::ZEROED) }
                fn finish(state: $state, count: usize) -> $output {
                    finish::__call::<$($all),*>(Slot::NEW, state, count).unwrap_or(Value::ZEROED)
                }
            }

            fn definitions() -> [Definition; 4] {
                [
                    start::__definition::<$($shared),*>(),
                    lift::__definition::<$($shared),*>(),
                    merge::__definition::<$($shared),*>(),
                    finish::__definition::<$($all),*>(),
                ]
            }
        }
    };
}
pub(super) use reducer;

pub(super) struct Loops<S>(PhantomData<fn() -> S>);

impl<S: Steps> Loops<S> {
    pub(super) const NEW: Self = {
        assert!(size_of::<S::State>() <= MAX_STATE_BYTES && align_of::<S::State>() <= 8);
        Self(PhantomData)
    };

    inlined! {
        fn add_all(state: &mut S::State, values: &[S::Item], [first, step]: [usize; 2]) {
            let (groups, rest) = values.as_chunks::<LANES>();
            let mut position = first;
            if !groups.is_empty() {
                let mut lanes = [S::start(); LANES];
                for group in groups {
                    for lane in 0..LANES {
                        lanes[lane] = S::merge(lanes[lane], S::lift(group[lane], position + lane * step));
                    }
                    position += LANES * step;
                }
                *state = lanes.into_iter().fold(*state, S::merge);
            }
            for (offset, &value) in rest.iter().enumerate() {
                *state = S::merge(*state, S::lift(value, position + offset * step));
            }
        }

        fn add_each(states: &mut [S::State], values: &[S::Item], position: usize) {
            for (state, &value) in states.iter_mut().zip(values) {
                *state = S::merge(*state, S::lift(value, position));
            }
        }
    }
}

/// Compiles `work` once more for processors with AVX2.
#[inline(always)]
fn vectorised(work: impl FnOnce()) {
    #[cfg(target_arch = "x86_64")]
    if crate::language::has_avx2() {
        #[target_feature(enable = "avx2,fma,f16c")]
        fn with_avx2(work: impl FnOnce()) {
            work();
        }
        // SAFETY: the processor has these features.
        return unsafe { with_avx2(work) };
    }
    work();
}

impl<S: Steps> Reducer for Loops<S> {
    fn id(&self) -> TypeId {
        TypeId::of::<S>()
    }

    fn state_bytes(&self) -> usize {
        size_of::<S::State>()
    }

    fn output(&self) -> DType {
        S::Output::DTYPE
    }

    fn uses_positions(&self) -> bool {
        S::USES_POSITIONS
    }

    fn lower(&self, module: &mut ir::Module) -> Result<ReducerIr> {
        let [start, lift, merge, finish] = lower_all(module, S::definitions())?;
        Ok(ReducerIr { start, lift, merge, finish })
    }

    unsafe fn start(&self, states: *mut u8, len: usize) {
        // SAFETY: the caller gives room for `len` states.
        (0..len).for_each(|i| unsafe { states.cast::<S::State>().add(i).write(S::start()) });
    }

    unsafe fn add_all(&self, state: *mut u8, values: *const u8, len: usize, positions: [usize; 2]) {
        // SAFETY: the caller gives a state of its own, and `len` values.
        let (state, values) =
            unsafe { (&mut *state.cast(), slice::from_raw_parts(values.cast(), len)) };
        vectorised(
            #[inline(always)]
            || Self::add_all(state, values, positions),
        );
    }

    unsafe fn add_each(&self, states: *mut u8, values: *const u8, len: usize, position: usize) {
        // SAFETY: the caller gives `len` states of its own, and `len` values.
        let (states, values) = unsafe {
            (
                slice::from_raw_parts_mut(states.cast(), len),
                slice::from_raw_parts(values.cast(), len),
            )
        };
        vectorised(
            #[inline(always)]
            || Self::add_each(states, values, position),
        );
    }

    unsafe fn merge(&self, states: *mut u8, others: *const u8, len: usize) {
        let (states, others) = (states.cast::<S::State>(), others.cast::<S::State>());
        // SAFETY: the caller gives `len` states of its own, and `len` others.
        (0..len).for_each(|i| unsafe { *states.add(i) = S::merge(*states.add(i), *others.add(i)) });
    }

    unsafe fn finish(&self, state: *const u8, count: usize, output: *mut u8) {
        // SAFETY: the caller gives a state, and room for a result.
        unsafe { output.cast::<S::Output>().write(S::finish(*state.cast(), count)) }
    }
}
