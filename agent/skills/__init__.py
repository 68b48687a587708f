"""Skills: Markdown that a model reads when it needs it. Only names and descriptions go in the prompt."""

from agent.skills.catalog import Skills, load_skills
from agent.skills.files import Skill

__all__ = ["Skill", "Skills", "load_skills"]
