import json
import shutil

import pytest

from lexloom.errors import InputError
from lexloom.methods import sentence_transformer, transformer
from tests.lib.pretrained.helpers import SHORT_TEXTS, assert_equals_library, load_space, update_json

pytestmark = pytest.mark.slow


def test_custom_code_is_never_executed(tiny_models, tmp_path):
    directory = shutil.copytree(tiny_models / "bert", tmp_path / "model")
    marker_path = tmp_path / "executed"
    auto_map = {"AutoConfig": "custom.Config", "AutoModel": "custom.Model"}
    (directory / "config.json").write_text(json.dumps({"model_type": "custom", "auto_map": auto_map}))
    (directory / "custom.py").write_text(f"open({str(marker_path)!r}, 'w')")
    with pytest.raises(InputError, match="custom code"):
        load_space(transformer, directory)
    assert not marker_path.exists()


@pytest.mark.parametrize(
    ("method", "file_name", "auto_map"),
    [
        (transformer, "config.json", {"AutoModel": "modeling_bert.CustomBertModel"}),
        (sentence_transformer, "config.json", {"AutoModel": "someone/code--custom_layers.BertModel"}),
        (transformer, "config.json", {"AutoModel": "modeling_roberta.RobertaModel"}),
        (transformer, "tokenizer_config.json", {"AutoTokenizer": ["custom.Tokenizer", None]}),
    ],
)
def test_custom_code_with_a_known_model_type_is_rejected(tiny_models, tmp_path, method, file_name, auto_map):
    directory = shutil.copytree(tiny_models / "sbert", tmp_path / "model")
    update_json(directory / file_name, auto_map=auto_map)
    with pytest.raises(InputError, match="auto_map names the custom code"):
        load_space(method, directory)


def test_auto_map_of_a_native_architecture_is_accepted(tiny_models, tmp_path):
    directory = shutil.copytree(tiny_models / "sbert", tmp_path / "model")
    auto_map = {"AutoConfig": "configuration_bert.BertConfig", "AutoModel": "modeling_bert.BertModel"}
    update_json(directory / "config.json", auto_map=auto_map)
    assert_equals_library(load_space(sentence_transformer, directory), tiny_models / "sbert", SHORT_TEXTS)
