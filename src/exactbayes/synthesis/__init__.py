"""Evidence from several studies. It writes models in the notation and labels the answers."""

from exactbayes.synthesis.analysis import meta

__all__ = ["meta"]
