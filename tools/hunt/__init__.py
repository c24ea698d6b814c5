"""A hunt for wrong numbers: random models, each answered by exactbayes and by an independent reference.

`cases` draws a model and its data, `reference` integrates it, `questions` sets questions with their answers, and
`judging` puts them to exactbayes. For models with covariates or groups, `regressions`, `weighting` and `estimates`
do the first three. `trials` has the designs on them. `formulas`, `meta`, `loo`, `ranks` and `simulated` each draw a
`Call` of the library, with its questions. The method is described in docs/accuracy.md.
"""
