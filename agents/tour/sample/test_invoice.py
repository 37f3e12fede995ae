import unittest
from decimal import Decimal

from invoice import line_total


class LineTotal(unittest.TestCase):
    def test_nine_cost_the_full_price(self) -> None:
        self.assertEqual(line_total("4.00", 9), Decimal("36.00"))

    def test_ten_get_the_discount(self) -> None:
        self.assertEqual(line_total("4.00", 10), Decimal("34.00"))

    def test_twenty_get_the_discount(self) -> None:
        self.assertEqual(line_total("4.00", 20), Decimal("68.00"))
