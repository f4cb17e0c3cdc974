"""Writes the constants of the CPU's elementary functions. It needs mpmath.

    python3 scripts/fit_polynomials.py > kernels/src/language/maths/constants.rs && cargo fmt

Each polynomial is a weighted least-squares fit at Chebyshev's points, of the least degree that
meets its bound.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import mpmath as mp

mp.mp.prec = 400
Real: TypeAlias = mp.mpf
Function = Callable[[Real], Real]
POINTS = 120
ERFC_CENTRE = 3


@dataclass
class Fit:
    name: str
    meaning: str
    interval: tuple[float, float]
    value: Function
    # What an error of the polynomial is multiplied by, relative to the final result.
    weight: Function
    extra_bits: int = 3


def odd(name: str, meaning: str, end: float, function: Function) -> Fit:
    """The P of function(x) = x + x³·P(x²)."""

    def value(z: Real) -> Real:
        return (function(mp.sqrt(z)) - mp.sqrt(z)) / z**1.5

    return Fit(name, f"{meaning} = x + x³·P(x²)", (0, end * end), value, lambda z: z)


def scaled_erfc(t: Real) -> Real:
    x = ERFC_CENTRE * (1 + t) / (1 - t)
    return mp.erfc(x) * mp.exp(x * x) * (1 + 2 * x) - 1


def fits(is_double: bool) -> list[Fit]:
    erf_end, erfc_end = (6, 28) if is_double else (4, 11)
    return [
        Fit(
            "EXP",
            "exp(x) = 1 + x + x²·P(x)",
            (-0.348, 0.348),
            lambda x: (mp.expm1(x) - x) / x**2,
            abs,
        ),
        odd("ATANH", "atanh(x)", 0.1716, mp.atanh),
        Fit(
            "ATANH_TAIL",
            "atanh(x) = x + x³/3 + x⁵·P(x²)",
            (0, 0.1716**2),
            lambda z: (mp.atanh(mp.sqrt(z)) - mp.sqrt(z) - z**1.5 / 3) / z**2.5,
            lambda z: z * z,
            extra_bits=13 if is_double else 10,
        ),
        odd("SIN", "sin(x)", 0.786, mp.sin),
        Fit(
            "COS",
            "cos(x) = 1 − x²/2 + x⁴·P(x²)",
            (0, 0.786**2),
            lambda z: (mp.cos(mp.sqrt(z)) - 1 + z / 2) / z**2,
            lambda z: z * z,
        ),
        odd("ASIN", "asin(x)", 0.5, mp.asin),
        odd("ATAN", "atan(x)", 1, mp.atan),
        Fit(
            "ERF",
            "erf(x) = x + x·P(x²)",
            (0, 1),
            lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
            lambda _: 1,
        ),
        Fit(
            "LN_ERFC",
            "ln erfc(x) = P(x − 1), as far as erf needs it",
            (0, erf_end - 1),
            lambda t: mp.log(mp.erfc(t + 1)),
            lambda t: max(mp.erfc(t + 1), mp.mpf(2) ** (-50 if is_double else -22)),
        ),
        Fit(
            "ERFC",
            "erfc(x)·exp(x²)·(1 + 2x) = 1 + P((x − 3) / (x + 3))",
            (-1, (erfc_end - ERFC_CENTRE) / (erfc_end + ERFC_CENTRE)),
            scaled_erfc,
            lambda _: 1,
        ),
        Fit(
            "LOG_GAMMA",
            "ln Γ(2 + x) = x·P(x)",
            (-0.5, 0.5),
            lambda x: mp.loggamma(2 + x) / x,
            lambda _: 4,
        ),
        Fit(
            "STIRLING",
            "ln Γ(x) = (x − ½)·ln x − x + ½·ln 2π + P(1/x²) / x",
            (0, 1 / 7.5**2),
            lambda z: stirling_rest(1 / mp.sqrt(z)) / mp.sqrt(z),
            lambda z: mp.sqrt(z) / 7,
        ),
    ]


def stirling_rest(x: Real) -> Real:
    return mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2


def coefficients(fit: Fit, bits: int) -> list[Real]:
    """From the highest power down. Each is rounded before the higher ones are fitted again."""
    start, end = fit.interval
    angles = (mp.pi * (i + 0.5) / POINTS for i in range(POINTS))
    points = [start + (end - start) * (1 + mp.cos(angle)) / 2 for angle in angles]
    weights = [fit.weight(x) for x in points]
    values = [fit.value(x) * w for x, w in zip(points, weights, strict=True)]

    def solve(powers: range, rest: list[Real]) -> tuple[list[Real], Real]:
        columns = [[w * x**k for x, w in zip(points, weights, strict=True)] for k in powers]
        gram = mp.matrix([[mp.fdot(a, b) for b in columns] for a in columns])
        solution = list(mp.lu_solve(gram, [mp.fdot(a, rest) for a in columns]))
        fitted = (mp.fdot(row, solution) for row in zip(*columns, strict=True))
        return solution, max(abs(a - b) for a, b in zip(fitted, rest, strict=True))

    count = 1
    while solve(range(count), values)[1] > mp.mpf(2) ** -(bits + fit.extra_bits):
        count += 1
    found = []
    for power in range(count):
        exact = solve(range(power, count), values)[0][0]
        with mp.workprec(bits):
            found.append(+exact)
        terms = zip(values, points, weights, strict=True)
        values = [rest - found[-1] * w * x**power for rest, x, w in terms]
    return found[::-1]


def literal(x: Real, bits: int) -> str:
    """The fewest digits that give the same float."""
    with mp.workprec(bits):
        texts = (f"{float(+x):.{digits}e}" for digits in range(17))
        return next(text for text in texts if mp.mpf(text) == +x)


def main() -> None:
    print("//! Written by `scripts/fit_polynomials.py`. Polynomials start with the highest power.")
    print("#![allow(clippy::approx_constant)]")
    pairs = {
        "LN_2": mp.log(2),
        "LOG2_E": 1 / mp.log(2),
        "LOG10_E": 1 / mp.log(10),
        "LOG10_2": mp.log10(2),
        "HALF_PI": mp.pi / 2,
        "THIRD": mp.mpf(1) / 3,
    }
    for module, kind, bits in (("single", "f32", 24), ("double", "f64", 53)):
        print(f"\npub mod {module} {{\n// The nearest float, and what that leaves.")
        for name, value in pairs.items():
            with mp.workprec(bits):
                high = +value
            parts = f"{literal(high, bits)}, {literal(value - high, bits)}"
            print(f"pub const {name}: ({kind}, {kind}) = ({parts});")
        rest = mp.pi / 2
        for _ in range(2):
            with mp.workprec(bits):
                piece = +rest
            rest -= piece
        print(f"pub const HALF_PI_REST: {kind} = {literal(rest, bits)};")
        for fit in fits(bits == 53):
            found = [literal(x, bits) for x in coefficients(fit, bits)]
            print(f"/// {fit.meaning}")
            print(f"pub const {fit.name}: [{kind}; {len(found)}] = [{', '.join(found)}];")
        print("}")
    with mp.workprec(1400):
        words = [int(2 / mp.pi * 2 ** (64 * i)) % 2**64 for i in range(21)]
    print("\n/// The bits of 2/π. The first word is its whole part.")
    print(f"pub const TWO_OVER_PI: [u64; 21] = [{', '.join(map(hex, words))}];")


if __name__ == "__main__":
    main()
