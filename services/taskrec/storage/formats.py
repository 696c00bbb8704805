"""Every stored format has a number, and a newer one is refused rather than misread."""

from taskrec.errors import FailedPreconditionError


def check_format(kind: str, found: int, known: int) -> None:
    if found > known:
        raise FailedPreconditionError(
            f"{kind} has format {found}, and this taskrec reads up to format {known}; upgrade taskrec"
        )
