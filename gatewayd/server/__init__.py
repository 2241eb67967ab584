"""The daemon: transports, confinement and metrics around one `Instance`."""
