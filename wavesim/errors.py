"""The two ways in which wavesim fails."""


class ScenarioError(ValueError):
    """The input is wrong, and nothing has been written. The message names the cause."""


class RunError(RuntimeError):
    """A run failed after it had started. What it had saved is kept."""
