"""The strategy `ranked`. Training is in `taskrec.ranking.training`, so serving never loads LightGBM."""

from taskrec.ranking.features import CANDIDATES
from taskrec.ranking.ranker import Level, Options, Ranker, Ranking

__all__ = ["CANDIDATES", "Level", "Options", "Ranker", "Ranking"]
