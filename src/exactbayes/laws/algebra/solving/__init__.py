"""From a syntax tree to a term, and from that to its law: by a rule if there is one, and else numerically."""
