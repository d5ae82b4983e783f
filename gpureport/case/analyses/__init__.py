"""The last stage before the diagnosis. Each analysis asks one further question of a case."""
