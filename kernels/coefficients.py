"""Fits the polynomials of the maths functions, and writes src/math/coefficients.rs.

Each is the shortest whose weighted least-squares fit on Chebyshev nodes has an error under a third
of a unit in the last place of the whole function. Run rustfmt on the result.
"""

import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import mpmath as mp

mp.mp.dps = 120
NODES = 120
Function = Callable[[Any], Any]


class Fit(NamedTuple):
    name: str
    meaning: str
    function: Function
    weight: Function
    """What an error in the polynomial does to the relative error of the result."""
    ends: tuple[float, float]


def of_root(function: Function) -> Function:
    return lambda square: function(mp.sqrt(square))


def fits(bits: int) -> list[Fit]:
    saturated = 4 if bits == 24 else 6
    return [
        Fit("EXP", "(e^x - 1) / x", lambda x: mp.expm1(x) / x, lambda x: x / mp.exp(x),
            (-0.35, 0.35)),
        Fit("EXP2", "(2^x - 1) / x", lambda x: (2**x - 1) / x, lambda x: x / 2**x, (-0.5, 0.5)),
        Fit("LOG", "(ln(1 + x) - x) / x^2", lambda x: (mp.log1p(x) - x) / x**2,
            lambda x: x**2 / mp.log1p(x), (-0.293, 0.415)),
        Fit("ATANH", "(atanh(x) - x - x^3 / 3) / x^5, in x^2",
            of_root(lambda x: (mp.atanh(x) - x - x**3 / 3) / x**5),
            lambda square: 1024 * square**2, (0, 0.0295)),
        Fit("SIN", "(sin(x) - x) / x^3, in x^2", of_root(lambda x: (mp.sin(x) - x) / x**3),
            lambda square: square, (0, 0.63)),
        Fit("COS", "(cos(x) - 1) / x^2, in x^2", of_root(lambda x: (mp.cos(x) - 1) / x**2),
            lambda square: 1.5 * square, (0, 0.63)),
        Fit("TANH", "(tanh(x) - x) / x^3, in x^2", of_root(lambda x: (mp.tanh(x) - x) / x**3),
            lambda square: square, (0, 0.391)),
        Fit("ERF", "erf(x) / x - 1, in x^2", of_root(lambda x: mp.erf(x) / x - 1), lambda _: 1,
            (0, 1)),
        Fit("LOG_ERFC", "ln(erfc(1 + x))", lambda x: mp.log(mp.erfc(1 + x)),
            lambda x: mp.erfc(1 + x) + 2.0 ** (8 - bits), (0, saturated - 1)),
    ]  # fmt: skip


def coefficients(fit: Fit, bits: int) -> list[float]:
    low, high = fit.ends
    angles = (mp.pi * (nth + 0.5) / NODES for nth in range(NODES))
    nodes = [(low + high) / 2 + (high - low) / 2 * mp.cos(angle) for angle in angles]
    values = mp.matrix([fit.function(x) * fit.weight(x) for x in nodes])
    for count in range(2, 40):
        powers = mp.matrix([[x**power * fit.weight(x) for power in range(count)] for x in nodes])
        found = mp.lu_solve(powers.T * powers, powers.T * values)
        if mp.norm(powers * found - values, mp.inf) < 2.0**-bits / 3:
            return [float(one) for one in found]
    raise ValueError(f"no polynomial fits {fit.name}")


def shortest(value: float, bits: int) -> str:
    """The fewest digits that give the same number of that precision."""
    form = "f" if bits == 24 else "d"
    texts = (f"{value:.{digits}e}" for digits in range(17))
    return next(t for t in texts if struct.pack(form, float(t)) == struct.pack(form, value))


def main() -> None:
    text = "//! Polynomials, the constant term first. `coefficients.py` writes this file.\n\n"
    text += "#![allow(clippy::approx_constant, clippy::excessive_precision)]\n\n"
    text += "use super::floating::Polynomial;\n"
    for single, double in zip(fits(24), fits(53), strict=True):
        text += f"\n/// `{single.meaning}`.\npub const {single.name}: Polynomial = Polynomial {{"
        for name, fit, bits in (("single", single, 24), ("double", double, 53)):
            numbers = (shortest(one, bits) for one in coefficients(fit, bits))
            text += f"{name}: &[{', '.join(numbers)}],"
        text += "};\n"
    (Path(__file__).parent / "src/math/coefficients.rs").write_text(text)


if __name__ == "__main__":
    main()
