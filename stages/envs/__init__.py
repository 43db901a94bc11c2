"""Making and stepping simulators, in processes of their own."""
