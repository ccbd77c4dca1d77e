"""Fault: ``MMSegInferencer`` demands a config, though it can read one from the weights as its docs say."""


def apply() -> None:
    """Make ``model`` optional."""
    from mmseg.apis import MMSegInferencer

    constructor = MMSegInferencer.__init__
    if len(constructor.__defaults__) == constructor.__code__.co_argcount - 2:
        constructor.__defaults__ = (None, *constructor.__defaults__)
