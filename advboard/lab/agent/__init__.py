"""The attack agent: a language model is given one defense, and must write the attack."""
