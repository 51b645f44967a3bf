"""What Pumice knows of each operator, against the schemas of onnx and ONNX Runtime."""

import re
from collections import defaultdict
from pathlib import Path

import onnx.defs
from onnxruntime import SessionOptions
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

from support.graphs import Graph, microsoft, unoptimized, whole
from support.node_cases import NEWEST_OPSET
from support.sessions import assert_matches_cpu, traced

# A C++ test holds this page to the tables in src/ops.
PAGE = Path(__file__).parents[3] / "docs" / "operators.md"
ANY_NUMBER = 2**31 - 1


def listed_operators():
    for domain, table in re.findall(r"^## `(\S+)`.*?\n\n(.*?)(?:\n\n|\Z)", PAGE.read_text(), re.M | re.S):
        for row in table.splitlines()[2:]:
            name, since, _, inputs, outputs, attributes = (cell.strip() for cell in row.split("|")[1:-1])
            counts = [ANY_NUMBER if count == "any" else int(count) for count in (inputs, outputs)]
            yield domain.removeprefix("ai.onnx"), name, int(since), (*counts, set(re.findall(r"\w+", attributes)))


def test_signatures_are_those_of_the_schemas():
    """After an upgrade this names what is new. Implement it or object to it, then add it to the row in src/ops."""
    versions = defaultdict(list)
    for schema in [*onnx.defs.get_all_schemas_with_history(), *get_all_operator_schema()]:
        versions[schema.domain, schema.name].append(schema)
    known, declared = {}, {}
    for domain, name, since, signature in listed_operators():
        schemas = [schema for schema in versions[domain, name] if since <= schema.since_version <= NEWEST_OPSET]
        known[domain, name] = signature
        declared[domain, name] = (
            max(schema.max_input for schema in schemas),
            max(schema.max_output for schema in schemas),
            {attribute for schema in schemas for attribute in schema.attributes},
        )
    assert {("", "Conv"), ("com.microsoft", "TransposeMatMul")} <= known.keys()
    assert known == declared


def declined_in(source):
    session, trace = traced(source, unoptimized(SessionOptions()))
    return session, str(trace.read())


def test_an_unknown_attribute_leaves_the_node_to_the_cpu():
    """ONNX Runtime lets any attribute through on this operator."""
    g = Graph()
    source = g.model(g.Relu(g.SimplifiedLayerNormalization(whole(2, 4), whole(4), unit_offset=1)), False)
    session, trace = declined_in(source)
    assert "Pumice does not know the attribute 'unit_offset'" in trace
    assert_matches_cpu(session, source, g.inputs)


PROJECTION = [whole(1, 2, 4, dtype="uint8"), whole(4, 12, dtype="uint8"), whole(12), 1.0, 1.0]


def test_what_is_known_but_not_implemented_is_declined():
    g, outputs = microsoft("QAttention", *PROJECTION, num_heads=1, past_present_share_buffer=1).build()
    assert "past_present_share_buffer" in declined_in(g.model(outputs, False))[1]
