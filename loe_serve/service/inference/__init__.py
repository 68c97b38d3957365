"""The Open Inference Protocol V2 as a translation of the runtime's methods, for both transports."""
