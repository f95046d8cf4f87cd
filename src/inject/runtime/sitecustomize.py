"""From podgraft: runs the agent's sitecustomize.py, then the one that it hides."""


def _podgraft(here: str) -> None:
    import sys
    from importlib import machinery, util

    this = sys.modules[__name__]
    _, root, injector, entry = here.split("/", 3)
    try:
        with open("/".join(["", root, injector + ".agent", entry]), "rb") as agent:
            exec(compile(agent.read(), here, "exec"), globals())
    finally:
        # Some agents run the application's themselves.
        if sys.modules.get(this.__name__) is this and this.__file__ == here:
            path = [p for p in sys.path if not p.startswith("/podgraft/")]
            spec = machinery.PathFinder.find_spec(this.__name__, path)
            if spec and spec.loader:
                own = sys.modules[spec.name] = util.module_from_spec(spec)
                spec.loader.exec_module(own)


_podgraft(__file__)
