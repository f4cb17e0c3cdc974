//! One-dimensional plans and their cache.

use super::columns::Columns;
use super::jobs::Kernels;
use super::row::Row;
use anyaccel_core::host_memory::physical_memory;
use anyaccel_core::ops::FftKind;
use anyaccel_core::{PlanCache, Result, bail};
use rustfft::FftNum;
use std::cell::RefCell;
use std::sync::Arc;
use std::thread::LocalKey;

const MAX_PLANS: usize = 64;
const MAX_BYTES: usize = 256 << 20;
/// A thread remembers this many plans of up to `SHORT` points, and finds them with no lock.
const RECENT: usize = 4;
const SHORT: usize = 8192;

pub(crate) struct Plan<T> {
    pub row: Row<T>,
    /// For a complex transform along a strided axis.
    pub columns: Option<Columns<T>>,
}

type Key = (FftKind, usize);
type Recent<T> = RefCell<[Option<(Key, Arc<Plan<T>>)>; RECENT]>;

pub(crate) struct Plans {
    single: PlanCache<Key, Plan<f32>>,
    double: PlanCache<Key, Plan<f64>>,
}

pub(crate) trait Planned: FftNum {
    fn cache(plans: &Plans) -> &PlanCache<Key, Plan<Self>>;
    fn recent() -> &'static LocalKey<Recent<Self>>;
    /// Those that this processor can run, widest first.
    fn kernels() -> impl Iterator<Item = Kernels<Self>>;
}

macro_rules! planned {
    ($($type:ty => $field:ident),*) => {$(
        impl Planned for $type {
            fn cache(plans: &Plans) -> &PlanCache<Key, Plan<Self>> {
                &plans.$field
            }
            fn recent() -> &'static LocalKey<Recent<Self>> {
                thread_local!(static PLANS: Recent<$type> = const { RefCell::new([const { None }; RECENT]) });
                &PLANS
            }
            fn kernels() -> impl Iterator<Item = Kernels<Self>> {
                #[cfg(target_arch = "x86_64")]
                return super::vectorised::available();
                #[cfg(not(target_arch = "x86_64"))]
                std::iter::empty()
            }
        }
    )*};
}
planned!(f32 => single, f64 => double);

impl Plans {
    pub(crate) fn new() -> Self {
        Self {
            single: PlanCache::new(MAX_PLANS, MAX_BYTES),
            double: PlanCache::new(MAX_PLANS, MAX_BYTES),
        }
    }

    /// Lends a short plan that this thread has used lately. That touches no count which threads share.
    #[inline]
    pub(super) fn with_recent<T: Planned, R>(
        key: Key,
        work: impl FnOnce(&Arc<Plan<T>>) -> R,
    ) -> Option<R> {
        let find = |recent: &Recent<T>| {
            recent
                .borrow()
                .iter()
                .flatten()
                .find(|entry| entry.0 == key)
                .map(|entry| work(&entry.1))
        };
        T::recent().try_with(find).ok().flatten()
    }

    pub(super) fn get<T: Planned>(&self, kind: FftKind, len: usize) -> Result<Arc<Plan<T>>> {
        let key = (kind, len);
        if let Some(plan) = Self::with_recent(key, Arc::clone) {
            return Ok(plan);
        }
        let bytes = table_bytes::<T>(len);
        let plan = T::cache(self).get(&key, bytes, || make(kind, len, bytes))?;
        if len <= SHORT {
            // A thread that is ending has nowhere to remember it.
            let _ = T::recent().try_with(|recent| {
                let mut recent = recent.borrow_mut();
                recent.rotate_right(1);
                recent[0] = Some((key, plan.clone()));
            });
        }
        Ok(plan)
    }
}

/// About the size of a plan's tables. A large prime factor needs a longer inner transform.
fn table_bytes<T>(len: usize) -> usize {
    len.saturating_mul(
        2 * size_of::<T>() * if anyaccel_core::ops::is_smooth(len, 31) { 1 } else { 6 },
    )
}

fn make<T: Planned>(kind: FftKind, len: usize, bytes: usize) -> Result<Plan<T>> {
    // The planners abort where memory runs out.
    let fits = physical_memory().is_none_or(|installed| bytes as u64 <= installed);
    if !fits || Vec::<u8>::new().try_reserve_exact(bytes).is_err() {
        bail!(OutOfMemory, "the tables for a transform of {len} points do not fit in host memory");
    }
    let kernels = T::kernels().next();
    let columns = kernels
        .filter(|_| !kind.is_real())
        .and_then(|kernels| Columns::new(len, kind.is_inverse(), kernels));
    Ok(Plan { row: Row::new(kind, len, kernels), columns })
}
