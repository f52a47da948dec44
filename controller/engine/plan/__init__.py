"""`teardown plan`: what deleting an object would do. The steps' own surveys supply the answer."""

from controller.engine.plan.model import Plan
from controller.engine.plan.planner import make_plan

__all__ = ["Plan", "make_plan"]
