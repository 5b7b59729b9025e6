"""Failures that are explained to the user. Each message gives the cause and the next step."""


class DmlBisectError(Exception):
    """The base of every error that dmlbisect raises on purpose."""


class InputError(DmlBisectError):
    """A wrong call or bad input. The command exits with 2."""


class MachineError(DmlBisectError):
    """This machine or its network can't do the job. The command exits with 3."""


class NoAnswer(DmlBisectError):
    """What was to be shown could not be. The command exits with 1."""
