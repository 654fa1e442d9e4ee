"""The bound within which features must match their reference."""

import numpy as np

SIXTY_DB = np.log(1e6)


def assert_close(got, want, span=SIXTY_DB):
    """At most 2e-3 in bins within 60 dB of their frame's largest; quieter ones are rounding noise."""
    assert got.shape == want.shape
    loud = want > want.max(axis=1, keepdims=True) - span
    assert np.abs(got - want)[loud].max() <= 2e-3
