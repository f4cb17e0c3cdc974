//! Chooses which pairs of operands to contract first. A set of labels is a bit mask.

use super::subscripts::LABELS;
use anyaccel_core::MAX_RANK;

/// Up to so many operands, every order is weighed.
const EXHAUSTIVE: usize = 8;

/// Each step contracts two operands. Their result is numbered after all that there are so far.
pub(super) type Order = Vec<[usize; 2]>;

fn size(labels: u64, lens: &[usize; LABELS]) -> f64 {
    (0..LABELS).filter(|label| labels >> label & 1 == 1).map(|label| lens[label] as f64).product()
}

/// The multiplications of a step. One whose result has too many axes comes last of all.
fn cost([a, b, result]: [u64; 3], lens: &[usize; LABELS]) -> f64 {
    size(a | b, lens) * if result.count_ones() as usize > MAX_RANK { 1e100 } else { 1.0 }
}

pub(super) fn choose(inputs: &[u64], output: u64, lens: &[usize; LABELS]) -> Order {
    match inputs.len() {
        2 => vec![[0, 1]],
        ..=EXHAUSTIVE => cheapest(inputs, output, lens),
        _ => greedy(inputs, output, lens),
    }
}

/// Finds the best way to contract each subset from those of its parts.
fn cheapest(inputs: &[u64], output: u64, lens: &[usize; LABELS]) -> Order {
    let all = (1usize << inputs.len()) - 1;
    let union = |set: usize| {
        (0..inputs.len()).filter(|i| set >> i & 1 == 1).fold(0, |labels, i| labels | inputs[i])
    };
    let left: Vec<u64> = (0..=all).map(|set| union(set) & (output | union(all ^ set))).collect();
    let mut best = vec![(0.0, 0); all + 1];
    for set in (1..=all).filter(|set| !set.is_power_of_two()) {
        let parts = std::iter::successors(Some((set - 1) & set), |part| {
            Some((part - 1) & set).filter(|&part| part > 0)
        });
        let total = |part: usize| {
            best[part].0
                + best[set ^ part].0
                + cost([left[part], left[set ^ part], left[set]], lens)
        };
        let choices = parts.filter(|&part| part < set ^ part).map(|part| (total(part), part));
        best[set] = choices.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default();
    }
    fn list(set: usize, best: &[(f64, usize)], count: usize, order: &mut Order) -> usize {
        if set.is_power_of_two() {
            return set.ilog2() as usize;
        }
        let pair = [best[set].1, set ^ best[set].1].map(|part| list(part, best, count, order));
        order.push(pair);
        count + order.len() - 1
    }
    let mut order = Order::new();
    list(all, &best, inputs.len(), &mut order);
    order
}

/// Always takes the pair that shrinks the operands most, among those that share a label if any do.
fn greedy(inputs: &[u64], output: u64, lens: &[usize; LABELS]) -> Order {
    let (mut open, mut order): (Vec<_>, _) =
        (inputs.iter().copied().enumerate().collect(), Order::new());
    loop {
        let steps = (0..open.len()).flat_map(|j| (0..j).map(move |i| (i, j))).map(|(i, j)| {
            let others = (0..open.len())
                .filter(|&k| k != i && k != j)
                .fold(output, |labels, k| labels | open[k].1);
            let [a, b] = [open[i].1, open[j].1];
            let result = (a | b) & others;
            (a & b == 0, cost([result; 3], lens) - size(a, lens) - size(b, lens), [i, j], result)
        });
        let Some((.., [i, j], result)) =
            steps.min_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)))
        else {
            return order;
        };
        order.push([open[i].0, open[j].0]);
        open.remove(j);
        open[i] = (inputs.len() + order.len() - 1, result);
    }
}
