"""Table input and output.

`formats` and `header_detection` find a table's structure and yield its cells. `values` parses the cells.
`reader.open_table` combines the two in a `Table`.
"""
