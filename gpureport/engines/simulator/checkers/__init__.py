"""What watches the simulator for hazards: one module for each sort."""
