def demo() -> None:
    """Replay a synthetic home network through an embedded broker."""
    from quickthorn.demo import run_demo

    run_demo()
