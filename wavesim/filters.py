"""What the anti-alias filters of runs and of exports have in common."""

PASS_BAND = 0.8  # the share of the Nyquist frequency up to which they pass a signal unchanged
