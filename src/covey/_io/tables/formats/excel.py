"""Reader for Excel and OpenDocument workbooks."""

import io
import re
import zipfile
from pathlib import Path

import fastexcel
import polars as pl

from covey._io.tables.column_names import make_unknown_name_error
from covey._io.tables.formats.cell_grid import open_cell_grid
from covey._io.tables.formats.workbook_size import check_workbook_size
from covey._io.tables.options import ReadOptions
from covey._io.tables.source import Source
from covey._utils.exceptions import InputError
from covey._utils.formatting import format_list, quote_text
from covey._utils.parameters import format_option

# A time cell is stored as a date near the workbook's epoch, which is in 1899 or 1904.
_TIME_CELL_PATTERN = r"^(1899|1900|1904)-[0-9]{2}-[0-9]{2}"
_ODS_TIME_PATTERN = rb'office:time-value="(-?)PT([0-9]+)H([0-9]{2})M([0-9]{2}(?:\.[0-9]+)?)S"'
_MAX_DURATION_DAYS = 366  # A column with a later cell has dates, some of which are in 1900.


def open_workbook(path: Path, options: ReadOptions) -> Source:
    try:
        converted = None
        if zipfile.is_zipfile(path):
            check_workbook_size(path)
            converted = _convert_ods_time_cells(path)
        workbook = fastexcel.read_excel(converted or path.read_bytes())
        name, text, sheet_notes = _select_sheet(workbook, options.sheet)
        numbers = _load_sheet(workbook, name, "float")
        columns = list(map(_restore_precision, text.get_columns(), numbers.get_columns()))
        duration_columns = list(range(len(columns))) if converted else []
        if not converted and any(column.str.contains(_TIME_CELL_PATTERN).any() for column in columns):
            for index, durations in enumerate(_load_sheet(workbook, name, "duration").get_columns()):
                if durations.count() and (durations.dt.total_days() < _MAX_DURATION_DAYS).all():
                    columns[index] = _format_durations(durations).fill_null(columns[index])
                    duration_columns.append(index)
    except (fastexcel.FastExcelError, zipfile.BadZipFile) as error:
        raise InputError("not a readable workbook; it may be damaged or password-protected.") from error
    source = open_cell_grid(pl.DataFrame(columns), options, duration_columns=duration_columns)
    source.notes = sheet_notes | source.notes
    return source


def _convert_ods_time_cells(path: Path) -> bytes | None:
    """Return an ods file with text such as 30:00:05 for its time cells, or None if `path` has none.

    fastexcel reads an ods time cell of 24 hours or more as null.
    """
    with zipfile.ZipFile(path) as archive:
        if "content.xml" not in archive.namelist():
            return None
        content = archive.read("content.xml")
        content, n_cells = re.subn(_ODS_TIME_PATTERN, rb'office:string-value="\1\2:\3:\4"', content)
        if not n_cells:
            return None
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as copy:
            for name in archive.namelist():
                copy.writestr(name, content if name == "content.xml" else archive.read(name))
    return buffer.getvalue()


def _load_sheet(workbook: fastexcel.ExcelReader, name: str, dtype: fastexcel.DType) -> pl.DataFrame:
    """Return every cell from A1 on as `dtype`, or as null if it has no such value."""
    return workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype).to_polars()


def _format_durations(durations: pl.Series) -> pl.Series:
    """Format durations as 25:03:20 or 0:09:02.5."""
    signed = pl.first().dt.total_milliseconds()
    milliseconds = signed.abs()

    def pad_number(number: pl.Expr, n_digits: int) -> pl.Expr:
        return number.cast(pl.String).str.zfill(n_digits)

    text = pl.format(
        "{}{}:{}:{}{}",
        pl.when(signed < 0).then(pl.lit("-")).otherwise(pl.lit("")),
        milliseconds // 3_600_000,
        pad_number(milliseconds // 60_000 % 60, 2),
        pad_number(milliseconds // 1000 % 60, 2),
        ("." + pad_number(milliseconds % 1000, 3)).str.replace(r"\.?0*$", ""),
    )
    return durations.to_frame().select(text.alias(durations.name)).to_series()


def _select_sheet(
    workbook: fastexcel.ExcelReader, requested: str | int | None
) -> tuple[str, pl.DataFrame, dict[str, str]]:
    """Return the name, cells and notes of `requested`, by default the visible sheet with the most values."""
    names = workbook.sheet_names
    if requested is not None:
        names_by_key = {str(number): name for number, name in enumerate(names, 1)}
        names_by_key |= {name.casefold(): name for name in names}
        key = str(requested).casefold()
        if key not in names_by_key:
            raise make_unknown_name_error("sheet", requested, names)
        names = [names_by_key[key]]

    best = None
    best_rank = (False, 0)
    nonempty_names = []
    for name in names:
        sheet = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        cells = sheet.to_polars()
        if n_values := sum(column.count() for column in cells.get_columns()):
            nonempty_names.append(name)
            rank = (sheet.visible == "visible", n_values)
            if rank > best_rank:
                best = (name, cells)
                best_rank = rank
    if best is None:
        subject = "the workbook" if requested is None else f"sheet {quote_text(names[0])}"
        raise InputError(f"{subject} is empty.")

    best_name, best_cells = best
    notes = {}
    if other_names := [quote_text(name) for name in nonempty_names if name != best_name]:
        remedy = f"{format_option('sheet')} chooses another"
        notes["sheet"] = f"Read sheet {quote_text(best_name)}, not {format_list(other_names)}; {remedy}."
    return best_name, best_cells, notes


def _restore_precision(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """Restore the digits that fastexcel's text conversion rounds off, and strip midnight from dates."""
    is_rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(is_rounded, text.str.strip_suffix(" 00:00:00")).alias(text.name)
