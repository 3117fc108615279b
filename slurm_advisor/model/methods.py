"""The predictors and orderings by name. A new one is one file, and one line here.

Each is given as module:class within `advise`, so that reading a config loads no kernel.
"""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal

PREDICTORS = {
    "learned": "prediction.learned:Learned",
    "limit": "prediction.rules:Limit",
    "last-two": "prediction.rules:LastTwo",
}
ORDERINGS = {
    "roa-cons": "ordering.interface:RoaCons",
    "sjf": "ordering.published:ShortestFirst",
    "saf": "ordering.published:SmallestAreaFirst",
    "f1": "ordering.published:F1",
    "easy++": "ordering.published:EasyPlusPlus",
    "random": "ordering.published:Shuffled",
}

if TYPE_CHECKING:
    PredictorName = str
    OrderingName = str
else:
    PredictorName, OrderingName = Literal[*PREDICTORS], Literal[*ORDERINGS]


@cache
def method_class(entry: str) -> Any:
    module, _, name = entry.partition(":")
    return getattr(import_module(f"slurm_advisor.advise.{module}"), name)
