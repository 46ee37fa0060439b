"""Scenarios with surfaces, each run with default settings and compared with its exact solution.

`points` is the number per shortest wavelength, which is that at 2.5 times the Ricker's frequency.
"""

import exact
import numpy as np
from exact_layers import layered
from exact_modes import flexural_frequency, room_frequency
from exact_scattering import scattered
from scipy.spatial.transform import Rotation
from support import RICKER, misfit, run, traces

from wavesim.planning import make_plan
from wavesim.scenario import document

WATER = {"vp": 1500.0, "vs": 0.0, "rho": 1000.0}
BONE = {"vp": 2800.0, "vs": 0.0, "rho": 1850.0}
ROCK = {"vp": 3200.0, "vs": 1847.5, "rho": 2200.0}
STEEL = {"vp": 5900.0, "vs": 3200.0, "rho": 7850.0}
AIR = {"vp": 343.0, "vs": 0.0, "rho": 1.2}
EVERY = 0.004


def wavelength(material):
    return (material["vs"] or material["vp"]) / 25


def place(position):
    return dict(zip("xz" if len(position) == 2 else "xyz", map(float, position), strict=True))


def grid(low, high, spacing, **keys):
    """Its nodes lie at multiples of the spacing."""
    first, last = np.floor(np.divide(low, spacing)), np.ceil(np.divide(high, spacing))
    shape = {axis: int(count) for axis, count in place(last - first + 1).items()}
    return {"shape": shape, "origin": place(first * spacing), "spacing": spacing, **keys}


def filling(body, equation):
    if isinstance(body, str):
        return {body: True}
    if not isinstance(body, dict):
        return {"wall": {"impedance": body}}
    keys = {"scalar": ["vp"], "acoustic": ["vp", "rho", "qp"]}.get(equation, body)
    return {key: body[key] for key in keys if key in body and key != "top"}


def medium(host, regions, equation=None):
    """`regions` are pairs of a shape and what fills it."""
    materials = [host, *(body for _, body in regions if isinstance(body, dict))]
    equation = equation or ("elastic" if any(m["vs"] for m in materials) else "acoustic")
    tables = [shape | filling(body, equation) for shape, body in regions]
    return {"equation": equation, **filling(host, equation), "regions": tables}


def as_arrays(layers, coordinates, axis="z"):
    """The medium of flat layers, each with its `top`, on nodes at these coordinates."""
    index = np.searchsorted([layer["top"] for layer in layers[1:]], coordinates)
    equation = "elastic" if any(layer["vs"] for layer in layers) else "acoustic"
    names = sorted({name for layer in layers for name in filling(layer, equation)})
    values = {name: np.array([layer.get(name, 0.0) for layer in layers])[index] for name in names}
    return {"equation": equation} | {k: {"data": v, "axes": [axis]} for k, v in values.items()}


def record(scenario, receivers, fields, duration, **options):
    """The times, and the traces as (time, receiver, field)."""
    table = {"at": [place(r) for r in receivers], "fields": list(fields), "every": EVERY}
    time = scenario.get("time", {}) | {"duration": duration}
    # The cases set their own grids, on which Rayleigh waves would be warned of at 1%.
    scenario = {"accuracy": {"tolerance": 0.06}} | scenario
    found = run(scenario | {"receivers": [table], "time": time}, **options).traces["main"]
    values = np.stack([found[name][0] for name in fields], axis=-1)
    return np.asarray(found[fields[0]].coords["time"]), values.astype(float)


def less_direct(scenario, receivers, duration, **options):
    """The times, and the pressure less that of the same run without its regions."""
    t, total = record(scenario, receivers, ["p"], duration, **options)
    table = {"at": place(receivers[0]), "every": EVERY}
    dt = plan_of(scenario | {"time": {"duration": duration}, "receivers": [table]}).dt
    uniform = scenario | {"medium": scenario["medium"] | {"regions": []}, "time": {"dt": dt}}
    return t, (total - record(uniform, receivers, ["p"], duration, **options)[1])[..., 0]


def plan_of(scenario):
    return make_plan(document.obtain(scenario, ()), "cpu")


def scattering(host, body, points, dimensions=2, radius=2.0, equation=None, order=8, **options):
    """The misfit of the pressure that a cylinder or sphere scatters. Sizes are in wavelengths."""
    unit = wavelength(host)
    centre, radius = unit * np.array([0.061, -0.045, 0.034][:dimensions]), radius * unit
    angles, reach = np.radians([-90, -40, 10, 50, 90, 150, 200]), radius + 1.2 * unit
    ring = reach * np.c_[np.cos(angles), 0.1 * np.sin(3 * angles), np.sin(angles)]
    ring, source = ring[:, :: 4 - dimensions], np.r_[[0] * (dimensions - 1), -reach - 2 * unit]
    half = np.full(dimensions, reach + 2.1 * unit)
    shape = {"kind": "ellipsoid", "center": place(centre), "radii": radius}
    scenario = {
        "grid": grid(-half, half, unit / points, order=order),
        "medium": medium(host, [(shape, body)], equation),
        "sources": [{"at": place(source), "wavelet": RICKER}],
    }
    duration = 0.4 + 3 * reach / host["vp"]
    t, found = less_direct(scenario, ring, duration, **options)
    return misfit(found, scattered(t, exact.ricker, host, body, centre, radius, source, ring))


def turned(degrees):
    """The matrix that takes (along, down) to (x, z) on a slope."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[cos, -sin], [sin, cos]])


def lamb(degrees, points, offset=0.3, depth=0.0, vp=ROCK["vp"], **options):
    """The misfit of the velocity five peak wavelengths from a normal force, both on a slope."""
    spacing, turn, distance = wavelength(ROCK) / points, turned(degrees), 5 * 170.0
    shift, rock = np.array([0, offset * spacing]), ROCK | {"vp": vp}
    source, receiver = (shift + turn @ [along, depth] for along in (0, distance))
    ground = {"kind": "layer", "bottom": shift[1], "dip": {"x": float(degrees)}}
    margin = 500.0  # so that the kinks where the slope meets the absorbing layers echo too late
    low, high = (
        (-margin, -margin * turn[1, 0] / turn[0, 0] - 30),
        np.add(receiver, (margin, margin + 30)),
    )
    force = {
        "kind": "force",
        "direction": place(turn[:, 1]),
        "at": place(source),
        "wavelet": RICKER,
    }
    scenario = {
        "grid": grid(low, high, spacing),
        "medium": medium(rock, [(ground, "void")]),
        "sources": [force],
    }
    t, found = record(scenario, [receiver], ["vx", "vz"], 0.82, **options)
    layers, station = [rock | {"top": 0.0}], [[distance, depth]]
    expected = layered(t, exact.ricker, layers, [0, depth], station, force=[0, 1])[1]
    return misfit(found @ turn, expected)


def reflection(upper, lower, degrees, offset, points=5.3, equation=None, **options):
    """The misfit of the pressure that a dipping plane reflects, up to 45° of incidence."""
    unit, turn = min(wavelength(upper), wavelength(lower)), turned(degrees)
    height, spacing = 2 * upper["vp"] / 25, unit / points
    source, line = np.array([0, -height]), height * np.c_[[-1.9, -1.1, -0.4, 0.5, 1.3], [-1] * 5]
    shift, duration = np.array([0, offset * spacing]), 0.3 + 3 * height / upper["vp"]
    plane = {"kind": "layer", "top": shift[1], "dip": {"x": float(degrees)}}
    half = np.full(2, 4 * height)
    scenario = {
        "grid": grid(-half, half, spacing),
        "sources": [{"at": place(shift + turn @ source), "wavelet": RICKER}],
    }
    scenario["medium"] = medium(upper, [(plane, lower)], equation)
    t, found = less_direct(scenario, shift + line @ turn.T, duration, **options)
    layers = [upper, lower | {"top": 0.0}]
    return misfit(found, layered(t, exact.ricker, layers, source, line, direct=False)[0])


def seabed(bed, points, offset, heights, source_height, distance, as_array=False, **options):
    """The misfit of each hydrophone. Their `heights` are in cells, the rest in wavelengths."""
    unit = wavelength(WATER)
    spacing = unit / points
    top, source = offset * spacing, np.array([0, -source_height * unit])
    receivers = np.c_[np.full(len(heights), distance * unit), -spacing * np.maximum(heights, 1e-6)]
    scenario = {
        "grid": grid((-unit, source[1] - unit), ((distance + 1) * unit, 2 * unit), spacing),
        "medium": medium(WATER, [({"kind": "layer", "top": top}, bed)]),
        "sources": [{"at": place(np.add(source, (0, top))), "wavelet": RICKER}],
    }
    if as_array:
        z = scenario["grid"]["origin"]["z"] + spacing * np.arange(scenario["grid"]["shape"]["z"])
        arrays = {k: {"data": np.where(z > top, bed[k], WATER[k]), "axes": ["z"]} for k in bed}
        scenario["medium"] = {"equation": "elastic", **arrays}
    duration = 0.4 + 1.2 * np.hypot(distance, source_height) * unit / WATER["vp"]
    t, found = record(scenario, np.add(receivers, (0, top)), ["p"], duration, **options)
    expected = layered(t, exact.ricker, [WATER, bed | {"top": 0.0}], source, receivers)[0]
    return np.linalg.norm(found[..., 0] - expected, axis=0) / np.linalg.norm(expected, axis=0)


def resonances(t, trace, low, high, rank=30):
    """The complex frequencies in a band, by the matrix pencil method, and their amplitudes."""
    hankel = np.lib.stride_tricks.sliding_window_view(trace, len(trace) // 2)
    _, sizes, rows = np.linalg.svd(hankel, full_matrices=False)
    rows = rows[: min(rank, np.count_nonzero(sizes > 1e-5 * sizes[0]))].T
    poles = np.linalg.eigvals(np.linalg.pinv(rows[:-1]) @ rows[1:]).astype(complex)
    amplitudes = np.linalg.lstsq(poles ** np.arange(len(trace))[:, None], trace, rcond=None)[0]
    frequencies = np.log(poles) / (2j * np.pi * (t[1] - t[0]))
    kept = (frequencies.real > low) & (frequencies.real < high)
    return frequencies[kept], np.abs(amplitudes[kept])


def plate(rise, run_, offset=0.0, **options):
    """The slow modes of a steel plate in water, 16 cells thick, relative to the exact frequency.

    It climbs `rise` cells in `run_`, and repeats on a periodic grid. The wavelength is about eight
    thicknesses.
    """
    thickness, turn = 16.0, turned(np.degrees(np.arctan2(rise, run_)))
    repeats = round(128 / np.hypot(rise, run_))
    width, height = repeats * run_, repeats * rise or 200
    copies = -(-200 // height)  # the plates lie so far apart that they hardly feel each other
    width, height, length = width * copies, height * copies, copies * repeats * np.hypot(rise, run_)
    wavenumber = 2 * np.pi * copies / length
    frequency = flexural_frequency(STEEL, WATER, thickness, length / copies)
    half = thickness / 2 / turn[0, 0]
    layers = [
        {
            "kind": "layer",
            "top": z - half,
            "bottom": z + half,
            "dip": {"x": np.degrees(np.arctan2(rise, run_))},
        }
        for z in 50 + offset + height * np.arange(-2, 2)
    ]
    along = length * (np.arange(16 * copies) + 0.25) / (16 * copies)
    points = np.add((0, 50 + offset), np.outer(along, turn[:, 0])) % (width, height)
    force = {
        "kind": "force",
        "direction": place(turn[:, 1]),
        "wavelet": {"kind": "ricker", "frequency": frequency},
    }
    scenario = {
        "grid": {"shape": {"x": width, "z": height}, "spacing": 1.0},
        "medium": medium(WATER, [(layer, STEEL) for layer in layers]),
        "boundary": {"default": "periodic"},
        "sources": [
            force | {"at": [place(p) for p in points], "weights": np.cos(wavenumber * along)}
        ],
    }
    t, found = record(scenario, points[:1], ["vx", "vz"], 8 / frequency, **options)
    late = t > 3.2 / frequency
    modes, sizes = resonances(
        t[late], found[late, 0] @ turn[:, 1], 0, 0.9 * WATER["vp"] * wavenumber / (2 * np.pi)
    )
    return modes[sizes > 0.01 * sizes.max()].real / frequency - 1


def room(size, degrees, wall, admittance, modes, points=6, equation="acoustic", **options):
    """The errors in the frequency and in the decay rate of each mode of a turned shoebox.

    The grid has `points` in the wavelength of the highest mode. With `degrees` as None, the walls
    are the grid's own boundaries. Each mode is excited and recorded with its own pattern.
    """
    size, speed, dimensions = np.array(size), AIR["vp"], len(size)
    expected = np.array([room_frequency(size, speed, admittance, mode) for mode in modes])
    spacing, shift = speed / expected.real.max() / points, np.array([0.13, 0.21, 0.07][:dimensions])
    scenario, turn = {}, np.eye(dimensions)
    if degrees is None:
        counts = np.ceil(size / spacing).astype(int)
        shape = {axis: int(count) + 1 for axis, count in place(counts).items()}
        scenario["grid"] = {
            "shape": shape,
            "spacing": place(size / counts),
            "origin": place(shift - size / 2),
        }
        scenario |= {"medium": medium(AIR, [], equation), "boundary": {"default": wall}}
    else:
        bounds = dict(
            zip(place(size), np.c_[shift - size / 2, shift + size / 2].tolist(), strict=True)
        )
        rotate, turn = {"angle": float(degrees)}, turned(degrees)
        if dimensions == 3:
            axis = np.array([1.0, 2, 2]) / 3
            rotate["axis"] = place(axis)
            turn = Rotation.from_rotvec(degrees * axis, degrees=True).as_matrix()
        walls = {"kind": "box", "bounds": bounds, "rotate": rotate, "outside": True, "wall": wall}
        half = np.abs(turn) @ size / 2 + 0.3 + spacing
        scenario["grid"] = grid(-half, half, spacing)
        scenario["medium"] = medium(AIR, [], equation) | {"regions": [walls]}
    unit = np.reshape(np.meshgrid(*[(np.arange(8) + 0.5) / 8] * dimensions), (dimensions, -1)).T
    at, errors = [place(p) for p in shift + (unit - 0.5) * size @ turn.T], []
    for mode, exact_frequency in zip(modes, expected, strict=True):
        pattern, period = np.cos(np.pi * unit * mode).prod(axis=1), 1 / exact_frequency.real
        wavelet = {"kind": "ricker", "frequency": 1 / period}
        tables = {
            "sources": [{"at": at, "weights": pattern, "wavelet": wavelet}],
            "time": {"duration": 16 * period},
            "accuracy": {"tolerance": 0.05},  # for the whole wavelet, of which a mode is a part
        }
        result = run(
            scenario | tables | {"receivers": [{"at": at, "every": period / 8}]}, **options
        )
        t, values = traces(result)
        found, sizes = resonances(
            t[28:], values[28:].astype(float) @ pattern, 0.7 / period, 1.3 / period
        )
        best = found[sizes.argmax()]
        errors.append([best.real / exact_frequency.real - 1, best.imag / exact_frequency.imag - 1])
    return np.array(errors)


def layer_over_half_space(offset, points=6, **options):
    """The misfit of the velocity at two stations in SCEC's LOH.1, at a fifth of its size.

    The interface lies `offset` cells below a row of nodes.
    """
    soft = {"vp": 4000.0, "vs": 2000.0, "rho": 2600.0}
    hard = {"vp": 6000.0, "vs": 3464.0, "rho": 2700.0}
    spacing = wavelength(soft) / points
    depth = (round(200 / spacing) + offset) * spacing
    source, stations = np.array([0, 0, 400.0]), np.array([[600.0, 800, 0], [300, 400, 0]])
    scenario = {
        "grid": grid((-150, -150, 0), (750, 950, 550), spacing),
        "medium": medium(hard, [({"kind": "layer", "bottom": depth}, soft)]),
        "boundary": {"z_min": "free"},
        "sources": [
            {"kind": "moment", "tensor": {"xy": 1.0}, "at": place(source), "wavelet": RICKER}
        ],
    }
    t, found = record(scenario, stations, ["vx", "vy", "vz"], 1.1, **options)
    layers, moment = [soft | {"top": 0.0}, hard | {"top": depth}], [[0, 1, 0], [1, 0, 0], [0, 0, 0]]
    expected = layered(t, exact.ricker, layers, source, stations, moment=np.array(moment))[1]
    return [misfit(found[:, k], expected[:, k]) for k in range(len(stations))]


def shallow_hydrophones(degrees, offset, depths, points=8, above="void", **options):
    """The misfit of each, against the image source. Their `depths` are in cells."""
    spacing, turn = wavelength(WATER) / points, turned(degrees)
    shift, source = np.array([0, offset * spacing]), np.array([0, 200.0])
    line = np.c_[20 + 3.1 * np.arange(len(depths)), spacing * np.array(depths)]
    surface = {"kind": "layer", "bottom": shift[1], "dip": {"x": float(degrees)}}
    scenario = {
        "grid": grid((-400, -400), (400, 400), spacing),
        "medium": medium(WATER, [(surface, above)]),
        "sources": [{"at": place(shift + turn @ source), "wavelet": RICKER}],
    }
    t, found = record(scenario, shift + line @ turn.T, ["p"], 0.44, **options)
    expected = layered(t, exact.ricker, [WATER | {"top": 0.0}], source, line)[0]
    return np.linalg.norm(found[..., 0] - expected, axis=0) / np.linalg.norm(expected, axis=0)


def near_surface(upper, lower, degrees, source_depth, depths, field, dimensions=2, **options):
    """The worst misfit at each of the `depths`, in cells below a slope, at ten points.

    The source is a slanted force. The `field` is "p", "div", or "v" for all the velocities.
    """
    materials = [body for body in (upper, lower) if isinstance(body, dict)]
    spacing, turn = min(map(wavelength, materials)) / 10, np.eye(dimensions)
    turn[:: dimensions - 1, :: dimensions - 1] = turned(degrees)
    spots = [[250 + spacing * a, 0.4 * a, spacing * d] for d in depths for a in (0, 0.7, 1.5, 3.4)]
    line, source, shift, force = (
        np.array(vector)[..., :: 4 - dimensions]
        for vector in (spots, [0, 0, source_depth], [0, 0, 0.3 * spacing], [0.64, 0.48, 0.6])
    )
    force /= np.linalg.norm(force)
    low, high = np.array([[-420, -100, -300], [650, 100, 500]])[:, :: 4 - dimensions]
    surface = {"kind": "layer", "bottom": shift[-1], "dip": {"x": float(degrees)}}
    table = {"kind": "force", "direction": place(turn @ force), "wavelet": RICKER}
    scenario = {
        "grid": grid(low, high, spacing),
        "medium": medium(lower, [(surface, upper)]),
        "sources": [table | {"at": place(shift + turn @ source)}],
    }
    names = [f"v{a}" for a in place(force)] if field == "v" else [field]
    t, found = record(scenario, shift + line @ turn.T, names, 0.44, **options)

    def rate(t):
        return (exact.ricker(t + 1e-6) - exact.ricker(t - 1e-6)) / 2e-6

    layers = [*materials[:-1], lower | {"top": 0.0}]
    p, v = layered(t, rate if field == "div" else exact.ricker, layers, source, line, force=force)
    bulk = lower["rho"] * (lower["vp"] ** 2 - (2 - 2 / dimensions) * lower["vs"] ** 2)
    expected = {"p": p[..., None], "div": -p[..., None] / bulk, "v": v @ turn.T}[field]
    errors = np.linalg.norm(found - expected, axis=(0, 2)) / np.linalg.norm(expected, axis=(0, 2))
    return errors.reshape(len(depths), -1).max(axis=1)
