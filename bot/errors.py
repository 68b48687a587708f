"""The bot's errors. Each message names the thing, the cause and the fix, and is safe to show."""


class SaysoError(Exception):
    """A failure that a person can understand without a traceback."""


class ConfigError(SaysoError):
    """A setting, the policy file or the command line is wrong. The command exits with 2."""
