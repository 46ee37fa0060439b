"""Scenarios that run, but not as their authors expect."""

import re
import warnings

import numpy as np
import pytest
from support import RICKER, ROCK, misfit, refusal, rough, run, small, traces, warnings_of

BURST = {"kind": "tone_burst", "frequency": 3e6, "cycles": 3}


def all_warnings(scenario):
    return " ".join(warnings_of(scenario))


def steel(spacing, depth=0.0, regions=(), wavelet=BURST):
    """A point force on a steel block, recorded 9 mm away."""
    force = {"kind": "force", "direction": {"z": 1.0}, "wavelet": wavelet}
    medium = {"equation": "elastic", "vp": 5900.0, "vs": 3230.0, "rho": 7850.0}
    return {
        "grid": {
            "shape": {"x": round(0.014 / spacing), "z": round(0.007 / spacing)},
            "spacing": spacing,
        },
        "medium": medium | {"regions": list(regions)},
        "boundary": {"z_min": "free"},
        "time": {"duration": 5e-6},
        "sources": [force | {"at": {"x": 0.002, "z": depth}}],
        "receivers": [{"at": {"x": 0.011, "z": 0.0}, "fields": ["vz"], "sample_rate": 1e8}],
    }


def test_a_grid_too_coarse_for_rayleigh_waves_is_warned_of():
    found = all_warnings(steel(125e-6))
    assert re.search(
        r"excites Rayleigh waves, so the waves will disperse.*a spacing of .* m", found
    )
    buried = all_warnings(steel(125e-6, depth=0.003))
    assert "Rayleigh" not in buried
    assert "meet the free or rigid boundary of a solid" in buried
    assert not all_warnings(steel(advised_spacing()))


def advised_spacing():
    return float(re.search(r"a spacing of (\S+) m", all_warnings(steel(125e-6)))[1])


@rough
@pytest.mark.slow
def test_the_spacing_advised_for_rayleigh_waves_is_better(record_property):
    spacings = 125e-6, advised_spacing(), 25e-6
    coarse, advised, fine = (traces(run(steel(h)), field="vz")[1] for h in spacings)
    record_property("misfit at 5.6 points", float(misfit(coarse, fine)))
    record_property("misfit at the advised spacing", float(misfit(advised, fine)))
    assert misfit(advised, fine) < 0.01 < 0.03 < misfit(coarse, fine)


@rough
@pytest.mark.slow
def test_the_echo_of_a_hole_does_not_depend_on_the_speed_of_its_air(record_property):
    def heard(order, *speeds):
        hole = {"kind": "ellipsoid", "center": {"x": 0.0065, "z": 0.004}, "radii": 0.001}
        scenario = steel(40e-6, regions=[hole | {"vp": vp, "vs": 0.0, "rho": 1.2} for vp in speeds])
        return traces(run(scenario, set={"grid.order": order}), field="vz")[1]

    change = {}
    for order in 2, 8:
        plain = heard(order)
        change[order] = misfit(heard(order, 3000.0) - plain, heard(order, 343.0) - plain)
        record_property(f"change at order {order}", float(change[order]))
    assert max(change.values()) < 0.001


def test_a_void_is_refused_with_the_way_to_model_one():
    hole = {"kind": "box", "bounds": {"z": [0.003, 0.004]}, "rho": 1.0, "vs": 0.0}
    scenario = steel(80e-6, regions=[hole | {"rho": {"value": 0.0}}])
    assert "label = 0 and void = true" in refusal(scenario)


def test_hertz_for_megahertz():
    assert "check that both are in seconds and hertz" in all_warnings(
        steel(80e-6, wavelet=BURST | {"frequency": 3.0})
    )


@pytest.mark.parametrize(
    ("headings", "words"),
    [
        ("Tx,x,z", "Tx is not used; name it shot"),
        ("Shotpoint,x,z", "Shotpoint is not used; name it shot"),
        ("Delay (us),x,z", ""),
        ("DelayTime,x,z", "DelayTime is not used; name it delay"),
        ("Element,x,z", ""),
        ("shot,x_m,Depth", ""),
        ("x_mm,x,z", ""),
    ],
)
def test_columns_that_look_meant_are_read_or_warned_of(headings, words, tmp_path):
    (tmp_path / "p.csv").write_text(f"{headings}\n1,50,100\n2,60,110\n")
    scenario = small(time={"steps": 5, "dt": 0.002})
    scenario["sources"][0] = {
        "points": {"file": str(tmp_path / "p.csv")},
        "wavelet": BURST | {"frequency": 8.0},
    }
    with warnings.catch_warnings(record=True, action="always") as said:
        result = run(scenario)
    assert [words in str(warning.message) for warning in said] == [True] * bool(words)
    np.testing.assert_array_equal(
        [np.ravel(result.sources[axis]) for axis in "xz"], [[50, 60], [100, 110]]
    )


ON_TOP = {"x": 200.0, "z": 0.0}
SHEET = {"disc": {"center": ON_TOP, "diameter": 200.0, "facing": {"x": 200.0, "z": 100.0}}}
POOL = {"kind": "box", "bounds": {"x": [100.0, 300.0], "z": [0.0, 100.0]}, "vs": 0.0}


@pytest.mark.parametrize(
    ("top", "regions", "source", "is_cancelled"),
    [
        ("free", [], SHEET, True),
        ("free", [], SHEET | {"kind": "force", "direction": {"z": 1.0}}, False),
        ("rigid", [], SHEET, False),
        ("free", [], {"at": ON_TOP}, False),
        ("free", [POOL], {"at": ON_TOP}, True),
        ("free", [], {"at": ON_TOP, "kind": "moment", "tensor": {"xz": 1.0}}, True),
        ("free", [], {"at": ON_TOP, "kind": "moment", "tensor": {"xx": 1.0}}, False),
        ("rigid", [], {"at": ON_TOP, "kind": "moment", "tensor": {"xx": 1.0}}, True),
        ("rigid", [], {"at": ON_TOP, "kind": "moment", "tensor": {"xz": 1.0}}, False),
    ],
)
def test_a_source_that_the_boundary_of_a_solid_cancels(top, regions, source, is_cancelled):
    scenario = small(
        time={"steps": 300}, medium=ROCK | {"regions": regions}, boundary={"z_min": top}
    )
    scenario["sources"] = [source | {"wavelet": RICKER}]
    found = [text for text in warnings_of(scenario) if text.startswith("sources.0: its points")]
    assert len(found) == is_cancelled


@pytest.mark.parametrize(("field", "is_zero"), [("szz", True), ("sxz", True), ("sxx", False)])
def test_a_receiver_of_traction_on_a_free_surface(field, is_zero):
    scenario = small(
        time={"steps": 300}, medium=ROCK, receivers=[{"at": ON_TOP, "fields": [field]}]
    )
    assert any("that stress is always zero" in text for text in warnings_of(scenario)) == is_zero
