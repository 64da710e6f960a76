import importlib
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from fasbook._utils import device
from fasbook._utils.hashing import compute_digest, get_library_versions
from fasbook.features import lbp, quality, texture
from fasbook.models.hardened import Ensemble

MODEL_SOURCE = """
from fasbook.models.hardened import ForestMember

SCALE = {constant}

def compute_offset():
    return {helper}

class MyMember(ForestMember):
    def decision_function(self, images, power={default}):
        from user_helpers import get_gain

        return SCALE * get_gain() * {method} + compute_offset()
"""
VALUES = {"constant": 1, "helper": 1, "default": 1, "method": 1, "imported": 1}


@pytest.fixture
def write_modules(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write_modules(prefix="", **changes):
        values = VALUES | changes
        (tmp_path / "user_model.py").write_text(prefix + MODEL_SOURCE.format(**values))
        (tmp_path / "user_helpers.py").write_text(f"def get_gain(): return {values['imported']}")

    yield write_modules
    for name in ("user_model", "user_helpers"):
        sys.modules.pop(name, None)


def reload_ensemble():
    importlib.reload(importlib.import_module("user_helpers"))
    return Ensemble([importlib.reload(importlib.import_module("user_model")).MyMember()])


@pytest.mark.parametrize("name", VALUES)
def test_digest_changes_when_edit_to_nested_user_class_is_loaded(write_modules, name):
    write_modules()
    ensemble = reload_ensemble()
    before = compute_digest(ensemble)
    write_modules(**{name: 2})
    assert compute_digest(ensemble) == before  # the old code is still the one that runs
    assert compute_digest(reload_ensemble()) != before


def test_digest_ignores_comments_and_line_numbers(write_modules):
    write_modules()
    before = compute_digest(reload_ensemble())
    write_modules("# a comment\n\n")
    assert compute_digest(reload_ensemble()) == before


def test_digest_covers_lambda_and_closure_in_pipeline():
    def build_pipeline(gain):
        return make_pipeline(FunctionTransformer(lambda x: gain * x))

    digests = [compute_digest(build_pipeline(gain)) for gain in (1, 1, 2)]
    assert digests[0] == digests[1] != digests[2]


def test_digest_covers_patched_kernel(monkeypatch):
    before = compute_digest(lbp)
    monkeypatch.setattr(texture, "_count_ones", lambda bits: 0)
    assert compute_digest(lbp) != before


def test_digest_of_quality_covers_feature_implementations(monkeypatch):
    before = compute_digest(quality)
    monkeypatch.setattr(np, "__version__", "0")
    assert compute_digest(quality) != before
    monkeypatch.undo()
    monkeypatch.setattr("fasbook.features.iqa.hlfi.measure", lambda picture: 0)
    assert compute_digest(quality) != before


def test_digest_of_torch_module_covers_weights_precision_and_device(monkeypatch):
    module = torch.nn.Linear(2, 1)
    digests = [compute_digest(module)]
    assert compute_digest(module) == digests[0]
    module.bias.data += 1
    digests.append(compute_digest(module))
    monkeypatch.setattr(device, "get_compute_dtype", lambda: torch.float16)
    digests.append(compute_digest(module))
    monkeypatch.setattr(device, "get_device", lambda: torch.device("meta"))
    assert len({*digests, compute_digest(module)}) == 4


def test_versions_include_decoders_and_wavelets():
    assert {"pywavelets", "torchvision", "pillow-heif"} <= get_library_versions().keys()


def test_distinct_values_have_distinct_digests():
    array = np.arange(6, dtype=np.uint8)
    values = [1, 1.0, True, "1", b"1", (1,), [1], {1}, {1: 1}, [[1], 2], [[1, 2]], None]
    values += [array, array.reshape(2, 3), array.reshape(2, 3).T, array.view(np.int8), array[:0]]
    values += [pd.DataFrame({"a": [text]}) for text in "xy"] + [np.array(["x"], object)]
    assert len(set(map(compute_digest, values))) == len(values)


def test_unpicklable_user_value_never_repeats_a_digest():
    class Session:
        def __reduce_ex__(self, protocol):
            raise TypeError("cannot pickle")

    session = Session()
    assert compute_digest(session) != compute_digest(session)


def test_digest_is_equal_across_processes_and_import_order():
    code = """
import numpy as np
from fasbook._utils.hashing import compute_digest
from fasbook.features import lbp, quality
from fasbook.models.texture import LbpCascade
{}
print(compute_digest(lbp, quality, LbpCascade(), {{"a", "b", "c"}}))
"""
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", code.format(setup)], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed, setup in [("1", ""), ("2", "quality(np.zeros((1, 64, 64, 3), np.uint8))")]
    }
    assert len(outputs) == 1
