"""Where margins change sign along a statistic. Knows no study."""
