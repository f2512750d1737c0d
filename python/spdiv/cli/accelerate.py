"""``spdiv accelerate``: runs a script or module as ``python`` would, pyRiemann accelerated."""

import argparse
import atexit
import builtins
import os
import runpy
import sys
from importlib.machinery import SourceFileLoader
from types import ModuleType

from ..acceleration.switch import accelerate


def run(args: argparse.Namespace) -> int:
    """Give the process over to the script. Its exceptions and its exit pass through."""
    path = os.path.join(os.getcwd(), args.script[0])
    if os.name == "nt":  # Only there does Python tidy a script's path.
        path = os.path.abspath(path)
    sys.argv = ["-m", *args.script[1:]] if args.module else args.script
    if not sys.flags.safe_path:
        sys.path[0] = os.getcwd() if args.module else os.path.dirname(os.path.realpath(path))
    # Newer Pythons no longer give a script these.
    older: dict[str, object] = {"__cached__": None, "__annotations__": {}}
    given = {name: older[name] for name in older.keys() & vars(sys.modules["__main__"])}
    # Unlike runpy's, this module stays for threads and exit handlers that outlive the last line.
    main = sys.modules["__main__"] = ModuleType("__main__")
    loader = SourceFileLoader("__main__", path)
    vars(main).update(given, __builtins__=builtins)
    acceleration = accelerate()
    if args.report:
        atexit.register(lambda: print(acceleration.report(), file=sys.stderr))
    try:
        if args.module:
            # What `python -m` itself calls. The public `run_module` takes its module away again.
            runpy._run_module_as_main(args.script[0])  # type: ignore[attr-defined]
        else:
            vars(main).update(__file__=path, __loader__=loader)
            exec(compile(loader.get_data(path), path, "exec", dont_inherit=True), vars(main))
    except BaseException as error:
        # Python prints the error and sets the exit status, but must show the script's frames only.
        hook, frames = sys.excepthook, error.__traceback__ and error.__traceback__.tb_next
        sys.excepthook = lambda kind, value, _: hook(kind, value.with_traceback(frames), frames)
        raise
    return 0
