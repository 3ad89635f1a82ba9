"""Between a table's columns and a signature's tensors."""

from tensorbind._base.exports import offer

_OFFERED = {
    "_cell_text": "as_bytes csv_header csv_lines formula_count json_key json_objects",
    "_cells": "common_shape is_bytes is_text plain_column size_of",
    "_column_options": "ColumnOptions as_names",
    "_feeding": "ImageFeed",
    "_folder_columns": "is_from_folder with_folder_columns",
    "_missing_values": "with_blanks",
    "_orientation": "UPRIGHT turn_of",
    "_outputs": "are_close as_column cell_shape no_row_error takes_bare_rows",
    "_plan": "Plan",
}
__getattr__ = offer(__name__, _OFFERED)
