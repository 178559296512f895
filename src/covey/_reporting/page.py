"""Renders a Jinja template to one self-contained HTML page."""

from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from covey._reporting.colors import get_cluster_color
from covey._utils import formatting


@cache
def _get_environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for formatter in (
        formatting.format_number,
        formatting.format_percent,
        formatting.pluralize,
        formatting.format_list,
        formatting.truncate_text,
    ):
        environment.filters[formatter.__name__] = formatter
    environment.filters["cluster_color"] = get_cluster_color
    environment.globals["zip"] = zip
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    return environment


def render_template(template: str, **context: Any) -> str:
    """Render the file `template` in templates/. Every value in `context` is HTML-escaped."""
    return _get_environment().get_template(template).render(context)
