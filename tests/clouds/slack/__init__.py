"""A strict stand-in for a Slack workspace: its Web API, and the people who type and click in it."""

from .people import Person
from .workspace import TEAM, Workspace

__all__ = ["TEAM", "Person", "Workspace"]
