//! Decides where a host function runs: the CPU, the best GPU, or all of them.

use super::cost::{self, START_UP, Speed, Work};
use super::explain::note;
use super::pipeline;
use crate::config::Request;
use crate::device::{is_recording, refuse_to_record, trace, verification};
use crate::{DType, Device, Family, Result, Runtime};
use anyaccel_core::lock;
use anyaccel_core::ops::Op;
use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// A route that is expected within this factor of the best is worth timing.
const CLOSE: f64 = 4.0;
/// It is timed this often at first, since the first runs pay for plans and buffers.
const TRIALS: u32 = 4;
/// And once more in every so many calls, in case the machine's load has changed.
const RETRIAL_EVERY: u32 = 128;
/// The share of a longer time that is believed at once. A shorter one is believed more readily.
const BELIEF: [f64; 2] = [0.1, 0.5];

const CPU: usize = 0;
const ONE_GPU: usize = 1;
const ALL_GPUS: usize = 2;
const ROUTES: [&str; 3] = ["the CPU", "one GPU", "all GPUs"];

const HOST_FUNCTION: &str = "a host function, whose arrays are not tensors,";
const ASKED_FOR_CPU: &str = "the CPU was asked for";
const TOO_SMALL: &str = "it is too small for a GPU to finish first";

/// Names the work, for the log.
type Subject<'a> = &'a dyn Fn() -> String;
type Run<'a> = &'a mut dyn FnMut(&[&Device]) -> Result<()>;

/// What a runtime has learnt about its machine.
#[derive(Default)]
pub(crate) struct Placer {
    /// Sizes are kept as logarithms, so this stays small.
    classes: Mutex<HashMap<(Family, DType, i32, i32), Class>>,
    /// The seconds that a GPU would have saved so far, while CUDA has not been started.
    forgone: Mutex<f64>,
}

/// Operations of about one size.
#[derive(Default)]
struct Class {
    calls: u32,
    /// For each route, how often it was timed, and its time as a multiple of the model's.
    routes: [(u32, f64); 3],
}

#[derive(Debug)]
struct Choice {
    route: usize,
    is_trial: bool,
    expected: [Option<f64>; 3],
}

impl Placer {
    fn with_class<R>(&self, work: &Work, change: impl FnOnce(&mut Class) -> R) -> R {
        let key =
            (work.family, work.dtype, (2.0 * work.flops.log2()) as i32, work.bytes.log2() as i32);
        change(lock(&self.classes).entry(key).or_default())
    }

    /// `modelled` has the seconds for each route that is open.
    fn choose(&self, work: &Work, modelled: [Option<f64>; 3]) -> Choice {
        self.with_class(work, |class| {
            class.calls = class.calls.wrapping_add(1);
            // A first time alone says more about start-up than about the route.
            let correction =
                |route: usize| if let (2.., factor) = class.routes[route] { factor } else { 1.0 };
            let expected = [CPU, ONE_GPU, ALL_GPUS]
                .map(|route| modelled[route].map(|time| time * correction(route)));
            let time = |route: usize| expected[route].unwrap_or(f64::INFINITY);
            let mut ranking = [CPU, ONE_GPU, ALL_GPUS];
            ranking.sort_by(|&a, &b| time(a).total_cmp(&time(b)));
            // The model counts too, so that a spell of slow runs cannot rule a route out for good.
            let is_close = |route: usize| {
                modelled[route]
                    .is_some_and(|model| model.min(time(route)) <= CLOSE * time(ranking[0]))
            };
            let untried = ranking
                .into_iter()
                .find(|&route| is_close(route) && class.routes[route].0 < TRIALS);
            let retrial = Some(ranking[1])
                .filter(|&route| class.calls % RETRIAL_EVERY == 0 && is_close(route));
            let route = untried.or(retrial).unwrap_or(ranking[0]);
            Choice { route, is_trial: route != ranking[0], expected }
        })
    }

    fn learn(&self, work: &Work, route: usize, factor: f64) {
        self.with_class(work, |class| {
            let (timings, known) = &mut class.routes[route];
            *known = match *timings {
                0 => factor,
                1..TRIALS => known.min(factor),
                // One stalled call must not decide, so a time counts as at most twice the usual.
                _ => {
                    *known
                        + (factor.min(2.0 * *known) - *known) * BELIEF[usize::from(factor < *known)]
                }
            };
            *timings = timings.saturating_add(1);
        });
    }

    /// Adds what a GPU would save on this call, and returns the total unless that pays for starting.
    fn forgo(&self, saving: f64) -> Option<f64> {
        let mut forgone = lock(&self.forgone);
        *forgone += saving.max(0.0);
        (*forgone < START_UP).then_some(*forgone)
    }
}

fn seconds(time: f64) -> String {
    format!("{:.1?}", Duration::try_from_secs_f64(time).unwrap_or(Duration::MAX))
}

impl Choice {
    fn reason(&self) -> String {
        let times = ROUTES
            .iter()
            .zip(self.expected)
            .filter_map(|(name, time)| Some(format!("{} on {name}", seconds(time?))));
        let verdict = if self.is_trial {
            "it is close enough to be timed here"
        } else {
            "it should finish first here"
        };
        format!("{verdict}; expected {}", times.collect::<Vec<_>>().join(", "))
    }
}

impl Runtime {
    /// # Safety
    ///
    /// The operands are valid host memory, and nothing else uses the output.
    #[inline]
    pub(crate) unsafe fn execute(&self, op: &Op) -> Result<()> {
        refuse_to_record(HOST_FUNCTION)?;
        let cpu = self.cpu();
        let mut run = |gpus: &[&Device]| {
            // SAFETY: the caller gives valid host memory, and no other thread uses the output.
            unsafe {
                match gpus {
                    [] => cpu.run_host_function(op),
                    _ => pipeline::run(gpus, self.config().fallback.then_some(cpu), op),
                }
            }
        };
        let subject: Subject<'_> = &|| verification::describe_op(op);
        match &self.config().request {
            Request::Cpu => self.run_on(subject, &[], &mut run, || ASKED_FOR_CPU.into()),
            Request::Auto if cost::is_tiny(op) => {
                self.run_on(subject, &[], &mut run, || TOO_SMALL.into())
            }
            Request::Auto => Work::of(op).map_or(Ok(()), |work| {
                self.place(subject, &work, !pipeline::is_small(op), &mut run)
            }),
            _ => self.run_on_selection(
                subject,
                pipeline::is_small(op).then_some("work this small"),
                &mut run,
            ),
        }
    }

    #[inline]
    pub(super) fn keeps_tiny_work_on_the_cpu(&self) -> bool {
        matches!(self.config().request, Request::Cpu | Request::Auto)
            && !self.config().diagnostics.is_on()
            && !is_recording()
    }

    /// Accounts for work that the caller has done on the CPU itself.
    #[inline]
    pub(super) fn note_tiny_work(&self, family: Family) {
        let is_asked = matches!(self.config().request, Request::Cpu);
        note(&[self.cpu()], || if is_asked { ASKED_FOR_CPU } else { TOO_SMALL }.into());
        self.cpu().count_operation(family);
    }

    /// Places a computation on tensors, which cannot be split. It runs again on the CPU if a GPU fails.
    pub(crate) fn execute_whole(
        &self,
        work: &Work,
        computation: &mut dyn FnMut(&Device) -> Result<()>,
    ) -> Result<()> {
        refuse_to_record(HOST_FUNCTION)?;
        let mut run = |gpus: &[&Device]| {
            if let Some(gpu) = gpus.first() {
                match computation(gpu) {
                    Err(error) if error.is_device_failure() && self.config().fallback => {
                        gpu.note_fallback(&error)
                    }
                    outcome => return outcome,
                }
            }
            computation(self.cpu())
        };
        let subject: Subject<'_> =
            &|| format!("{} steps on {:.0} bytes of {}", work.family, work.bytes, work.dtype);
        match &self.config().request {
            Request::Cpu => self.run_on(subject, &[], &mut run, || ASKED_FOR_CPU.into()),
            Request::Auto if work.is_tiny() => {
                self.run_on(subject, &[], &mut run, || TOO_SMALL.into())
            }
            Request::Auto => self.place(subject, work, false, &mut run),
            _ => self.run_on_selection(subject, Some("this work"), &mut run),
        }
    }

    /// `run` is given the GPUs, and uses the CPU if there is none.
    #[inline]
    fn run_on(
        &self,
        subject: Subject<'_>,
        gpus: &[&Device],
        run: &mut (impl FnMut(&[&Device]) -> Result<()> + ?Sized),
        reason: impl Fn() -> String,
    ) -> Result<()> {
        let cpu = [self.cpu()];
        let devices = if gpus.is_empty() { &cpu } else { gpus };
        if self.config().diagnostics.logs {
            let names: Vec<_> = devices.iter().map(|device| device.name()).collect();
            trace::log(names.join(", "), subject(), reason());
        }
        note(devices, reason);
        run(gpus)
    }

    /// `kept_whole` describes work that takes only one device.
    fn run_on_selection(
        &self,
        subject: Subject<'_>,
        kept_whole: Option<&str>,
        run: Run<'_>,
    ) -> Result<()> {
        let (mut devices, request) = (self.usable_devices()?, &self.config().request);
        let kept_whole = kept_whole.filter(|_| devices.len() > 1);
        if kept_whole.is_some() {
            devices.truncate(1);
        }
        self.run_on(subject, &devices, run, || match kept_whole {
            Some(work) => format!("the selection is {request}, and {work} is not split"),
            None if devices.is_empty() => {
                format!("the selection is {request}, but none of it is usable")
            }
            None => format!("the selection is {request}"),
        })
    }

    fn place(
        &self,
        subject: Subject<'_>,
        work: &Work,
        may_split: bool,
        run: Run<'_>,
    ) -> Result<()> {
        let (placer, threads) = (self.placer(), self.config().threads);
        let on_cpu = work.on_cpu(threads);
        if !self.has_started()
            && let Some(forgone) = placer.forgo(on_cpu - work.on_gpus(&[Speed::TYPICAL], threads))
        {
            let reason = || {
                format!(
                    "a GPU would have saved {} so far, and starting CUDA takes {}",
                    seconds(forgone),
                    seconds(START_UP)
                )
            };
            return self.run_on(subject, &[], run, reason);
        }
        let mut gpus = self.usable_devices()?;
        let speeds =
            |gpus: &[&Device]| gpus.iter().map(|gpu| Speed::of(gpu.info())).collect::<Vec<_>>();
        let modelled = [
            Some(on_cpu),
            gpus.get(..1).map(|best| work.on_gpus(&speeds(best), threads)),
            (gpus.len() > 1 && may_split).then(|| work.on_gpus(&speeds(&gpus), threads)),
        ];
        if gpus.is_empty() {
            return self.run_on(subject, &[], run, || "no GPU qualifies".into());
        }
        let choice = placer.choose(work, modelled);
        gpus.truncate([0, 1, usize::MAX][choice.route]);
        // Only now is a library loaded, or a further GPU given its context.
        gpus.retain(|gpu| {
            let supported = gpu.supports(work.family, work.dtype);
            if !supported {
                gpu.note_fallback(&anyaccel_core::error!(
                    Unsupported,
                    "it has no {} for {}",
                    work.family,
                    work.dtype
                ));
            }
            supported
        });
        let lacking = gpus.is_empty() && choice.route != CPU;
        let start = Instant::now();
        self.run_on(subject, &gpus, run, || {
            if lacking { format!("no GPU has this {}", work.family) } else { choice.reason() }
        })?;
        placer.learn(
            work,
            choice.route,
            start.elapsed().as_secs_f64() / modelled[choice.route].unwrap_or(on_cpu),
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn modelled(work: &Work, gpus: usize) -> [Option<f64>; 3] {
        let on = |count| work.on_gpus(&vec![Speed::TYPICAL; count], 8);
        [Some(work.on_cpu(8)), Some(on(1)), (gpus > 1).then(|| on(gpus))]
    }

    /// How often each route is taken, if it really takes `factors` times the model's time.
    fn shares(placer: &Placer, n: f64, gpus: usize, factors: [f64; 3]) -> [u32; 3] {
        let (work, mut taken) = (Work::square_product(n), [0; 3]);
        for _ in 0..2000 {
            let route = placer.choose(&work, modelled(&work, gpus)).route;
            placer.learn(&work, route, factors[route]);
            taken[route] += 1;
        }
        taken
    }

    #[test]
    fn larger_work_goes_from_the_cpu_to_one_gpu_to_all() {
        let first_choice = |n| {
            Placer::default()
                .choose(&Work::square_product(n), modelled(&Work::square_product(n), 4))
                .route
        };
        assert_eq!([100.0, 1500.0, 20_000.0].map(first_choice), [CPU, ONE_GPU, ALL_GPUS]);
    }

    #[test]
    fn measurements_overrule_the_model_and_follow_a_change() {
        let placer = Placer::default();
        assert!(shares(&placer, 500.0, 1, [0.5, 2.0, 0.0])[CPU] > 1950);
        assert!(shares(&placer, 500.0, 1, [1.0, 0.5, 0.0])[ONE_GPU] > 1400);
    }

    #[test]
    fn a_hopeless_route_is_never_tried() {
        assert_eq!(shares(&Placer::default(), 8192.0, 1, [1.0; 3]), [0, 2000, 0]);
    }

    #[test]
    fn only_savings_count_towards_start_up() {
        let placer = Placer::default();
        assert_eq!(
            [-1.0, 0.3, -1.0, 0.3].map(|saving| placer.forgo(saving)),
            [Some(0.0), Some(0.3), Some(0.3), None]
        );
    }
}
