"""JSON and YAML loading, and its limits."""

import json
import time
from contextlib import suppress

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from humannet_ros.errors import InputError
from humannet_ros.parsing import (
    MAX_NESTING_DEPTH,
    MAX_TEXT_BYTES,
    check_yaml,
    load_json,
    load_yaml,
    parse_yaml,
)

DOCUMENTS = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=8),
    lambda children: st.lists(children) | st.dictionaries(st.text(max_size=4), children),
    max_leaves=12,
)
YAML_TOKENS = [*"[]{}:,-?|>#'\"\t\n a1", "&a ", "*a ", "<<: ", "!!int ", "!!timestamp ", "---\n"]


def build_alias_chain(template, count):
    """Return YAML in which each anchor refers to the previous one through `template`."""
    lines = (f"a{i + 1}: &a{i + 1} {template.replace('@', f'*a{i}')}" for i in range(count))
    return "\n".join(["a0: &a0 {x: 1}", *lines])


@pytest.mark.parametrize("load", [load_json, load_yaml])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_encoding_does_not_change_the_content(tmp_path, load, encoding):
    (tmp_path / "a").write_text('{"café":\n [1, 2.5]}', encoding=encoding, newline="\r\n")
    assert load(tmp_path / "a") == {"café": [1, 2.5]}


@pytest.mark.parametrize("load", [load_json, load_yaml])
def test_nesting_is_accepted_up_to_the_limit(tmp_path, load):
    text = "[" * MAX_NESTING_DEPTH + "]" * MAX_NESTING_DEPTH
    (tmp_path / "a").write_text(text)
    assert str(load(tmp_path / "a")) == text
    (tmp_path / "a").write_text(f"[{text}]")
    with pytest.raises(InputError, match="nested more than 64"):
        load(tmp_path / "a")


@pytest.mark.parametrize(
    ("load", "text", "cause"),
    [
        pytest.param(load_json, "[" * 1_000_000, "nested more than", id="deep JSON"),
        pytest.param(load_yaml, "[" * 1_000_000, "nested more than", id="deep flow YAML"),
        pytest.param(load_yaml, "- " * 100_000, "nested more than", id="deep block YAML"),
        pytest.param(load_yaml, build_alias_chain("[@]", 99), "nested more", id="deep aliases"),
        pytest.param(load_yaml, build_alias_chain("[@,@,@,@]", 20), "aliases", id="alias bomb"),
        pytest.param(load_yaml, build_alias_chain("{<<: [@,@]}", 40), "aliases", id="merge bomb"),
        pytest.param(load_yaml, "&a [*a]", "aliases", id="recursive alias"),
        pytest.param(load_yaml, "a:\n\tb: 1", "line 2, column 1: a tab", id="tab"),
        pytest.param(load_yaml, "a: 1\na: 2", "line 2: duplicate key 'a'", id="duplicate key"),
        pytest.param(load_yaml, "#" * (MAX_TEXT_BYTES + 1), "larger than", id="too large"),
    ],
)
def test_malformed_file_is_rejected_quickly_with_name_and_cause(tmp_path, load, text, cause):
    (tmp_path / "mine").write_text(text)
    start_time = time.process_time()
    with pytest.raises(InputError, match=f"mine.*{cause}"):
        load(tmp_path / "mine")
    assert time.process_time() - start_time < 3


def test_ordinary_aliases_and_merge_keys_are_expanded():
    assert parse_yaml("a: &a {x: 1, y: 2}\nb: {<<: *a, x: 3}", "text")["b"] == {"x": 3, "y": 2}


def test_check_accepts_duplicate_keys_that_ros_parameter_files_have():
    text = "/**: {a: 1}\n/**: {b: 2}"
    check_yaml(text, "text")
    with pytest.raises(InputError, match="duplicate key"):
        parse_yaml(text, "text")


@settings(derandomize=True, database=None, deadline=None, max_examples=50)
@given(DOCUMENTS)
def test_documents_round_trip(tmp_path_factory, document):
    path = tmp_path_factory.getbasetemp() / "round_trip.json"
    path.write_text(json.dumps(document))
    assert load_json(path) == parse_yaml(yaml.safe_dump(document), "text") == document


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(YAML_TOKENS), max_size=20).map("".join))
def test_arbitrary_yaml_is_loaded_as_pyyaml_would_or_raises_input_error(text):
    with suppress(InputError):
        assert parse_yaml(text, "text") == next(yaml.safe_load_all(text), None)
