"""Protocols that run a policy or a model and report the library's measures."""

from wmscore.evaluation.episodes import Episodes
from wmscore.evaluation.goals import Comparison, GoalReaching, goal_reaching, random_policy
from wmscore.evaluation.questions import VQAResults, vqa

__all__ = ["Comparison", "Episodes", "GoalReaching", "VQAResults", "goal_reaching", "random_policy", "vqa"]
