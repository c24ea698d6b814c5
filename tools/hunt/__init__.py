"""A hunt for wrong numbers: random models, each answered by exactbayes and by an independent reference.

Only `judging` and `questions` touch exactbayes. The method is described in docs/accuracy.md.
"""
