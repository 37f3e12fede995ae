import pytest

from agents.actions import budgets, pools

MODEL = "anthropic/claude-sonnet-5-5"


@pytest.fixture
def pool(admin):
    """Ten dollars. Input is free and a thousand tokens of output cost 0.10, which keeps the sums readable."""
    pools.set_price(admin, MODEL, input="0", output="100")
    pool = pools.create_pool(admin, name="Team")
    pools.deposit(admin, pool, "10")
    return pool


@pytest.fixture
def funded(admin, make_agent, pool):
    """`funded("1.00")` is an agent each of whose model calls reserves 0.30."""

    def make(allowance=None, behavior=None, **values):
        caps = {name: values.pop(name) for name in budgets.CAPS if name in values}
        agent = make_agent(behavior={"max_output_tokens": 3000, **(behavior or {})}, **values)
        budgets.set_budget(admin, agent, pool=pool, allowance=allowance, **caps)
        return agent

    return make
