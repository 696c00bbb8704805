"""The papers' baselines come from libraries that a plain install leaves out."""

from importlib.util import find_spec

from taskrec.errors import FailedPreconditionError


def require_baselines(protocol: str, *libraries: str) -> None:
    if missing := [name for name in libraries if find_spec(name) is None]:
        raise FailedPreconditionError(
            f"the protocol {protocol} needs {' and '.join(missing)} for its baselines: "
            "install taskrec with the extra `baselines`"
        )
