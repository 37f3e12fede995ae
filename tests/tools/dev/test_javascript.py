import json

import pytest

from tests.tools.calling import call, failure, put

TESTS = """\
const assert = require("node:assert");
const { it } = require("node:test");
it("adds", () => assert.equal(1 + 1, 2));
it("rounds (up)", () => assert.equal(Math.round(1.4), 2));
it.skip("waits", () => {});
"""


@pytest.mark.parametrize("package", [{}, {"scripts": {"test": "node --no-warnings --test"}}])
def test_nodes_own_runner_is_read(context, package):
    put(context.workspace, {"web/package.json": "\ufeff" + json.dumps(package), "web/a.test.js": TESTS})
    assert call(context, "dev.test", path="web").data == {
        **{"runner": "node --test", "passed": 1, "failed": 1, "skipped": 1},
        "failures": [{"name": "rounds (up)", "path": "web/a.test.js", "line": 4}],
    }
    assert call(context, "dev.test", path="web/a.test.js", name="adds").success


def test_an_unknown_runner_is_judged_by_its_exit_code(context):
    put(context.workspace, {"package.json": '{"scripts": {"test": "echo 1 broken; exit 2"}}'})
    assert "1 broken\n[Exit code 2.]" in failure(call(context, "dev.test"))


def test_what_is_missing_or_broken_is_named(context):
    put(context.workspace, {"package.json": "{,}"})
    assert "package.json is not a JSON object" in failure(call(context, "dev.test"))
    assert "has no eslint" in failure(call(context, "dev.lint"))
    assert "has no prettier" in failure(call(context, "dev.format"))
