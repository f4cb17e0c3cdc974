//! Turns a reducer's four helpers into the loops and the IR that backends take.

use crate::gaps::Definition;
use crate::language::{inlined, vectorised};
use crate::lower::lower_all;
use anyaccel_core::kernel::{MAX_STATE_BYTES, Reducer, ReducerIr, Tile, Value};
use anyaccel_core::{DType, Element, Result, ir};
use std::any::TypeId;
use std::marker::PhantomData;
use std::slice;

/// So many states side by side hide an addition's latency, and fill the vector registers.
const LANES: usize = 32;

/// A tile's items.
#[derive(Clone, Copy)]
pub(crate) struct Rows<'a, T> {
    tile: Tile,
    items: PhantomData<&'a [T]>,
}

impl<'a, T> Rows<'a, T> {
    inlined! {
        /// # Safety
        ///
        /// The tile holds `T`s, which nothing writes during `'a`.
        unsafe fn new(tile: Tile) -> Self {
            Self { tile, items: PhantomData }
        }

        pub fn count(self) -> usize {
            self.tile.rows
        }

        pub fn row(self, row: usize) -> &'a [T] {
            let Tile { first, rows, columns, pitch } = self.tile;
            assert!(row < rows);
            // SAFETY: the tile has this row.
            unsafe { slice::from_raw_parts(first.cast::<T>().offset(row as isize * pitch), columns) }
        }

        pub fn columns(self, first: usize, columns: usize) -> Self {
            assert!(first + columns <= self.tile.columns);
            let first = self.tile.first.wrapping_add(first * size_of::<T>());
            Self { tile: Tile { first, columns, ..self.tile }, ..self }
        }

        /// All the items, if the rows lie end to end.
        fn joined(self) -> Option<&'a [T]> {
            let Tile { rows, columns, pitch, .. } = self.tile;
            let tile = Tile { rows: 1, columns: rows * columns, ..self.tile };
            (pitch == columns as isize).then(|| Self { tile, ..self }.row(0))
        }
    }
}

pub(crate) trait Steps: Sized + 'static {
    type Item: Element;
    type State: Value;
    type Output: Element;
    const USES_POSITIONS: bool = false;
    fn start() -> Self::State;
    fn lift(value: Self::Item, position: usize) -> Self::State;
    fn merge(a: Self::State, b: Self::State) -> Self::State;
    fn finish(state: Self::State, count: usize) -> Self::Output;
    fn definitions() -> [Definition; 4];

    #[inline(always)]
    fn lift_four([a, b, c, d]: [Self::Item; 4]) -> Self::State {
        let upper = Self::merge(Self::lift(a, 0), Self::lift(b, 0));
        Self::merge(upper, Self::merge(Self::lift(c, 0), Self::lift(d, 0)))
    }

    /// A reducer that uses positions has its own, as it has for `add_row`.
    #[inline(always)]
    fn add_columns(states: &mut [Self::State], rows: Rows<'_, Self::Item>, _positions: [usize; 2]) {
        Loops::<Self>::add_columns_of(states, rows);
    }

    #[inline(always)]
    fn add_row(state: Self::State, values: &[Self::Item], _positions: [usize; 2]) -> Self::State {
        fold(
            values,
            state,
            #[inline(always)]
            |value| Self::lift(value, 0),
            Self::merge,
        )
    }
}

/// Defines `get` for the helpers in scope. The lists are its generic parameters, those that the first
/// three helpers take, and those that `finish` takes. A block at the end replaces defaults of [`Steps`].
macro_rules! reducer {
    ([$($declared:tt)*] [$($shared:ident),*] [$($all:ident),*] $item:ty => $state:ty => $output:ty $(, { $($own:tt)* })?) => {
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
            $($($own)*)?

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
        fn add_each(states: &mut [S::State], values: &[S::Item]) {
            for (state, &value) in states.iter_mut().zip(values) {
                *state = S::merge(*state, S::lift(value, 0));
            }
        }

        /// Four rows at a time, which saves loads and stores of the states.
        fn add_four(states: &mut [S::State], [a, b, c, d]: [&[S::Item]; 4]) {
            for ((((state, &a), &b), &c), &d) in states.iter_mut().zip(a).zip(b).zip(c).zip(d) {
                *state = S::merge(*state, S::lift_four([a, b, c, d]));
            }
        }

        /// Takes packed rows that are too short for a vector several at a time, as one.
        fn add_narrow(states: &mut [S::State], values: &[S::Item]) {
            let mut wide = [S::start(); 2 * LANES];
            let wide = &mut wide[..2 * LANES / states.len() * states.len()];
            for rows in values.chunks(wide.len()) {
                Self::add_each(wide, rows);
            }
            for row in wide.chunks(states.len()) {
                states.iter_mut().zip(row).for_each(|(state, &other)| *state = S::merge(*state, other));
            }
        }

        fn add_columns_of(states: &mut [S::State], rows: Rows<'_, S::Item>) {
            if let Some(all) = rows.joined().filter(|_| states.len() < LANES && rows.count() >= LANES) {
                return Self::add_narrow(states, all);
            }
            for row in (0..rows.count() / 4).map(|four| 4 * four) {
                Self::add_four(states, [rows.row(row), rows.row(row + 1), rows.row(row + 2), rows.row(row + 3)]);
            }
            for row in rows.count() / 4 * 4..rows.count() {
                Self::add_each(states, rows.row(row));
            }
        }
    }
}

/// Lifts values and merges them, in an order that vectorises. The closures need `#[inline(always)]`.
#[inline(always)]
pub fn fold<T: Copy, S: Copy>(
    values: &[T],
    mut state: S,
    lift: impl Fn(T) -> S,
    merge: impl Fn(S, S) -> S,
) -> S {
    const VECTOR: usize = LANES / 4;
    let (vectors, rest) = values.as_chunks::<VECTOR>();
    if let Some((first, mut vectors)) = vectors.split_first() {
        let mut lanes = [state; VECTOR];
        (0..VECTOR).for_each(
            #[inline(always)]
            |lane| lanes[lane] = lift(first[lane]),
        );
        if vectors.len() >= 8 {
            let (groups, later) = vectors.as_chunks::<4>();
            let (mut wide, groups) =
                ([state; LANES], groups.as_flattened().as_flattened().as_chunks::<LANES>().0);
            (0..LANES).for_each(
                #[inline(always)]
                |lane| wide[lane] = lift(groups[0][lane]),
            );
            for group in &groups[1..] {
                (0..LANES).for_each(
                    #[inline(always)]
                    |lane| wide[lane] = merge(wide[lane], lift(group[lane])),
                );
            }
            for part in wide.as_chunks::<VECTOR>().0 {
                (0..VECTOR).for_each(
                    #[inline(always)]
                    |lane| lanes[lane] = merge(lanes[lane], part[lane]),
                );
            }
            vectors = later;
        }
        for vector in vectors {
            (0..VECTOR).for_each(
                #[inline(always)]
                |lane| lanes[lane] = merge(lanes[lane], lift(vector[lane])),
            );
        }
        // Hidden from the optimiser, which would otherwise give the lanes above this tree's narrower vectors.
        let [a, b, c, d, e, f, g, h] = std::hint::black_box(lanes);
        state =
            merge(state, merge(merge(merge(a, e), merge(c, g)), merge(merge(b, f), merge(d, h))));
    }
    for &value in rest {
        state = merge(state, lift(value));
    }
    state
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

    unsafe fn add_rows(&self, states: *mut u8, tile: Tile, positions: [usize; 2]) {
        // SAFETY: the caller gives a state of its own for each row, and a tile of items.
        vectorised(
            #[inline(always)]
            || unsafe {
                for row in 0..tile.rows {
                    let state = states.cast::<S::State>().add(row);
                    *state = S::add_row(*state, Rows::new(tile).row(row), positions);
                }
            },
        );
    }

    unsafe fn add_columns(&self, states: *mut u8, tile: Tile, positions: [usize; 2]) {
        // SAFETY: the caller gives a state of its own for each column, and a tile of items.
        vectorised(
            #[inline(always)]
            || unsafe {
                let states = slice::from_raw_parts_mut(states.cast(), tile.columns);
                S::add_columns(states, Rows::new(tile), positions);
            },
        );
    }

    unsafe fn merge(&self, states: *mut u8, others: *const u8, len: usize) {
        let (states, others) = (states.cast::<S::State>(), others.cast::<S::State>());
        // SAFETY: the caller gives `len` states of its own, and `len` others.
        (0..len).for_each(|i| unsafe { *states.add(i) = S::merge(*states.add(i), *others.add(i)) });
    }

    unsafe fn finish(
        &self,
        states: *const u8,
        len: usize,
        count: usize,
        (first, step): (*mut u8, isize),
    ) {
        let (states, first) = (states.cast::<S::State>(), first.cast::<S::Output>());
        // SAFETY: the caller gives `len` states, and room for their results.
        (0..len).for_each(|i| unsafe {
            first.offset(i as isize * step).write(S::finish(*states.add(i), count))
        });
    }
}
