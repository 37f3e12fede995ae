from decimal import Decimal

from agents.budget.accounts import totals
from agents.models import Budget
from tests.support.scripted_model import call


def costing(dollars, **turn):
    return {"usage": {"output_tokens": int(Decimal(dollars) * 10_000)}, **turn}


def listing(dollars, path="."):
    return costing(dollars, tools=[call("file.list", path=path)])


def unspent(agent):
    assert totals().balanced
    return Budget.objects.get(agent=agent).unspent


def entries(agent, kind="spend"):
    return list(agent.ledger.filter(kind=kind).order_by("id").values_list("amount", flat=True))


def amounts(*texts):
    return [Decimal(text) for text in texts]
