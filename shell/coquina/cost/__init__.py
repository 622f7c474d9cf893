"""What calls cost: prices, a meter and a budget. A run without either pays for none of it."""

from coquina.cost.budget import Budget
from coquina.cost.meter import Charge, Meter, Total, read_charges

__all__ = ["Budget", "Charge", "Meter", "Total", "read_charges"]
