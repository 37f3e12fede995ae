"""Money: prices, reservations, the ledger and reviews."""
