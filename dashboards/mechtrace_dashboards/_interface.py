"""All that the packages above may import from this one, besides its public names. It is not for users."""

from mechtrace_dashboards._app import create_app
from mechtrace_dashboards._report import document

__all__ = ["create_app", "document"]
