from pathlib import Path

from tests.support import made_by_official


def model_path(name):
    return made_by_official(Path(__file__).with_name("make_profile_models.py")) / name
