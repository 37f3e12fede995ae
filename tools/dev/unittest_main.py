"""Runs in a project's own Python when that has no pytest: unittest, with a JUnit report."""

import sys
import unittest
from pathlib import Path
from xml.etree import ElementTree


def main(report: str, target: str, name: str) -> bool:
    loader = unittest.TestLoader()
    loader.testNamePatterns = ["*" + name + "*"] if name else None
    path = Path(target)
    if path.is_file():
        folder, pattern = path.parent, path.name
    else:
        folder, pattern = Path("tests") if target == "." and Path("tests").is_dir() else path, "test*.py"
    top = folder
    while (top / "__init__.py").exists() and top != top.parent:
        top = top.parent
    result = unittest.TextTestRunner(buffer=True).run(loader.discover(str(folder), pattern, str(top)))

    suite = ElementTree.Element("testsuite")
    failed = [*result.failures, *result.errors, *((test, "Unexpected success") for test in result.unexpectedSuccesses)]
    for tag, tests in (("failure", failed), ("skipped", result.skipped)):
        for test, text in tests:
            case = ElementTree.SubElement(suite, "testcase", name=test.id())
            ElementTree.SubElement(case, tag).text = "".join(c for c in text if c.isprintable() or c == "\n")
    # Several failed subtests belong to one test.
    not_passed = {getattr(test, "test_case", test).id() for test, _ in [*failed, *result.skipped]}
    for _ in range(result.testsRun - len(not_passed)):
        ElementTree.SubElement(suite, "testcase")
    ElementTree.ElementTree(suite).write(report)
    return result.wasSuccessful()


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
