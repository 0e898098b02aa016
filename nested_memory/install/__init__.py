"""Wire the memory into the programs that use it, which `wiring` lists."""

from nested_memory.install.plan import Plan, Step
from nested_memory.install.wiring import checks, plan_setup, plan_uninstall

__all__ = ["Plan", "Step", "checks", "plan_setup", "plan_uninstall"]
