"""What `--resize` asks for."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from tensorbind._base.arguments import one_or_many
from tensorbind._base.messages import short_repr, short_reprs, unknown_name
from tensorbind.errors import InvalidArgumentError, InvalidTypeError

METHODS = ("bilinear", "nearest", "bicubic", "area", "lanczos3", "lanczos5")
FITS = ("stretch", "crop", "pad")
_SYNONYMS = {"lanczos": "lanczos3"}
_WORDS = (*METHODS, *_SYNONYMS, "antialias", *FITS)


class Resize(NamedTuple):
    """`method` and `antialias` are those of `tf.image.resize`. `fit` says what happens to an image
    whose proportions are not the model's."""

    method: str = METHODS[0]
    antialias: bool = False
    fit: str = FITS[0]


def parsed_resize(given: object) -> Resize | None:
    """From words in any order, such as "bicubic,pad" or ["bicubic", "pad"]."""
    if given is None:
        return None
    texts = one_or_many(given)
    if not all(isinstance(text, str) for text in texts):
        raise InvalidTypeError(
            f'expected words such as "bicubic,pad" as resize, but got {short_repr(given)}'
        )
    words = re.findall(r"[^,\s]+", ",".join(texts).lower())
    if not words:
        raise InvalidArgumentError(
            f"expected some of {short_reprs(_WORDS)} for --resize (resize=), but got none"
        )
    for word in words:
        if word[0].isdigit():
            raise InvalidArgumentError(
                "--resize (resize=) says how to resize, as in 'bicubic,pad'; give a size such as "
                f"{short_repr(word)} with --image-size (image_size=)"
            )
        if word not in _WORDS:
            raise unknown_name("--resize setting", word, _WORDS)
    words = [_SYNONYMS.get(word, word) for word in words]
    resize = Resize(_one_of(METHODS, words), "antialias" in words, _one_of(FITS, words))
    if resize.antialias and resize.method == "nearest":
        raise InvalidArgumentError(
            "--resize (resize=) cannot antialias with 'nearest', which copies single pixels; "
            "leave out 'antialias', or choose another method"
        )
    return resize


def _one_of(choices: Sequence[str], words: Sequence[str]) -> str:
    """The first is the default."""
    named = [each for each in choices if each in words]
    if len(named) > 1:
        raise InvalidArgumentError(
            f"expected only one of {short_reprs(named)} for --resize (resize=); leave out the rest"
        )
    return named[0] if named else choices[0]
