import pytest


def assert_same_table(found, expected, rel=0.0):
    def near(value):
        return pytest.approx(value, rel=rel, abs=rel * 1e-5) if isinstance(value, float) else value

    assert found.to_pylist() == [{name: near(v) for name, v in row.items()} for row in expected.to_pylist()]
