#!/usr/bin/env python3
"""Times wavesim through its public API, beside other ways to do the same work.

The files NAME_cases.py beside this one say what is timed, and how.
"""

import argparse
import itertools
import warnings

import answer_cases
import cost_cases
import grid_cases
import matrix_cases
import split_cases
import system_cases

import wavesim


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="default: all of the back end's")
    parser.add_argument("--backend", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--alone", action="store_true", help="time only wavesim")
    options = parser.parse_args()
    timed = answer_cases, grid_cases, matrix_cases
    families = {
        name: family
        for family in (*timed, cost_cases, system_cases, split_cases)
        for name in family.CASES[options.backend]
    }
    if unknown := set(options.cases) - set(families):
        parser.error(f"no case {unknown.pop()}; {options.backend} has {', '.join(families)}")

    warnings.simplefilter("ignore")
    print(f"{'case':16}{'solver':16}{'time':>14}{'its time / ours':>17}")
    for name in options.cases or families:
        if families[name] not in timed:
            for case, figure, remark in families[name].CASES[options.backend][name](
                options.backend
            ):
                print(f"{name:16}{case:16}{figure:>31}   {remark}", flush=True)
            continue
        rows = families[name].measure(name, options.backend, options.repeats)
        ours = None
        for solver, step, remark in itertools.islice(rows, 1 if options.alone else None):
            ours = ours or step
            took = (
                f"{step:.3f} s" if families[name] is answer_cases else f"{step * 1e6:.2f} µs/step"
            )
            print(f"{name:16}{solver:16}{took:>14}{step / ours:17.2f}   {remark}", flush=True)


if __name__ == "__main__":
    try:
        main()
    except wavesim.ScenarioError as error:
        raise SystemExit(f"error: {error}") from None
