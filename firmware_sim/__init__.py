"""Stand-ins for hardware: boards on a serial port and a power meter."""
