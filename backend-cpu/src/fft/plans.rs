//! One-dimensional plans and their cache.

use anyaccel_core::host_memory::physical_memory;
use anyaccel_core::ops::FftKind;
use anyaccel_core::{PlanCache, Result, bail};
use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};
use rustfft::{Fft, FftNum, FftPlanner};
use std::cell::RefCell;
use std::sync::Arc;
use std::thread::LocalKey;

const MOST_PLANS: usize = 64;
const MOST_BYTES: usize = 256 << 20;
/// A thread remembers this many plans of up to `SHORT` points, and finds them with no lock.
const RECENT: usize = 4;
const SHORT: usize = 4096;

pub(crate) enum Plan<T> {
    Complex(Arc<dyn Fft<T>>),
    RealForward(Arc<dyn RealToComplex<T>>),
    RealInverse(Arc<dyn ComplexToReal<T>>),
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
        }
    )*};
}
planned!(f32 => single, f64 => double);

impl Plans {
    pub(crate) fn new() -> Self {
        Self {
            single: PlanCache::new(MOST_PLANS, MOST_BYTES),
            double: PlanCache::new(MOST_PLANS, MOST_BYTES),
        }
    }

    pub(super) fn get<T: Planned>(&self, kind: FftKind, len: usize) -> Result<Arc<Plan<T>>> {
        let key = (kind, len);
        let recall = |recent: &Recent<T>| {
            recent
                .borrow()
                .iter()
                .flatten()
                .find(|entry| entry.0 == key)
                .map(|entry| entry.1.clone())
        };
        if let Ok(Some(plan)) = T::recent().try_with(recall) {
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

// A planner keeps every plan that it makes, so each is used once and our cache does the keeping.
fn make<T: FftNum>(kind: FftKind, len: usize, bytes: usize) -> Result<Plan<T>> {
    // The planners abort where memory runs out.
    let fits = physical_memory().is_none_or(|installed| bytes as u64 <= installed);
    if !fits || Vec::<u8>::new().try_reserve_exact(bytes).is_err() {
        bail!(OutOfMemory, "the tables for a transform of {len} points do not fit in host memory");
    }
    Ok(match kind {
        FftKind::Forward => Plan::Complex(FftPlanner::new().plan_fft_forward(len)),
        FftKind::Inverse => Plan::Complex(FftPlanner::new().plan_fft_inverse(len)),
        FftKind::RealForward => Plan::RealForward(RealFftPlanner::new().plan_fft_forward(len)),
        FftKind::RealInverse => Plan::RealInverse(RealFftPlanner::new().plan_fft_inverse(len)),
        other => bail!(Unsupported, "the CPU has no {other:?} transform"),
    })
}
