"""Arguments that several commands share. The spellings with "_" are saved_model_cli's."""

import click


def _split_tags(ctx: click.Context, param: click.Parameter, text: str | None) -> list[str] | None:
    return None if text is None else [tag.strip() for tag in text.split(",") if tag.strip()]


directory = click.option("--dir", "directory", metavar="MODEL", help="Another way to give MODEL.")
tags = click.option(
    "--tags",
    "--tag_set",
    "tags",
    metavar="TAG,...",
    callback=_split_tags,
    help="The tags of the MetaGraph to use; '' for one with none.",
)
signature = click.option(
    "-s", "--signature", "--signature_def", "signature", metavar="KEY", help="The signature to use."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def model_path(argument: str | None, directory: str | None) -> str:
    path = directory if argument is None else argument
    if path is None:
        raise click.UsageError("Missing argument 'MODEL'.")
    if argument is not None and directory is not None:
        raise click.UsageError("Give the model once, as MODEL or with --dir.")
    return path
