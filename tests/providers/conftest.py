from tests.distill.conftest import compress

__all__ = ["compress"]
