"""An emulated GPU: one preloaded library that checks every launch and keeps track of device memory."""
