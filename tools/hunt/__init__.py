"""A hunt for wrong numbers: random models, each answered by exactbayes and by an independent reference.

`cases` draws a model and its data, `reference` integrates it, `questions` sets questions with their answers, and
`judging` puts them to exactbayes. The method is described in docs/accuracy.md.
"""
