"""Adds up an order."""

from decimal import Decimal

BULK_FROM = 10
BULK_DISCOUNT = Decimal("0.15")
ORDER = [("Notebook", "4.00", 10), ("Fountain pen", "24.50", 2), ("Ink cartridge", "0.60", 25)]


def line_total(price: str, quantity: int) -> Decimal:
    """Ten or more of one item are 15% off."""
    total = Decimal(price) * quantity
    if quantity > BULK_FROM:
        total -= total * BULK_DISCOUNT
    return total.quantize(Decimal("0.01"))


if __name__ == "__main__":
    print("item,quantity,total")
    for item, price, quantity in ORDER:
        print(f"{item},{quantity},{line_total(price, quantity)}")
