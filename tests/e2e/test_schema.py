"""The JSON Schema validator, against the official test suite and against Ajv."""

import json
import os
import random
import re
import subprocess
from pathlib import Path

import pytest
from harness import ROOT, tool_folder

pytestmark = pytest.mark.soak

SUITE = Path(os.environ.get("KOSA8_SCHEMA_SUITE", "/usr/share/json-schema-test-suite"))
DIALECTS = {
    "draft7": "http://json-schema.org/draft-07/schema#",
    "draft2020-12": "https://json-schema.org/draft/2020-12/schema",
}
NAMES = ["a", "b", "ab", "é"]
SCALARS = [None, True, False, 0, 1, 1.0, -3, 2.5, 6, "", "a", "ab", "b\n", "é😀", "12"]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]
PATTERNS = ["^a", "b$", "^.$", r"^\d+$", r"\p{Letter}", r"\u00e9", "^(a|b)*$"]


def judge(command, tasks, **options):
    lines = "".join(json.dumps(task) + "\n" for task in tasks)
    done = subprocess.run(command, input=lines, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def ours(tasks):
    return judge([ROOT / "build/tools/schema_judge"], tasks)


def refused_by_name(draft, reason):
    """Only what is documented: keywords that we lack, and schemas in other documents."""
    if keyword := re.search(r'the keyword "(.*?)"', reason):
        return keyword[1] not in ["$ref", "$id", *keyword_makers(None, draft, 0)]
    return "none is fetched" in reason or "other than draft-07" in reason


@pytest.mark.parametrize("draft", DIALECTS)
def test_the_official_suite(draft):
    files = sorted((SUITE / "tests" / draft).glob("*.json"))
    if not files:
        pytest.skip(f"{SUITE} lacks {draft}: set KOSA8_SCHEMA_SUITE to a checkout of the suite")
    groups = [{**group, "file": file.stem} for file in files for group in json.load(file.open())]
    tasks = []
    for group in groups:
        schema = group["schema"]
        schema = {"$schema": DIALECTS[draft], **schema} if isinstance(schema, dict) else schema
        tasks.append({"schema": schema, "values": [test["data"] for test in group["tests"]]})

    passed, refused, wrong = 0, 0, []
    for group, answer in zip(groups, ours(tasks), strict=True):
        if answer.get("valid") == [test["valid"] for test in group["tests"]]:
            passed += len(group["tests"])
        elif "refused" in answer and refused_by_name(draft, answer["refused"]):
            refused += len(group["tests"])
        else:
            wrong.append((group["file"], group["description"], answer))
    print(f"{draft}: {passed} passed, {refused} refused by name")
    assert not wrong, "\n".join(map(str, wrong))
    assert passed > 10 * refused > 0


def any_value(rng, depth=2):
    kind = rng.randrange(4) if depth else 0
    if kind == 2:
        return [any_value(rng, depth - 1) for _ in range(rng.randrange(4))]
    if kind == 3:
        return {name: any_value(rng, depth - 1) for name in rng.sample(NAMES, rng.randrange(4))}
    return rng.choice(SCALARS)


def keyword_makers(rng, draft, depth):
    def one():
        return any_schema(rng, draft, depth - 1)

    def some():
        return [one() for _ in range(rng.randint(1, 3))]

    def names():
        return rng.sample(NAMES, rng.randint(1, 2))

    def count():
        return rng.randrange(4)

    makers = {
        "type": lambda: rng.choice([rng.choice(TYPES), rng.sample(TYPES, 3)]),
        "enum": lambda: [any_value(rng, 1) for _ in range(4)],
        "const": lambda: any_value(rng, 1),
        "multipleOf": lambda: rng.choice([0.5, 2, 3]),
        "pattern": lambda: rng.choice(PATTERNS),
        "uniqueItems": lambda: rng.random() < 0.8,
        "required": names,
        "properties": lambda: {name: one() for name in names()},
        "patternProperties": lambda: {rng.choice(PATTERNS): one()},
        **dict.fromkeys(["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"], count),
        **{end + of: count for end in ("min", "max") for of in ("Length", "Items", "Properties")},
        **dict.fromkeys(["items", "contains", "additionalProperties", "propertyNames"], one),
        **dict.fromkeys(["not", "if", "then", "else"], one),
        **dict.fromkeys(["allOf", "anyOf", "oneOf"], some),
    }
    if draft == "draft7":
        return makers | {
            "items": lambda: rng.choice([one, some])(),
            "additionalItems": one,
            "dependencies": lambda: {rng.choice(NAMES): rng.choice([one, names])()},
        }
    return makers | {
        "prefixItems": some,
        "minContains": count,
        "maxContains": count,
        "dependentRequired": lambda: {rng.choice(NAMES): names()},
        "dependentSchemas": lambda: {rng.choice(NAMES): one()},
        "unevaluatedItems": one,
        "unevaluatedProperties": one,
    }


def any_schema(rng, draft, depth):
    if depth == 0:
        leaves = [True, False, {"type": rng.choice(TYPES)}, {"$ref": "#/definitions/small"}]
        return rng.choice(leaves)
    makers = keyword_makers(rng, draft, depth)
    return {name: makers[name]() for name in rng.sample(sorted(makers), rng.randint(1, 4))}


def ajv_misreads(schema):
    """Where Ajv 8.17 departs from the standard: it skips "contains" for an array shorter than a
    tuple, and loses track of which items a branch evaluated."""
    text = json.dumps(schema)
    if '"contains"' in text and re.search(r'tems": \[', text):
        return True
    return "unevaluatedItems" in text and re.search('"(contains|anyOf|oneOf|if)"', text)


@pytest.mark.parametrize("draft", DIALECTS)
def test_it_agrees_with_ajv(draft):
    rng = random.Random(7)
    shared = {"$schema": DIALECTS[draft], "definitions": {"small": {"maximum": 1, "maxLength": 1}}}
    tasks = [
        {
            "schema": shared | any_schema(rng, draft, rng.randint(1, 2)),
            "values": [any_value(rng) for _ in range(25)],
        }
        for _ in range(3000)
    ]
    tasks = [task for task in tasks if not ajv_misreads(task["schema"])]
    modules = {**os.environ, "NODE_PATH": tool_folder("ajv") / "node_modules"}
    theirs = judge(["node", ROOT / "tests/e2e/ajv_judge.js"], tasks, env=modules)
    differences = [
        (json.dumps(task["schema"]), value, mine)
        for task, answer, expected in zip(tasks, ours(tasks), theirs, strict=True)
        for value, mine, other in zip(
            task["values"], answer["valid"], expected["valid"], strict=True
        )
        if mine != other
    ]
    assert not differences, "\n".join(map(str, sorted(differences, key=lambda d: len(d[0]))[:25]))
    verdicts = [verdict for answer in theirs for verdict in answer["valid"]]
    assert 0.2 < sum(verdicts) / len(verdicts) < 0.8
