"""Keeps the usual test run short. `TEST_EVERYTHING=1 make test` runs the slow families in full."""

import os


def sampled(cases, stride):
    return cases if os.environ.get("TEST_EVERYTHING") else cases[::stride]
