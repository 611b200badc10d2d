"""Tables, plots and TensorBoard's files, from plain rows and arrays."""
