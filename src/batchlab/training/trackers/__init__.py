"""The loggers that `trainer.loggers` names. Each needs a package of its own, which is imported only when it starts."""
