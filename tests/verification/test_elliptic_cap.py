"""Sharp contrasts in an anisotropic fluid, against sums of plane waves and the elastic equation."""

import numpy as np
import pytest
from exact_seabed import p_waves
from geometry_cases import grid, place, plan_of, record, turned
from support import (
    RICKER,
    energies,
    frames,
    misfit,
    resume,
    rough,
    run,
    same_bytes,
    sweep,
    traces,
    warnings_of,
)

from wavesim.planning import make_plan
from wavesim.scenario import document
from wavesim.solver.plan import PlanOptions

slow = pytest.mark.slow
WATER = {"vp": 1500.0, "rho": 1000.0, "epsilon": 0.0, "delta": 0.0, "tilt": 0.0}
SHALE = {"vp": 3000.0, "rho": 2400.0, "epsilon": 0.25, "delta": 0.08, "tilt": 30.0}


def marine(beds, source, low, high, spacing, as_arrays=False, **keys):
    """Each bed is a layer, whose top is its depth at x = 0."""
    axes, medium = grid(low, high, spacing), {"equation": "acoustic"} | WATER | keys
    if as_arrays:
        z, x = np.ix_(*(axes["origin"][a] + spacing * np.arange(axes["shape"][a]) for a in "zx"))
        for name in beds[0].keys() - {"top", "dip"}:
            values = np.full((z.size, x.size), medium[name])
            for bed in beds:
                slope = np.tan(np.radians(bed.get("dip", {"x": 0})["x"]))
                values[z > bed["top"] + slope * x] = bed[name]
            medium[name] = {"data": values, "axes": ["z", "x"]}
    else:
        medium["regions"] = [{"kind": "layer"} | bed for bed in beds]
    return {"grid": axes, "medium": medium, "sources": [{"at": place(source), "wavelet": RICKER}]}


def seabed(beds=(SHALE | {"top": 0.0},), **keys):
    scenario = marine(beds, (0, -120), (-400, -200), (400, 900), 12.0, **keys)
    return scenario | {"time": {"duration": 0.5}, "receivers": [{"at": place((100, 200))}]}


def arrivals(t, p):
    fine = np.fft.irfft(np.fft.rfft(p, axis=0), 100 * len(t), axis=0)
    return fine.argmax(axis=0) * t[1] / 100 - RICKER["delay"]


@rough
@pytest.mark.parametrize(
    ("tilt", "dip", "as_arrays"),
    [(30.0, 0.0, False), (0.0, 0.0, False), (30.0, 15.0, False), (-50.0, 0.0, True)],
)
@slow
def test_only_the_p_wave_enters_the_rock_under_a_seabed(tilt, dip, as_arrays, record_property):
    """The tilt is from the seabed's normal. Without a cap, the artefact is up to 94%.

    The exact P wave loses energy to the artefact, and the capped one keeps it. So it is stronger.
    """
    top = 6.0 * as_arrays  # midway between two nodes
    offsets = np.array([(-400, 400), (-150, 400), (0, 400), (150, 400), (400, 400), (300, 800)])
    source, *receivers = np.vstack([(0, -300), offsets]) @ turned(dip).T + (0, top)
    bed = SHALE | {"top": top, "dip": {"x": dip}, "tilt": tilt - dip}
    t, p = record(
        marine([bed], source, (-800, -400), (800, 1000), 12.0, as_arrays), receivers, ["p"], 1.3
    )
    found, expected = p[..., 0], p_waves(WATER, SHALE | {"tilt": tilt}, 300.0, offsets, t)
    times = arrivals(t, expected)
    is_late = t[:, None] > times + RICKER["delay"] + 0.12
    artefact = (np.abs(found - expected) * is_late / np.abs(expected).max(axis=0)).max()
    record_property("artefact", artefact)
    gains = (found * expected).sum(axis=0) / (expected**2).sum(axis=0)
    record_property("amplitude", gain := np.abs(gains - 1).max())
    record_property("misfit", worst := max(map(misfit, (found / gains).T, expected.T)))
    record_property("time", lead := np.abs(arrivals(t, found) / times - 1).max())
    assert artefact < 0.03
    assert gain < 0.1
    assert worst < 0.05
    assert lead < 0.001


def random_beds(seed):
    """One to three beds, each with its own dip and axis. The second may be isotropic."""
    rng, beds = np.random.default_rng(seed), []
    vp = rng.uniform(1900, 2800)
    for k, top in enumerate([0, rng.uniform(450, 600), rng.uniform(950, 1100)][: 1 + seed % 3]):
        epsilon, excess = rng.uniform([0.1, 0.05], [0.3, 0.2]) * (k != 1 or rng.random() < 0.5)
        bed = {"top": top, "dip": {"x": rng.uniform(-8, 8)}, "tilt": rng.uniform(-45, 45)}
        bed |= {"vp": vp, "rho": rng.uniform(1900, 2500)}
        beds.append(bed | {"epsilon": epsilon, "delta": epsilon - excess})
        vp *= rng.uniform(1, 1.25)
    return beds, (0, -rng.uniform(100, 250))


@rough
@pytest.mark.parametrize("seed", sweep(range(12), 3))
def test_random_beds_have_no_artefact_and_the_elastic_arrival_times(seed, record_property):
    """The rock's P waves are longer than 60 m, so what is shorter is the artefact."""
    beds, source = random_beds(seed)
    box = (-1000, -300), (1000, 1600), 12.0, bool(seed % 2)
    at = [place((x, 1500)) for x in np.linspace(-900, 900, 7)]
    tables = {"time": {"duration": 1.3}, "receivers": [{"at": at, "every": 0.004}]}
    result = run(marine(beds, source, *box) | tables | {"snapshots": [{"times": [0.7]}]})
    frame = frames(result)[0, 45:]  # from 240 m down
    window = np.outer(*(np.sin(np.pi / 2 * _inward(n)) ** 2 for n in frame.shape))
    cycles = np.hypot(*np.ix_(*(np.fft.fftfreq(n, 12.0) for n in frame.shape)))
    short = np.fft.ifft2(np.fft.fft2(frame * window) * np.clip(cycles * 240 - 3, 0, 1)).real
    record_property("artefact", artefact := np.abs(short).max() / np.abs(frame).max())
    solids = [bed | {"vs": 0.45 * bed["vp"]} for bed in beds]
    elastic = run(marine(solids, source, *box, equation="elastic", vs=0.0) | tables)
    lead = np.abs(arrivals(*traces(result)) / arrivals(*traces(elastic)) - 1).max()
    record_property("time", lead)
    assert artefact < 0.04
    assert lead < 0.002


def _inward(count):
    return np.clip(np.minimum(np.arange(count), np.arange(count)[::-1]) / 15, 0, 1)


def stepped_excess(scenario):
    """Return ε - δ as it is stepped in the shale of flat beds, by depth."""
    found = plan_of(scenario).coefficients
    kappa = (found["excess_bulk"] / found["bulk"])[:, 0]
    return kappa / (1 + kappa) * (0.5 + SHALE["epsilon"])


@rough
def test_the_rock_under_a_cap_makes_up_for_it():
    capped, given = stepped_excess(seabed()), stepped_excess(seabed(shear_artefact="keep"))
    assert capped[given.argmax()] < 1e-4
    assert capped[-1] == pytest.approx(0.17, rel=1e-4)
    assert capped.sum() == pytest.approx(given.sum(), rel=1e-4)


@rough
def test_the_plan_tells_of_caps_and_any_given_remedy_turns_them_off():
    plan = plan_of(seabed())
    assert plan.choices["elliptic_caps"] == {"frequency": pytest.approx(10, rel=0.1)}
    assert "sharp contrasts" in plan.summary["elliptic caps"]
    assert not any("artefact" in text for text in plan.warnings)
    gentle = SHALE | {"top": -999.0, "epsilon": {"value": 0.25, "gradient": {"z": 1e-4}}}
    plain = [seabed(shear_artefact=remedy) for remedy in ("keep", "cancel", "taper")]
    for other in map(plan_of, [*plain, seabed([gentle])]):
        assert "elliptic_caps" not in other.choices
        assert "elliptic caps" not in other.summary


@rough
@pytest.mark.parametrize(("height", "remedy"), [(120, "cancel"), (30, "taper")])
def test_a_source_just_above_a_cap_has_its_own_zone_too(height, remedy):
    source = {"at": place((0, -height)), "wavelet": RICKER}
    assert plan_of(seabed() | {"sources": [source]}).choices["shear_artefact"] == remedy


@rough
def test_thin_beds_keep_their_anellipticity_and_are_warned_of():
    sand = SHALE | {"epsilon": 0.0, "delta": 0.0}
    beds = [[SHALE, sand][k % 2] | {"top": 100.0 * k} for k in range(9)]
    capped, given = (
        stepped_excess(seabed(beds)),
        stepped_excess(seabed(beds, shear_artefact="keep")),
    )
    assert capped[given.argmax()] < 1e-4
    assert (given - capped).mean() < 0.01  # which makes oblique waves 0.2% early
    assert any("too close together" in text for text in warnings_of(seabed(beds)))
    assert not any("artefact" in text for text in warnings_of(seabed(beds, shear_artefact="keep")))


@rough
def test_a_run_that_began_without_caps_resumes_without_them():
    choices = {k: v for k, v in plan_of(seabed()).choices.items() if k != "elliptic_caps"}
    plan = make_plan(document.obtain(seabed(), ()), "cpu", PlanOptions(choices))
    assert "elliptic caps" not in plan.summary


@rough
@slow
def test_a_capped_run_resumes_to_the_same_bytes(tmp_path):
    run(seabed(), tmp_path / "whole")
    run(seabed(), tmp_path / "parts", stop_after=100)
    resume(tmp_path / "parts")
    assert same_bytes(tmp_path / "whole", tmp_path / "parts")


@rough
@slow
def test_a_subgrid_has_the_caps_of_the_whole_model():
    bed = SHALE | {"top": 0.0, "dip": {"x": 5.0}}
    scenario = seabed([bed]) | {"grid": grid((-1500, -200), (1500, 900), 12.0)}
    part = scenario | {"shots": {"count": 1, "aperture": {"x": 700.0}}}
    assert plan_of(part).cells < plan_of(scenario).cells
    assert misfit(traces(run(part))[1], traces(run(scenario))[1]) < 1e-3


@rough
@slow
@pytest.mark.parametrize("keys", [{}, {"tilt": 0.0, "epsilon": 0.4, "delta": -0.3}])
def test_noise_stays_bounded_under_a_cap(keys):
    noise = np.random.default_rng(0).uniform(-1, 1, (61, 21))
    scenario = marine([SHALE | keys | {"top": 100.0}], (0, 0), (0, 0), (240, 720), 12.0)
    scenario["sources"][0]["wavelet"] = RICKER | {"amplitude": 1e-9}
    scenario |= {"initial": {"p": {"data": noise, "axes": ["z", "x"]}}, "time": {"steps": 1}}
    scenario["boundary"] = {"default": "periodic"}
    assert "elliptic_caps" in plan_of(scenario).choices
    assert energies(scenario, 10_000, 10).max() < 1.2 * energies(scenario, 20, 1)[0]
