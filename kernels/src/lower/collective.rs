//! A block's reductions and scans. Each warp shuffles its own values, and then the first warp does the warps' totals.
//!
//! A warp here is a run of `SHUFFLE_WIDTH` threads. The order of combining is that of `language::block`.

use super::Lowering;
use super::builder::Value;
use super::expression::item;
use crate::syntax::Closure;
use anyaccel_core::ir::{BinaryOp, Operation, Place, Root, SHUFFLE_WIDTH, Space};

impl<'b> Lowering<'b> {
    pub(super) fn reduce(&self, values: &Place, combine: &Closure) -> Value<'b> {
        let (builder, all) = (self.builder, self.builder.index(self.threads));
        let copy = self.per_thread_like(values);
        self.phase(|_| builder.store(&copy, builder.load(values)));
        self.reduce_in_warps(&copy, self.threads, all, combine);
        let totals = self.across_warps(&copy, |totals| {
            self.reduce_in_warps(totals, self.warps(), all, combine);
        });
        self.load(&item(&totals, builder.index(0), 0))
    }

    pub(super) fn reduce_groups(&self, values: &Place, width: Value<'b>, combine: &Closure) {
        let (builder, warp) = (self.builder, self.builder.index(SHUFFLE_WIDTH));
        self.reduce_in_warps(values, self.threads, width, combine);
        builder.when(width.gt(warp), || {
            let warps = (width - width.integer(1)) / warp + width.integer(1);
            let totals = self.across_warps(values, |totals| {
                self.reduce_in_warps(totals, self.warps(), warps, combine);
            });
            self.phase(|thread| {
                builder.store(values, builder.load(&item(&totals, thread / warp, 0)));
            });
        });
    }

    pub(super) fn scan(&self, values: &Place, combine: &Closure) -> Value<'b> {
        let builder = self.builder;
        self.scan_in_warps(values, self.threads, combine);
        let totals =
            self.across_warps(values, |totals| self.scan_in_warps(totals, self.warps(), combine));
        let up_to = |warp| item(&totals, warp, 0);
        self.phase(|thread| {
            let warp = thread / builder.index(SHUFFLE_WIDTH);
            let take_in_earlier = || {
                let pair = [&up_to(warp - warp.integer(1)), values].map(|own| builder.load(own));
                builder.store(values, self.closure(combine, &pair));
            };
            builder.branch(
                self.ends_warp(thread),
                || builder.store(values, builder.load(&up_to(warp))),
                || builder.when(warp.ne(warp.zero()), take_in_earlier),
            );
        });
        self.load(&up_to(builder.index(self.warps() - 1)))
    }

    fn warps(&self) -> usize {
        self.threads.div_ceil(SHUFFLE_WIDTH)
    }

    fn ends_warp(&self, thread: Value<'b>) -> Value<'b> {
        let (next, index) = (thread + thread.integer(1), |index| self.builder.index(index));
        (next % index(SHUFFLE_WIDTH)).eq(index(0)) | next.eq(index(self.threads))
    }

    fn per_thread_like(&self, values: &Place) -> Place {
        self.builder.variable("values", self.builder.type_of(values), Space::PerThread)
    }

    /// Runs `round` for each of 1, 2, 4, … below `count`, `width` and a warp's size.
    fn rounds(&self, count: usize, width: Value<'b>, round: impl FnOnce(Value<'b>)) {
        let builder = self.builder;
        let distance = builder.hold("distance", builder.index(1));
        builder.repeat(|| {
            let current = builder.load(&distance);
            builder.break_if(current.ge(builder.index(count.min(SHUFFLE_WIDTH))));
            builder.store(&distance, current + current);
            builder.when(current.lt(width), || round(current));
        });
    }

    /// Gives each thread the value of the thread that `source` names for it.
    fn shuffle(&self, values: &Place, source: impl FnOnce(Value<'b>) -> Value<'b>) -> Place {
        let (builder, others) = (self.builder, self.per_thread_like(values));
        if let Root::Variable(variable) = values.root {
            self.phase(|thread| {
                let shuffle = Operation::Shuffle(variable, source(thread).id);
                builder.store(&others, builder.add(builder.type_of(values), shuffle));
            });
        }
        others
    }

    /// Gives each of the first `count` threads the total of its group, or of its warp if that is smaller.
    fn reduce_in_warps(&self, values: &Place, count: usize, width: Value<'b>, combine: &Closure) {
        let (builder, end) = (self.builder, self.builder.index(count));
        self.rounds(count, width, |half| {
            let other_half = |thread: Value<'b>| thread.binary(BinaryOp::Xor, half) & -half;
            let has_partner = |thread: Value<'b>| match count.is_power_of_two() {
                true => thread.lt(end),
                false => thread.lt(end) & other_half(thread).lt(end),
            };
            let others = self
                .shuffle(values, |thread| has_partner(thread).select(other_half(thread), thread));
            self.phase(|thread| {
                builder.when(has_partner(thread), || {
                    let [own, other] = [values, &others].map(|place| builder.load(place));
                    let is_first = (thread & half).eq(half.zero());
                    let pair = [is_first.select(own, other), is_first.select(other, own)];
                    builder.store(values, self.closure(combine, &pair));
                });
            });
        });
    }

    /// Sklansky's method, among the first `count` threads.
    fn scan_in_warps(&self, values: &Place, count: usize, combine: &Closure) {
        let (builder, end) = (self.builder, self.builder.index(count));
        self.rounds(count, end, |half| {
            let is_upper = |thread: Value<'b>| (thread & half).ne(half.zero()) & thread.lt(end);
            let others = self.shuffle(values, |thread| {
                is_upper(thread).select((thread & -half) - half.integer(1), thread)
            });
            self.phase(|thread| {
                builder.when(is_upper(thread), || {
                    let pair = [&others, values].map(|place| builder.load(place));
                    builder.store(values, self.closure(combine, &pair));
                });
            });
        });
    }

    /// Hands the value of each warp's last thread to one of the first threads, and gives a shared array of what `work`
    /// makes of those.
    fn across_warps(&self, values: &Place, work: impl FnOnce(&Place)) -> Place {
        let builder = self.builder;
        let ty = builder.type_of(values).array(self.warps());
        let known =
            self.scratch.borrow().iter().find(|place| builder.type_of(place) == ty).cloned();
        let shared = known.unwrap_or_else(|| {
            let place = builder.variable("scratch", ty, Space::Shared);
            self.scratch.borrow_mut().push(place.clone());
            place
        });
        self.phase(|thread| {
            let own = item(&shared, thread / builder.index(SHUFFLE_WIDTH), 0);
            builder.when(self.ends_warp(thread), || builder.store(&own, builder.load(values)));
        });
        let totals = self.per_thread_like(values);
        let for_each_warp = |copy: &dyn Fn(&Place)| {
            self.phase(|thread| {
                let has_warp = thread.lt(builder.index(self.warps()));
                builder.when(has_warp, || copy(&item(&shared, thread, 0)));
            });
        };
        for_each_warp(&|own| builder.store(&totals, builder.load(own)));
        work(&totals);
        for_each_warp(&|own| builder.store(own, builder.load(&totals)));
        shared
    }
}
