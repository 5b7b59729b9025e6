"""Define the errors that the user sees. Each message gives the cause and the next step."""


class DmlBisectError(Exception):
    """Every error that dmlbisect raises on purpose derives from this class."""


class InputError(DmlBisectError):
    """The arguments or the input files are wrong. The command exits with 2."""


class MachineError(DmlBisectError):
    """This machine or its network can't do the job. The command exits with 3."""


class NoAnswer(DmlBisectError):
    """The command ran, but could not reach an answer. The command exits with 1."""


class OutOfTime(Exception):
    """The time that --budget gave has passed. The command that set it catches this."""


class TooManyResets(OutOfTime):
    """The GPU has hung or been reset as often as the command allows."""
