"""Statistics that describe a result: profiles, rules, projections and data-quality checks."""
