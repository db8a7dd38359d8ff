"""The parts of `waveform_kernel`: how rows are described, how two are compared, and ridge regression on that."""
