"""spdiv beside its peers, for docs/performance.md: `make compare`."""
