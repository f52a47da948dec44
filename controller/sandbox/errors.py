"""The one error the sandbox raises. Its message is written for the user."""


class SandboxError(Exception):
    """The sandbox could not do what was asked; the message says why and what to try."""


def missing_extra(module: str) -> SandboxError:
    return SandboxError(
        f"the sandbox needs {module}, which is not installed: "
        "run `pip install 'kube-teardown[sandbox]'`"
    )
