import json


def test_an_expression_may_start_with_a_minus_sign(cli):
    law = json.loads(cli("law", "-sum(log(Unif(0, 1)), copies=4)/2", "--json").out)
    assert (law["family"], law["mean"]) == ("Gamma", 2)


def test_a_misspelt_option_is_still_refused(cli):
    assert cli("law", "Ga(2)", "--jsn").status == 2
