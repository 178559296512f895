"""The text of a feature search: its headline, its table of errors, and the terminal summary."""

from covey._results.features import FeatureSummary
from covey._utils.formatting import format_number, pluralize, truncate_text


def format_headline(summary: FeatureSummary) -> str:
    """Return the outcome in one sentence, without a period."""
    target = truncate_text(summary.target, 60)
    if not summary.features:
        return f"Nothing here predicts {target} better than chance"
    if not summary.formulas:
        return f"No transform predicts {target} better than the plain columns"
    subject = pluralize(len(summary.formulas), "formula")
    if summary.errors["features"] > summary.errors["standardised"]:
        return f"{subject} helped to fit {target}, but not on the rows held out"
    verb = "improves" if len(summary.formulas) == 1 else "improve"
    return f"{subject} {verb} the fit to {target}"


def format_error_table(summary: FeatureSummary) -> list[list[str]]:
    """Return a header, then a row for each model: its title, its error and, for regression, its R²."""
    titles = {
        "baseline": "Always the most common class" if summary.classes else "Always the mean",
        "raw": "Raw columns",
        "standardised": "Standardized columns",
        "features": "These features",
    }
    header = ["Model", summary.metric.capitalize()]
    if summary.r2:
        header.append("R²")
    table = [header]
    for key, title in titles.items():
        error = summary.errors[key]
        row = [title, f"{error:.1%}" if summary.classes else format_number(error)]
        if summary.r2:
            r2 = summary.r2[key]
            row.append(f"{r2:.6f}" if r2 > 0.999 else f"{r2:z.3f}")
        table.append(row)
    return table


def render_summary(summary: FeatureSummary) -> str:
    """Return the headline, the equation and the errors as terminal text."""
    equation = [f"  {truncate_text(line, 2000)}" for line in summary.equation.splitlines()]
    test_rows = pluralize(summary.n_test, "row")
    if summary.ordered:
        test_rows = f"the last {test_rows}"
    table = [
        f"  {title:<30}{error:>18}{''.join(r2):>10}".rstrip()
        for title, error, *r2 in format_error_table(summary)
    ]
    caption = f"On {test_rows} that the search never saw:"
    return "\n".join([f"{format_headline(summary)}.", "", *equation, "", caption, *table])
