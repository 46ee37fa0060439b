"""Answers that owe nothing to wavesim: Green's functions, and a plain NumPy solver."""

import math
from fractions import Fraction

import numpy as np


def ricker(t, frequency=10.0, delay=0.15):
    a = (np.pi * frequency * (t - delay)) ** 2
    return (1 - 2 * a) * np.exp(-a)


def point_source(dimensions, t, distance, speed, frequency=10.0, delay=0.15):
    """p of p_tt/c² - ∇²p = ricker(t) δ(x), in free space."""
    travel = distance / speed
    if dimensions == 1:  # c/2 times the wavelet's integral
        late = t - travel - delay
        return speed / 2 * late * np.exp(-((np.pi * frequency * late) ** 2))
    if dimensions == 2:  # the convolution, with its singularity removed by τ = travel × cosh(u)
        u = np.linspace(0, np.arccosh(max(t.max() / travel, 1) + 1), 3000)
        return np.trapezoid(ricker(t[:, None] - travel * np.cosh(u), frequency, delay), u) / (
            2 * np.pi
        )
    return ricker(t - travel, frequency, delay) / (4 * np.pi * distance)


def second_difference(order):
    """From the Lagrange polynomials through the points -order/2 to order/2."""
    points = range(-order // 2, order // 2 + 1)
    weights = []
    for k in points:
        others = [j for j in points if j != k]
        polynomial = np.array([1], object)
        for j in others:
            polynomial = np.convolve(polynomial, np.array([-j, 1], object))
        weights.append(float(Fraction(2 * polynomial[2], math.prod(k - j for j in others))))
    return weights


def leapfrog(p, vp, spacings, faces, order, dt, steps):
    """A field released from rest between free, rigid or periodic faces."""
    radius, weights = order // 2, second_difference(order)
    pads = {
        "free": {"mode": "reflect", "reflect_type": "odd"},
        "rigid": {"mode": "reflect"},
        "periodic": {"mode": "wrap"},
    }

    def acceleration(p):
        laplacian = 0
        for axis, (spacing, (low, high)) in enumerate(zip(spacings, faces, strict=True)):
            line = np.moveaxis(p, axis, 0)
            rest = [(0, 0)] * (p.ndim - 1)
            before = np.pad(line, [(radius, 0), *rest], **pads[low])[:radius]
            after = np.pad(line, [(0, radius), *rest], **pads[high])[-radius:]
            padded = np.concatenate([before, line, after])
            second = sum(w * padded[k : k + len(line)] for k, w in enumerate(weights))
            laplacian = laplacian + np.moveaxis(second, 0, axis) / spacing**2
        return (vp * dt) ** 2 * laplacian

    p = p.copy()
    for axis, pair in enumerate(faces):
        for face, node in zip(pair, (0, -1), strict=True):
            if face == "free":
                np.moveaxis(p, axis, 0)[node] = 0
    before = p + acceleration(p) / 2
    for _ in range(steps):
        p, before = 2 * p - before + acceleration(p), p
    return p
