"""A record of what exactbayes answers to a fixed list of questions, to compare before and after a change.

`table` lists the questions, `recording` puts them, and `comparing` reads two records. See docs/accuracy.md.
"""
