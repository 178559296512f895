"""One module per page of docs/benchmarks.

A suite's docstring is its page's title and method. `CASES` lists what to time, and `build_report()`, if there
is one, returns more Markdown, such as a table of quality scores. A `SWEEP` times many calls on many inputs.
"""
